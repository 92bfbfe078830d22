//! Chains of functions whose frames have every shape that a prologue, an epilogue or a tail call treats differently.

use std::fmt::Write;

/// One function of a chain. It takes the address of `struct context`, and then `values` copies of one number.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    convention: &'static str,
    values: u32,
    slot_bytes: u32,
    alignment: u32,
    /// How many values are live across its call, in callee-saved registers or spill slots.
    kept: u32,
    /// The opcode with which it calls the next function.
    call: &'static str,
    is_indirect: bool,
}

const C: Link = Link {
    convention: "system_v",
    values: 1,
    slot_bytes: 0,
    alignment: 8,
    kept: 0,
    call: "call",
    is_indirect: false,
};

fn slot(slot_bytes: u32) -> Link {
    Link { slot_bytes, ..C }
}

fn tail(values: u32) -> Link {
    Link { convention: "tail", values, call: "return_call", ..C }
}

/// The last function of a chain is a leaf, unless it calls C's `callee`.
#[derive(Debug)]
pub struct Chain {
    links: Vec<Link>,
    calls_c: bool,
}

/// The chains to test. `most_values` is the largest number of arguments that a tail call passes.
pub fn chains(most_values: u32) -> Vec<Chain> {
    let busy = |link| Link { kept: 20, ..link };
    let aligned = |alignment, link| Link { alignment, ..link };
    let preserving = |link| Link { convention: "preserve_all", ..link };
    let mut chains = Vec::new();
    let mut add = |links: &[Link], calls_c| chains.push(Chain { links: links.to_vec(), calls_c });
    // Sizes on both sides of a red zone, a quarter page, one page, several pages, and an immediate's range.
    for bytes in [96, 272, 960, 1088, 3000, 3968, 4064, 4096, 8160, 12_000, 20_400, 40_000, 70_000] {
        add(&[slot(bytes)], false);
        add(&[slot(bytes)], true);
        add(&[slot(bytes), slot(bytes.min(4000))], false);
    }
    add(&[slot(320); 7], false);
    add(&[[slot(320); 5].as_slice(), &[slot(3800)]].concat(), false);
    add(&[slot(960); 6], false);
    add(&[busy(C), busy(slot(40_000)), busy(slot(96))], false);
    // A frame that holds only spills.
    add(&[Link { kept: 440, ..C }], true);
    for (alignment, bytes) in [(64, 64), (2048, 8), (2048, 3000), (8192, 64), (256, 40_000)] {
        add(&[busy(C), aligned(alignment, slot(bytes))], false);
        add(&[aligned(alignment, slot(bytes))], true);
    }
    for bytes in [96, 5000, 40_000] {
        add(&[busy(C), preserving(slot(bytes))], false);
    }
    let holder = Link { kept: 4, ..slot(96) };
    let framed = |link| busy(Link { slot_bytes: 3000, ..link });
    let indirect = |link| Link { is_indirect: true, ..link };
    add(&[holder, tail(1), tail(20), tail(11), tail(1)], false);
    add(
        &[holder, framed(tail(20)), indirect(framed(tail(1))), aligned(64, framed(tail(12))), tail(30)],
        false,
    );
    add(&[holder, indirect(tail(1)), Link { call: "call", ..tail(20) }, tail(14)], true);
    add(&[holder, tail(1), indirect(tail(most_values)), Link { slot_bytes: 4000, ..tail(1) }], false);
    add(&[holder, Link { slot_bytes: 4000, ..tail(most_values) }], false);
    chains
}

impl Link {
    /// The indices of the parameters that the function adds up.
    fn summed(self) -> impl Iterator<Item = u32> {
        (0..self.values).filter(move |index| *index < 32 || index % 61 == 0 || index + 4 > self.values)
    }

    fn signature(self) -> String {
        let results = if self.convention == "preserve_all" { "" } else { "-> iptr" };
        format!("(iptr{}) {results} {}", ", iptr".repeat(self.values as usize), self.convention)
    }

