//! Writes a function's text.

use std::collections::BTreeSet;
use std::fmt::Write;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Type};
use eyot_machine::abi::slot_alignment;
use eyot_machine::code::{Code, Listing, Relocation, RelocationKind, Trap};
use eyot_machine::gpu::Space;
use eyot_machine::listing::symbol_of_external;
use eyot_machine::operand::Label;

use crate::abi;
use crate::body::{Address, Base, Body, Op, Operand, Var, VarData};
use crate::class::Class;
use crate::names::spelled;
use crate::table::{Effect, Kind, P_TRAP};

/// For each [`Class`], its type and the start of its registers' names.
const REGISTERS: [(&str, &str); 4] = [("pred", "%p"), ("b16", "%rs"), ("b32", "%r"), ("b64", "%rd")];

pub fn label_name(label: Label) -> String {
    format!("$L{}", label.0)
}

struct Writer<'a> {
    func: &'a Function,
    body: &'a Body,
    numbers: SecondaryMap<Var, Option<u32>>,
    text: String,
    code: Code,
}

/// `needed` says which operations to write.
pub fn write(func: &Function, is_kernel: bool, body: &Body, needed: &[bool], listing: bool) -> Code {
    let ops_of =
        |ops: std::ops::Range<usize>| ops.filter(|&index| needed[index]).map(|index| &body.ops[index]);
    let all = || body.blocks.iter().flat_map(|block| ops_of(block.ops.clone()));
    let code = Code { alignment: 1, ..Code::default() };
    let mut writer = Writer { func, body, numbers: SecondaryMap::new(), text: String::new(), code };

    let (before, after) = abi::header(&func.signature, is_kernel);
    writer.code.own_addresses.push((before.len() as u32, RelocationKind::Ptx, 0));
    let name = spelled(func.name.to_string().trim_start_matches('%'));
    _ = writeln!(writer.text, "{before}{name}{after}\n{{");
    writer.declare(all().flat_map(|op| &body.operands[op.operands.clone()]));
    for block in &body.blocks {
        if body.targets.get(block.label.0 as usize) == Some(&true) {
            _ = writeln!(writer.text, "{}:", label_name(block.label));
        }
        for op in ops_of(block.ops.clone()) {
            if let Some(code) = block.trap.filter(|_| std::ptr::eq(op.row, &P_TRAP.rows[0])) {
                writer.code.traps.push(Trap { offset: writer.text.len() as u32, code });
            }
            writer.line(op);
        }
    }
    let Writer { mut text, code, .. } = writer;
    text += "}\n";
    let instructions = all().filter(|op| op.row.encoding.effect != Effect::Directive).count();
    let listing = listing.then(|| Listing { text: text.clone(), instructions });
    Code { bytes: text.into_bytes(), listing, ..code }
}

impl<'a> Writer<'a> {
    /// Numbers the registers that `operands` name, and declares those and the memory.
    fn declare(&mut self, operands: impl Iterator<Item = &'a Operand>) {
        let (mut counts, mut slots, mut copies) = ([0; 4], BTreeSet::new(), BTreeSet::new());
        for operand in operands {
            match *operand {
                Operand::Address(Address { base: Base::Slot(slot), .. }) => _ = slots.insert(slot),
                Operand::Address(Address { base: Base::Copy(index), .. }) => _ = copies.insert(index),
                _ => {}
            }
            for &var in operand.vars() {
                let VarData { class, literal } = self.body.vars[var];
                if literal.is_none() && self.numbers[var].is_none() {
                    self.numbers[var] = Some(counts[class as usize]);
                    counts[class as usize] += 1;
                }
            }
        }
        for ((ty, prefix), count) in REGISTERS.into_iter().zip(counts).filter(|&(_, count)| count > 0) {
            _ = writeln!(self.text, "    .reg .{ty} {prefix}<{count}>;");
        }
        for slot in slots {
            let data = &self.func.sized_stack_slots[slot];
            self.local(Base::Slot(slot), data.size, slot_alignment(data, 16));
        }
        for index in copies {
            self.local(
                Base::Copy(index),
                eyot_ir::calls::struct_bytes(&self.func.signature.params[index]).unwrap_or(0),
                16,
            );
        }
    }

    fn local(&mut self, base: Base, bytes: u32, alignment: u64) {
        _ = write!(self.text, "    .local .align {alignment} .b8 ");
        self.base(base);
        _ = writeln!(self.text, "[{}];", bytes.max(1));
    }

