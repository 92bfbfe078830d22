//! Prints a function so that it parses again.

use std::fmt::{self, Display, Write};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function, GlobalValueData, Inst, InstructionData, Value, types};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};
use eyot::internals::dynamic;

use super::value;

/// The text of `function`. Unlike its `Display` form, this keeps wide constants, symbols' names, atomics' flags and
/// dynamic types.
pub fn function_text(function: &Function) -> String {
    let mut text = String::new();
    decorate_function(&mut Writer, &mut text, function).expect("a string takes any text");
    if dynamic::is_used(function) { dynamic::respelled(text) } else { text }
}

struct Writer;

impl FuncWriter for Writer {
    fn write_preamble(&mut self, w: &mut dyn Write, function: &Function) -> Result<bool, fmt::Error> {
        let types = &function.dfg.dynamic_types;
        for (name, data) in types {
            writeln!(w, "    {name} = {}*{}", data.base_vector_ty, data.dynamic_scale)?;
        }
        Ok(self.super_preamble(w, function)? || !types.is_empty())
    }

    fn write_block_header(
        &mut self,
        w: &mut dyn Write,
        function: &Function,
        block: Block,
        indent: usize,
    ) -> fmt::Result {
        PlainWriter.write_block_header(w, function, block, indent)
    }

    fn write_instruction(
        &mut self,
        w: &mut dyn Write,
        function: &Function,
        aliases: &SecondaryMap<Value, Vec<Value>>,
        inst: Inst,
        indent: usize,
    ) -> fmt::Result {
        let (flags, operands) = match function.dfg.insts[inst] {
            InstructionData::AtomicRmw { flags, op, .. } => (flags, format!(" {op} ")),
            InstructionData::AtomicCas { flags, args, .. } => (flags, format!(" {}, {},", args[0], args[1])),
            _ => return PlainWriter.write_instruction(w, function, aliases, inst, indent),
        };
        let mut text = String::new();
        PlainWriter.write_instruction(&mut text, function, aliases, inst, indent)?;
        w.write_str(&text.replacen(&operands, &format!("{}{operands}", function.dfg.mem_flags[flags]), 1))
    }

    fn write_entity_definition(
        &mut self,
        w: &mut dyn Write,
        function: &Function,
        entity: AnyEntity,
        definition: &dyn Display,
    ) -> fmt::Result {
        // A hexadecimal constant parses only up to 128 bits. A wider one must be a list of lanes, of any type.
        if let AnyEntity::Constant(constant) = entity
            && let bytes = function.dfg.constants.get(constant).as_slice()
            && bytes.len() > 16
            && let Some(ty) = types::I64.by(bytes.len() as u32 / 8)
        {
            return writeln!(w, "    {entity} = {ty} {}", value::display(bytes, ty));
        }
        // By default a symbol's user name prints as an index, which nothing in the text defines.
        if let AnyEntity::GlobalValue(global) = entity
            && let GlobalValueData::Symbol { name, .. } = &function.global_values[global]
        {
            let (index, full) =
                (name.display(None).to_string(), name.display(Some(&function.params)).to_string());
            return writeln!(w, "    {entity} = {}", definition.to_string().replacen(&index, &full, 1));
        }
        self.super_entity_definition(w, function, entity, definition)
    }
}
