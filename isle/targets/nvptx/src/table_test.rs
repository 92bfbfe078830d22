//! Has `ptxas` check every row of the instruction tables, at each of its types, for the earliest version that has it.

use std::process::Command;

use cranelift_codegen::ir::{
    ExternalName, Function, SourceLoc, StackSlotData, StackSlotKind, Type, UserFuncName,
};
use eyot_machine::gpu::Space;
use eyot_machine::operand::Label;
use eyot_machine::table::{Role, Slot};

use crate::body::{Address, Base, Block, Body, Operand, Regs, VarData};
use crate::class::Class;
use crate::table::{ALL, Kind, P_DIRECTIVE, Row};
use crate::{link, writer};

/// What the rows with free text need around them, and that text in order.
fn texts(instruction: &str) -> (&'static str, &'static [&'static str]) {
    match instruction {
        "p_branch_table" => ("$table: .branchtargets $L0;", &["$table"]),
        "p_call" => ("", &["", ", ()"]),
        "p_call_indirect" => ("$type: .callprototype _ ();", &["", ", (), $type"]),
        _ => ("", &["{ }"]),
    }
}

fn add(
    body: &mut Body,
    func: &Function,
    instruction: &str,
    row: &'static Row,
    ty: Type,
    with_literals: bool,
) {
    let (directive, texts) = texts(instruction);
    let mut texts = texts.iter();
    let is_generic = matches!(instruction, "p_load_if" | "p_store_if") || ty.bits() == 8;
    let space = if is_generic {
        Space::Generic
    } else if with_literals {
        Space::Shared
    } else {
        Space::Global
    };
    let directives = [format!("{{ {directive}"), "}".to_owned()].map(|text| body.texts.push(text).into());
    let operand = |slot: &Slot<Kind>| -> Operand {
        if let Some((class, count)) = slot.kind.registers(ty) {
            let is_literal = with_literals && matches!(slot.role, Role::In(_)) && slot.kind.takes_literal(ty);
            let literal = is_literal.then(|| u64::MAX >> (64 - class.bits()));
            return (0..count).map(|_| body.vars.push(VarData { class, literal })).collect::<Regs>().into();
        }
        match slot.kind {
            Kind::Address => {
                Address { base: Base::Register(body.registers(Class::B64, 1)[0], space), offset: -16 }.into()
            }
            Kind::Variable if matches!(instruction, "p_generic" | "p_offset") => {
                Address { base: Base::Slot(func.sized_stack_slots.keys().next().unwrap()), offset: 0 }.into()
            }
            Kind::Variable => {
                Address { base: Base::Global(body.symbols.push(ExternalName::testcase("rows"))), offset: 0 }
                    .into()
            }
            Kind::Sign => if with_literals { "s" } else { "u" }.into(),
            Kind::Unless => body.registers(Class::Predicate, with_literals.into()).into(),
            Kind::Label => Label(0).into(),
            Kind::Test => if ty.is_int() { "lt.u" } else { "ltu" }.into(),
            Kind::Text => body.texts.push(texts.next().unwrap().to_string()).into(),
            _ => 2.into(),
        }
    };
    let operands: Vec<Operand> = row.slots.iter().map(operand).collect();
    body.add(&P_DIRECTIVE.rows[0], ty, &directives[..1], SourceLoc::default());
    body.add(row, ty, &operands, SourceLoc::default());
    body.add(&P_DIRECTIVE.rows[0], ty, &directives[1..], SourceLoc::default());
}

#[test]
fn ptxas_accepts_every_row() {
    if !eyot_table_check::is_installed("ptxas") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut func = Function::new();
    func.name = UserFuncName::testcase("rows");
    func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 0));
    let eyot_target::Flags::Own(flags) = crate::DESCRIPTION.flags else { unreachable!() };
    for &(flag, _) in flags.iter().filter(|(flag, _)| flag.starts_with("sm_")) {
        let (version, mut body, mut count) = (crate::version([flag]), Body::default(), 0);
        for instruction in ALL {
            for row in instruction.rows.iter().filter(|row| row.encoding.since <= version) {
                for (&ty, with_literals) in row.types.iter().flat_map(|ty| [(ty, false), (ty, true)]) {
                    add(&mut body, &func, instruction.name, row, ty, with_literals);
                    count += usize::from(instruction.name != P_DIRECTIVE.name);
                }
            }
        }
        body.blocks.push(Block { label: Label(0), ops: 0..body.ops.len(), trap: None });
        body.targets.push(true);
        let listing = writer::write(&func, false, &body, &vec![true; body.ops.len()], true).listing.unwrap();
        assert_eq!(listing.instructions, count);

        let text = format!("{}.visible {}", link::preamble(version), listing.text);
        std::fs::write(folder.path().join("rows.ptx"), &text).unwrap();
        let arguments = ["-c", "-O0", "-arch", flag, "rows.ptx"];
        let output = Command::new("ptxas").args(arguments).current_dir(&folder).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && errors.is_empty(), "{flag}: {errors}\n{text}");
    }
}