    fn line(&mut self, op: &Op) {
        let (start, operands) = (self.text.len() as u32, &self.body.operands[op.operands.clone()]);
        let space = operands.iter().find_map(|operand| match operand {
            Operand::Address(address) => Some(state_space(address.base)),
            _ => None,
        });
        self.text += "    ";
        for (slot, &operand) in op.row.slots.iter().zip(operands) {
            self.syntax(slot.before.unwrap_or_default(), op.ty, space.unwrap_or_default());
            self.operand(slot.kind, operand);
        }
        self.syntax(op.row.end, op.ty, "");
        self.text += if op.row.encoding.effect == Effect::Directive { "\n" } else { ";\n" };

        let end = self.text.len() as u32;
        match self.code.source_locations.last_mut() {
            _ if op.location.is_default() => {}
            Some((range, location)) if range.end == start && *location == op.location => range.end = end,
            _ => self.code.source_locations.push((start..end, op.location)),
        }
    }

    /// Fills in the placeholders that `operands.table` describes.
    fn syntax(&mut self, mut syntax: &str, ty: Type, space: &str) {
        while let Some((before, rest)) = syntax.split_once('$') {
            self.text += before;
            _ = match &rest[..1] {
                "n" => write!(self.text, "{}{}", ty.lane_bits(), if ty.is_vector() { "x2" } else { "" }),
                "r" => write!(self.text, "{}", Class::of(ty).bits()),
                "w" => write!(self.text, "{}", ty.bits()),
                "s" => self.text.write_str(space),
                other => unreachable!("the tables have no placeholder `${other}`"),
            };
            syntax = &rest[1..];
        }
        self.text += syntax;
    }

    fn operand(&mut self, kind: &Kind, operand: Operand) {
        match (kind, operand) {
            (Kind::List(..), Operand::Regs(regs)) => {
                for (index, &var) in regs.iter().enumerate() {
                    self.text += if index == 0 { "{" } else { ", " };
                    self.var(var, false);
                }
                self.text.push('}');
            }
            (Kind::Unless, Operand::Regs(regs)) => {
                for &predicate in &*regs {
                    self.text += "@!";
                    self.var(predicate, false);
                    self.text.push(' ');
                }
            }
            (_, Operand::Regs(regs)) => self.var(regs[0], matches!(kind, Kind::Float)),
            (Kind::Variable, Operand::Address(address)) => self.base(address.base),
            (_, Operand::Address(Address { base, offset })) => {
                self.text.push('[');
                self.base(base);
                _ = if offset == 0 { write!(self.text, "]") } else { write!(self.text, "+{offset}]") };
            }
            (_, Operand::Label(label)) => self.text += &label_name(label),
            (Kind::Axis, Operand::Number(axis)) => self.text += ["x", "y", "z"][axis as usize],
            (_, Operand::Number(number)) => _ = write!(self.text, "{number:#x}"),
            (_, Operand::Test(test)) => self.text += test,
            (_, Operand::Text(text)) => self.text += &self.body.texts[text],
        }
    }

    fn var(&mut self, var: Var, is_float: bool) {
        let VarData { class, literal } = self.body.vars[var];
        _ = match literal {
            None => write!(self.text, "{}{}", REGISTERS[class as usize].1, self.numbers[var].unwrap_or(0)),
            Some(bits) if is_float && class == Class::B32 => write!(self.text, "0f{bits:08X}"),
            Some(bits) if is_float => write!(self.text, "0d{bits:016X}"),
            Some(bits @ 0..256) => write!(self.text, "{bits}"),
            Some(bits) => write!(self.text, "{bits:#x}"),
        };
    }

    fn base(&mut self, base: Base) {
        _ = match base {
            Base::Register(var, _) => return self.var(var, false),
            Base::Slot(slot) => write!(self.text, "${slot}"),
            Base::Copy(index) => write!(self.text, "$copy{index}"),
            Base::Parameter(index) => write!(self.text, "$param{index}"),
            Base::Result => write!(self.text, "$result"),
            Base::Argument(index) => write!(self.text, "$argument{index}"),
            Base::Returned => write!(self.text, "$returned"),
            Base::Global(symbol) | Base::Shared(symbol) => {
                let (offset, target) = (self.text.len() as u32, self.body.symbols[symbol].clone());
                let name = spelled(&symbol_of_external(&target, self.func));
                self.code.relocations.push(Relocation {
                    offset,
                    kind: RelocationKind::Ptx,
                    target,
                    addend: 0,
                });
                self.text.write_str(&name)
            }
        };
    }
}

fn state_space(base: Base) -> &'static str {
    match base {
        Base::Register(_, Space::Generic) => "",
        Base::Register(_, Space::Shared) | Base::Shared(_) => ".shared",
        Base::Slot(_) | Base::Copy(_) => ".local",
        Base::Register(_, Space::Global) | Base::Global(_) => ".global",
        Base::Parameter(_) | Base::Result | Base::Argument(_) | Base::Returned => ".param",
    }
}
