//! Checks every row of the instruction tables against `wasmprinter`.

use cranelift_codegen::entity::{EntityRef, PrimaryMap};
use cranelift_codegen::ir::Function;
use eyot_machine::table::Role;
use wasm_encoder::{CodeSection, FunctionSection, Module, TypeSection};

use crate::body::{Address, Operand, Var};
use crate::table::{ALL, Kind, Row, W_BLOCK, W_END};
use crate::writer::Writer;

fn operands(row: &Row, is_aligned: bool) -> Vec<Operand> {
    let kinds = row.slots.iter().filter(|slot| slot.role != Role::Out).map(|slot| slot.kind);
    let operands = kinds.flat_map(|kind| match kind {
        Kind::Memory(_) => vec![Address { base: Var::new(0), offset: 300, is_aligned, trap: None }.into()],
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
    let (func, symbols) = (Function::new(), PrimaryMap::new());
    let rows = ALL.iter().flat_map(|instruction| instruction.rows);
    for (row, is_aligned) in rows.flat_map(|row| [(row, false), (row, true)]) {
        let mut writer = Writer::new(&func, &symbols, &[], true);
        (0..2).for_each(|_| writer.put(&W_BLOCK.rows[0], &[]));
        writer.put(row, &operands(row, is_aligned));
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
