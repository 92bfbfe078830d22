//! A set of functions, compiled together with their trampolines and the library calls that they need.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use cranelift_codegen::ir::{Function, GlobalValueData, InstructionData, LibCall, Opcode, Signature};
use cranelift_codegen::settings::TlsModel;
use eyot::Target;
use eyot::internals::description;
use eyot_ir::working::instructions;
use eyot_machine::definition::{Definition, Referent};
use eyot_machine::listing::symbol_of_libcall;
use target_lexicon::Endianness;

use super::image::{Layout, with_data};
use super::memory::{FRAME_BYTES, MAX_SLOT_BYTES};
use super::support::{self, Frame};
use crate::unit::{Failure, Unit, symbol_of};

/// Functions that can call each other by name, and that an [`Executor`](super::Executor) can call by number.
///
/// They can also call Cranelift's library calls, such as `%CeilF32` and `%Memcpy`. A data or thread-local symbol
/// is 4,096 bytes that are zero when the program is loaded.
pub struct Program {
    target: Target,
    entries: Vec<Result<Entry, Failure>>,
    code: Code,
}

enum Code {
    Machine(Box<Layout>),
    /// Wasm or GPU code, which the machine links itself.
    Unlinked(Vec<Definition>),
}

/// How to call one function. The indices count only the functions that compiled.
pub(super) struct Entry {
    pub function: usize,
    pub trampoline: usize,
    pub frame: Frame,
}

impl Program {
    /// Compiles `functions` in parallel. A failure affects only that function and its callers.
    pub fn compile(target: &Target, functions: &[Function]) -> Self {
        let mut units = compile_for_loading(target, functions);
        for (unit, function) in units.iter_mut().zip(functions) {
            let slots: u64 = function.sized_stack_slots.values().map(|slot| u64::from(slot.size)).sum();
            if unit.is_ok() && slots > MAX_SLOT_BYTES {
                let message = format!(
                    "its stack slots take {slots} bytes, and the limit for running is {MAX_SLOT_BYTES}"
                );
                *unit = Err(Failure::new(message));
            }
        }
        Self::link(target, units, functions.iter().map(|function| symbol_of(&function.name)).collect())
    }

    /// Links functions that were compiled separately, perhaps by different engines. `target` compiles the trampolines
    /// and decides what runs the program.
    pub fn from_units(target: &Target, units: Vec<Unit>) -> Self {
        let symbols = units.iter().map(|unit| unit.symbol.clone()).collect();
        Self::link(target, units.into_iter().map(Ok).collect(), symbols)
    }

