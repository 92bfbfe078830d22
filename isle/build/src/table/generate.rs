//! Generates the ISLE declarations and the Rust statics for an instruction table.

use super::parse::{ANY_LANES, Instruction, Row, Slot, Table};

/// The signature of an instruction's constructor, in ISLE's type names.
struct Constructor<'a> {
    typed: bool,
    inputs: Vec<&'a str>,
    result: &'a str,
}

impl Instruction {
    fn has(&self, note: &str) -> bool {
        self.notes.iter().any(|own| own == note)
    }
}

impl Table {
    /// A declaration for each constructor.
    pub fn isle(&self) -> String {
        let declare = |instruction: &Instruction| {
            let (name, Constructor { typed, inputs, result }) =
                (&instruction.name, self.constructor(instruction));
            let (ty, inputs) = (if typed { "Type " } else { "" }, inputs.join(" "));
            format!("(decl {name} ({ty}{inputs}) {result})\n(extern constructor {name} {name})\n")
        };
        self.instructions.iter().map(declare).collect()
    }

    /// A static for each instruction, `ALL` of them for tests, and `instruction_terms!` for the ISLE context.
    pub fn rust(&self) -> String {
        let mut text = String::new();
        for (index, kind) in self.kinds.iter().enumerate() {
            text += &format!("static KIND_{index}: Kind = {};\n", kind.rust);
        }
        let (mut all, mut methods) = (String::new(), String::new());
        for instruction in &self.instructions {
            let name = &instruction.name;
            let rows: String = instruction.rows.iter().map(row).collect();
            text += &format!(
                "pub static {}: Instruction<Encoding> = Instruction {{\n    name: {name:?},\n    \
                 takes_any_lanes: {},\n    \
                 writes_flags: {},\n    commutes: {},\n    calls: {},\n    rows: &[\n{rows}    ],\n}};\n",
                name.to_uppercase(),
                instruction.rows[0].takes_any_lanes(),
                instruction.has("flags") || instruction.has("compares"),
                instruction.has("commutes"),
                instruction.has("calls"),
            );
            all += &format!("&{}, ", name.to_uppercase());
            methods += &self.method(instruction);
        }
        text + &format!(
            "#[cfg(test)]\npub static ALL: &[&Instruction<Encoding>] = &[{all}];\n\
             macro_rules! instruction_terms {{ () => {{\n{methods}}}; }}\npub(crate) use instruction_terms;\n"
        )
    }

    fn constructor(&self, instruction: &Instruction) -> Constructor<'_> {
        let general = instruction.rows.last().expect("an instruction starts with a row");
        let isle_type = |slot: &Slot| self.kinds[slot.kind].isle_type.as_str();
        let result = match general.results()[..] {
            [] if instruction.has("compares") => "Flags",
            [] => "Unit",
            [only] => isle_type(only),
            _ => "Pair",
        };
        let inputs = general.inputs().into_iter().map(isle_type).collect();
        Constructor { typed: !general.types.is_empty(), inputs, result }
    }

    fn method(&self, instruction: &Instruction) -> String {
        let Constructor { typed, inputs, result } = self.constructor(instruction);
        let (mut parameters, ty) =
            if typed { (", ty: Type".to_owned(), "ty") } else { (String::new(), "INVALID") };
        let mut arguments = String::new();
        for (index, isle_type) in inputs.iter().enumerate() {
            parameters += &format!(", input{index}: {isle_type}");
            arguments += &format!("input{index}.into(), ");
        }
        let returned = match result {
            "Unit" => ";",
            "Flags" => "; self.flags()",
            "Pair" => "",
            _ => "[0]",
        };
        format!(
            "    fn {}(&mut self{parameters}) -> {result} {{ self.emit(&table::{}, {ty}, &[{arguments}]){returned} }}\n",
            instruction.name,
            instruction.name.to_uppercase(),
        )
    }
}

fn row(row: &Row) -> String {
    let slot = |Slot { before, kind, role, input }: &Slot| {
        let input = input.map(|input| format!("({input})")).unwrap_or_default();
        format!("Slot {{ before: {before:?}, kind: &KIND_{kind}, role: Role::{role}{input} }}, ")
    };
    let types = if row.types.is_empty() { "INVALID".to_owned() } else { row.types.join(", ") };
    let types = types.replace(ANY_LANES, "");
    format!(
        "        Row {{ types: &[{types}], slots: &[{}], end: {:?}, encoding: {} }},\n",
        row.slots.iter().map(slot).collect::<String>(),
        row.end,
        row.encoding,
    )
}