    /// Writes the function. Unless it is a leaf or `context.fills` is set, only stack probes touch its slot.
    fn write(
        self,
        out: &mut String,
        name: &str,
        next: Option<(&str, Link)>,
        keeps_floats: bool,
    ) -> std::fmt::Result {
        writeln!(out, "function %{name}{} {{", self.signature())?;
        if self.slot_bytes > 0 {
            writeln!(out, "ss0 = explicit_slot {}, align = {}", self.slot_bytes, self.alignment)?;
        }
        if let Some((name, link)) = next {
            writeln!(out, "sig0 = {}\nfn0 = colocated %{name} sig0", link.signature())?;
        }
        let parameters: String =
            (0..self.values).map(|index| format!(", v{}: iptr", 10_000 + index)).collect();
        writeln!(out, "block0(v0: iptr{parameters}):\nv100 = iconst.iptr 1")?;
        let mut sum = 100;
        let mut add = |out: &mut String, value: u32| {
            sum += 1;
            writeln!(out, "v{sum} = iadd v{}, v{value}", sum - 1).map(|()| sum)
        };
        let mut last = self.summed().try_fold(0, |_, index| add(out, 10_000 + index))?;
        let mut live = Vec::new();
        if self.slot_bytes > 0 {
            writeln!(out, "v1 = load.iptr aligned v0\nv2 = stack_addr.iptr ss0")?;
            writeln!(
                out,
                "v3 = stack_addr.iptr ss0+{}\nv4 = iconst.iptr 8\nv5 = iadd v0, v4",
                self.slot_bytes - 8
            )?;
            for (end, address) in [(2, 6), (3, 7)] {
                writeln!(out, "v{address} = select v{}, v{end}, v5", if next.is_some() { 1 } else { 0 })?;
                writeln!(out, "store aligned v{last}, v{address}")?;
            }
        }
        for value in 2000..2000 + self.kept {
            let ty = if keeps_floats && value % 3 == 0 { "f64" } else { "iptr" };
            writeln!(out, "v{value} = load.{ty} aligned v0+16\nstore aligned v{value}, v0+16")?;
            live.push(value);
        }
        if let Some((_, link)) = next {
            let arguments = format!("(v0{})", format!(", v{last}").repeat(link.values as usize));
            let (suffix, callee) = if self.is_indirect { ("_indirect", "sig0, v8") } else { ("", "fn0") };
            if self.is_indirect {
                writeln!(out, "v8 = load.iptr aligned v0+32")?;
            }
            if self.call == "return_call" && link.convention == "tail" {
                return writeln!(out, "return_call{suffix} {callee}{arguments}\n}}");
            } else if link.convention == "preserve_all" {
                writeln!(out, "call{suffix} {callee}{arguments}\nv9 = load.iptr aligned v0+24")?;
            } else {
                writeln!(out, "v9 = call{suffix} {callee}{arguments}")?;
            }
            live.push(9);
        }
        if self.slot_bytes > 0 {
            writeln!(out, "v10 = load.iptr aligned v6\nv11 = load.iptr aligned v7")?;
            live.extend([10, 11]);
        }
        for mut value in live {
            if keeps_floats && value >= 2000 && value % 3 == 0 {
                writeln!(out, "v{} = bitcast.i64 v{value}", value + 1000)?;
                value += 1000;
            }
            last = add(out, value)?;
        }
        match self.convention {
            "preserve_all" => writeln!(out, "store aligned v{last}, v0+24\nreturn\n}}"),
            _ => writeln!(out, "return v{last}\n}}"),
        }
    }
}

impl Chain {
    pub fn preserves_all(&self) -> bool {
        self.links.iter().any(|link| link.convention == "preserve_all")
    }

    /// The expected result of link `from` for the argument `number`, if no function's slot is overwritten.
    fn result(&self, from: usize, number: u32) -> u32 {
        let Some(link) = self.links.get(from) else { return if self.calls_c { number } else { 0 } };
        let sum = number.wrapping_mul(link.summed().count() as u32).wrapping_add(1);
        let rest = self.result(from + 1, sum);
        if link.call == "return_call" && from + 1 < self.links.len() {
            return rest;
        }
        let copies = if link.slot_bytes > 0 { 3 } else { 1 };
        rest.wrapping_add(sum.wrapping_mul(copies)).wrapping_add(KEPT * link.kept)
    }
}

const ARGUMENT: u32 = 5;
const KEPT: u32 = 77;

/// The CLIF of the chains, in their order, and the C that lists them. Only a 64-bit machine can keep floats.
pub fn sources(chains: &[Chain], keeps_floats: bool) -> (String, String) {
    let (mut clif, mut declarations, mut rows) = (String::new(), String::new(), String::new());
    for (number, chain) in chains.iter().enumerate() {
        let name = |index: usize| format!("chain{number}_{index}");
        for (index, link) in chain.links.iter().enumerate() {
            let next_name = name(index + 1);
            let next = chain.links.get(index + 1).map(|&next| (next_name.as_str(), next));
            link.write(
                &mut clif,
                &name(index),
                next.or(chain.calls_c.then_some(("callee", C))),
                keeps_floats,
            )
            .unwrap();
            declarations += &format!("function {};\n", name(index));
        }
        let pointer = chain.links.iter().position(|link| link.is_indirect).map_or(0, |index| index + 1);
        rows += &format!("{{{}, {}, {}u}},\n", name(0), name(pointer), chain.result(0, ARGUMENT));
    }
    C.write(&mut clif, "past_the_chains", None, false).unwrap();
    let constants = format!("enum {{ ARGUMENT = {ARGUMENT}, KEPT = {KEPT}, CHAINS = {} }};", chains.len());
    let list = format!("static const struct chain chains[] = {{\n{rows}{{past_the_chains}}}};");
    (clif, format!("{constants}\n{declarations}function past_the_chains;\n{list}\n"))
}