    fn link(target: &Target, mut units: Vec<Result<Unit, Failure>>, mut symbols: Vec<String>) -> Self {
        let count = units.len();
        let mut support = needed_libcalls(&units, &symbols, target);
        let mut trampolines: HashMap<Signature, usize> = HashMap::new();
        for Unit { signature, .. } in units.iter().flatten() {
            trampolines.entry(signature.clone()).or_insert_with(|| {
                support.push(support::trampoline(signature, target.pointer_type()));
                count + support.len() - 1
            });
        }
        units.extend(compile_for_loading(target, &support));
        symbols.extend(support.iter().map(|function| symbol_of(&function.name)));
        spread_failures(&mut units, &symbols);

        let mut next = 0..;
        let numbers: Vec<_> =
            units.iter().map(|unit| unit.as_ref().map(|_| next.next().unwrap_or(0))).collect();
        let entry = |index: usize| {
            let signature = &units[index].as_ref().map_err(Clone::clone)?.signature;
            let trampoline = numbers[trampolines[signature]].map_err(|failure| {
                Failure::new(format!("the code that calls it did not compile: {failure}"))
            })?;
            let frame = Frame::of(signature);
            if frame.bytes > FRAME_BYTES {
                return Err(Failure::new(format!(
                    "its arguments and results take more than {FRAME_BYTES} bytes"
                )));
            }
            Ok(Entry { function: numbers[index].map_err(Clone::clone)?, trampoline, frame })
        };
        let entries = (0..count).map(entry).collect();
        // Pulley's bytecode is little-endian in every variant.
        let is_big_endian = target.triple().endianness() == Ok(Endianness::Big) && !is_pulley(target);
        let functions = units.into_iter().flatten().map(|unit| (unit.definition, unit.code.traps().to_vec()));
        let code = match description(target).linking() {
            Some(linking) => Code::Machine(Box::new(Layout::new(linking, functions, is_big_endian))),
            None => Code::Unlinked(with_data(None, functions.map(|(definition, _)| definition).collect())),
        };
        Self { target: target.clone(), entries, code }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Why function number `index` cannot be called, if it cannot.
    pub fn failure(&self, index: usize) -> Option<&Failure> {
        self.entry(index).err()
    }

    pub(super) fn entry(&self, index: usize) -> Result<&Entry, &Failure> {
        self.entries[index].as_ref()
    }

    pub(super) fn layout(&self) -> Result<&Layout> {
        let Code::Machine(layout) = &self.code else { bail!("a CPU runs neither Wasm nor a GPU's code") };
        Ok(layout)
    }

    pub(super) fn definitions(&self) -> Result<&[Definition]> {
        let Code::Unlinked(definitions) = &self.code else { bail!("only a CPU runs this code") };
        Ok(definitions)
    }
}

fn is_pulley(target: &Target) -> bool {
    description(target).host.is_interpreted
}

/// Keeps each callee's `colocated` flag, so that both near and far calls are tested. On Pulley all callees are made
/// near, since a far callee is a host function there.
fn compile_for_loading(target: &Target, functions: &[Function]) -> Vec<Result<Unit, Failure>> {
    let mut functions = Cow::Borrowed(functions);
    if matches!(target.flags().tls_model(), TlsModel::Macho | TlsModel::Coff) {
        functions.to_mut().iter_mut().for_each(share_thread_locals);
    }
    Unit::compile_near(target, &functions, false, &[], &|_| is_pulley(target))
}

/// Only the system's loader can set up the thread-local data of Mach-O and COFF. A program has one thread, so ordinary
/// data does as well.
fn share_thread_locals(function: &mut Function) {
    for inst in Vec::from_iter(instructions(function)) {
        if let InstructionData::UnaryGlobalValue { opcode: Opcode::TlsValue, global_value } =
            function.dfg.insts[inst]
            && let Some(GlobalValueData::Symbol { name, offset, colocated, tls: true }) =
                function.global_values.get(global_value).cloned()
        {
            let global_value =
                function.create_global_value(GlobalValueData::Symbol { name, offset, colocated, tls: false });
            function.dfg.insts[inst] =
                InstructionData::UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value };
        }
    }
}

fn needed_libcalls(units: &[Result<Unit, Failure>], defined: &[String], target: &Target) -> Vec<Function> {
    let references = units.iter().flatten().flat_map(|unit| &unit.definition.references);
    let needed: HashSet<&str> = references
        .filter_map(|reference| match &reference.referent {
            Referent::Function(name) => Some(name.as_str()),
            Referent::ThreadLocal(_) => Some(symbol_of_libcall(LibCall::ElfTlsGetAddr)),
            _ => None,
        })
        .collect();
    let is_missing = |symbol: &str| needed.contains(symbol) && !defined.iter().any(|name| name == symbol);
    let libcalls = LibCall::all_libcalls().iter().filter(|&&libcall| is_missing(symbol_of_libcall(libcall)));
    libcalls.map(|&libcall| support::libcall(libcall, target)).collect()
}

/// Marks as failed each function that depends, directly or indirectly, on a failed or undefined function.
fn spread_failures(units: &mut [Result<Unit, Failure>], symbols: &[String]) {
    let mut callers: HashMap<String, Vec<usize>> = HashMap::new();
    let defined: HashSet<&String> = symbols.iter().collect();
    for (index, result) in units.iter_mut().enumerate() {
        let Ok(unit) = result else { continue };
        let mut missing = None;
        for reference in &unit.definition.references {
            match &reference.referent {
                Referent::Function(name) | Referent::Data(name) if defined.contains(name) => {
                    callers.entry(name.clone()).or_default().push(index);
                }
                Referent::Function(name) => missing = Some(format!("it needs %{name}, which is not defined")),
                _ => {}
            }
        }
        if let Some(message) = missing {
            *result = Err(Failure::new(message));
        }
    }
    let mut failed: Vec<usize> = (0..units.len()).filter(|&index| units[index].is_err()).collect();
    while let Some(callee) = failed.pop() {
        for caller in callers.remove(&symbols[callee]).unwrap_or_default() {
            if units[caller].is_ok() {
                units[caller] = Err(Failure::new(format!("it needs %{}, which cannot run", symbols[callee])));
                failed.push(caller);
            }
        }
    }
}
