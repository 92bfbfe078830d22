//! Checks every row of the instruction tables against `wasmprinter` and LLVM.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::Function;
use eyot_machine::table::Role;
use eyot_table_check::Llvm;
use wasm_encoder::{CodeSection, FunctionSection, Module, TypeSection};

use crate::body::{Address, Body, Operand, Var};
use crate::table::{ALL, Kind, Row, W_BLOCK, W_END};
use crate::writer::Writer;

/// An offset that only `wasm64` can have.
const FAR: u64 = 0x12_3456_789a;

fn operands(row: &Row, is_aligned: bool, offset: u64) -> Vec<Operand> {
    let kinds = row.slots.iter().filter(|slot| slot.role != Role::Out).map(|slot| slot.kind);
    let operands = kinds.flat_map(|kind| match kind {
        Kind::Memory(_) => vec![Address { base: Var::new(0), offset, is_aligned, trap: None }.into()],
        Kind::Indices => [1u32, 0, 1].map(Operand::from).to_vec(),
        Kind::Signed(_) => vec![Operand::Bits(0x8765_4321_89ab_cdef)],
        Kind::Float(32) => vec![Operand::Bits(0xffa0_0001)],
        Kind::Float(_) => vec![Operand::Bits(0x7ff4_0000_0000_0001)],
        Kind::Vector | Kind::ByteIndices => vec![Operand::Bits(0x1f00_0102_0304_0506_0708_090a_0b0c_0d1e)],
        _ => vec![Operand::Bits(1)],
    });
    operands.collect()
}

/// The words of some text, without its comments.
fn words(text: &str) -> Vec<String> {
    let uncommented = text.lines().map(|line| line.split(";;").next().unwrap_or_default());
    let pieces =
        uncommented.flat_map(|line| line.split("(;")).map(|piece| piece.rsplit(";)").next().unwrap());
    pieces
        .flat_map(|piece| piece.split([' ', '(', ')']))
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

#[test]
fn every_row_prints_as_it_decodes() {
    let (func, body) = (Function::new(), Body::default());
    let rows = ALL.iter().flat_map(|instruction| instruction.rows);
    for (row, is_aligned, offset) in rows.flat_map(|row| [(row, false, 300), (row, true, FAR)]) {
        let mut writer = Writer::new(&func, &body, &[], true);
        (0..2).for_each(|_| writer.put(&W_BLOCK.rows[0], &[]));
        writer.put(row, &operands(row, is_aligned, offset));
        while writer.depth() > 0 {
            writer.put(&W_END.rows[0], &[]);
        }
        let code = writer.finish();

        let (mut module, mut types) = (Module::new(), TypeSection::new());
        (0..2).for_each(|_| types.ty().function([], []));
        module.section(&types).section(FunctionSection::new().function(0));
        module.section(CodeSection::new().raw(&code.bytes));
        let decoded = wasmprinter::print_bytes(module.finish()).unwrap();
        let body = &decoded[decoded.find("block").unwrap()..];
        assert_eq!(words(&code.listing.unwrap().text), words(body));
    }
}

/// LLVM's name for an instruction, as the text format spells it.
fn standard_name(name: &str) -> String {
    match name.split_once('.') {
        Some((_, "select")) => "select".to_owned(),
        Some(("i16x8" | "i32x4" | "i64x2", load)) if load.starts_with("load") => format!("v128.{load}"),
        _ => name.to_owned(),
    }
}

#[test]
fn llvm_decodes_every_row_as_it_prints() {
    let Some(llvm) =
        Llvm::find(&["--triple=wasm64", "--mattr=+simd128,+atomics,+tail-call,+exception-handling"])
    else {
        return;
    };
    let (func, body) = (Function::new(), Body::default());
    let mut writer = Writer::new(&func, &body, &[], true);
    (0..2).for_each(|_| writer.put(&W_BLOCK.rows[0], &[]));
    for row in ALL.iter().flat_map(|instruction| instruction.rows) {
        writer.put(row, &operands(row, true, FAR));
    }
    let code = writer.finish();
    // The first byte counts the locals, and the last ends the function.
    let bytes = code.bytes[1..code.bytes.len() - 1].iter().map(|byte| format!("{byte:#x} ")).collect();
    let texts: Vec<_> = code.listing.unwrap().text.lines().map(words).collect();
    let decoded = llvm.run("--disassemble", bytes);
    assert_eq!(decoded.len(), texts.len(), "{decoded:#?}");
    let differs = |(ours, theirs): &(&Vec<String>, &String)| {
        let has_offset = ours.contains(&format!("offset={FAR}"));
        standard_name(theirs.split_whitespace().next().unwrap()) != ours[0]
            || has_offset != theirs.contains(&FAR.to_string())
            || theirs.contains("p2align")
    };
    let differences: Vec<_> = texts.iter().zip(&decoded).filter(differs).collect();
    assert!(differences.is_empty(), "{differences:?}");
}
