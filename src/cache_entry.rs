//! Serializes a compiled function as an entry of Cranelift's incremental cache: its private `CachedFunc`, encoded by
//! postcard. Postcard writes no field names, so the types here need only the same structure.

use std::ops::Range;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::bitset::CompoundBitSet;
use cranelift_codegen::ir::{RelSourceLoc, SourceLoc, TrapCode, Type};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::{
    ExceptionContextLoc, FinalizedMachExceptionHandler, FinalizedRelocTarget, ValueLabelsRanges,
};
use eyot_machine::code::UnwindStep;
use eyot_machine::unwind::prologue;
use eyot_target::Wasmtime;
use serde::Serialize;
use target_lexicon::BinaryFormat;

use crate::{
    CompiledFunction, Error, ErrorKind, Handler, Relocation, RelocationKind, RelocationTarget, Result, Target,
};

/// An empty list, map or option. Postcard encodes all three alike.
type Empty = Option<()>;

/// A set of stack offsets for each type, and a base offset to add to them.
type StackMap = (Vec<(Type, CompoundBitSet)>, Option<u32>);

#[derive(Default, Serialize)]
pub(crate) struct Entry<'a> {
    version: &'a str,
    code: &'a [u8],
    pub relocations: Vec<(u32, Reloc, FinalizedRelocTarget, i64)>,
    traps: Vec<(u32, TrapCode)>,
    /// Each call's return address, frame size and range in `handlers`.
    call_sites: Vec<(u32, Option<u32>, Range<u32>)>,
    /// Each one's return address and length.
    patchable_calls: Vec<(u32, u32)>,
    handlers: Vec<FinalizedMachExceptionHandler>,
    source_locations: Vec<(Range<u32>, RelSourceLoc)>,
    debug_tags: [Empty; 2],
    /// Each stack map, after its call's return address and frame size.
    stack_maps: Vec<(u32, u32, StackMap)>,
    frame_layout: Empty,
    unwind: Vec<(u32, UnwindInst)>,
    alignment: u32,
    no_ops: Empty,
    listing: Option<&'a str>,
    pub value_labels: ValueLabelsRanges,
    blocks_and_edges: [Empty; 2],
}

impl<'a> Entry<'a> {
    /// As much of `code` as Cranelift has terms for. Source locations become relative to `base`.
    pub fn new(code: &'a CompiledFunction, base: SourceLoc, target: &Target) -> Self {
        let relative = |(run, location): &(Range<u32>, SourceLoc)| {
            (run.clone(), RelSourceLoc::from_base_offset(base, *location))
        };
        let steps = code.unwind.as_ref().and_then(|unwind| unwind.steps()).unwrap_or_default();
        let machine = target.description.wasmtime.as_ref();
        let mut entry = Self {
            version: cranelift_codegen::VERSION,
            code: code.bytes(),
            relocations: code.relocations().iter().filter_map(relocation).collect(),
            traps: code.traps().iter().map(|trap| (trap.offset, trap.code)).collect(),
            patchable_calls: code
                .patchable_calls()
                .iter()
                .map(|call| (call.end, call.end - call.start))
                .collect(),
            source_locations: code.source_locations().iter().map(relative).collect(),
            unwind: machine.map(|machine| unwind_insts(steps, machine, code.format)).unwrap_or_default(),
            alignment: code.alignment(),
            listing: code.listing(),
            ..Self::default()
        };
        for site in code.call_sites() {
            let first = entry.handlers.len() as u32;
            entry.handlers.extend(site.handlers.iter().filter_map(handler));
            entry.call_sites.push((site.return_address, site.frame_size, first..entry.handlers.len() as u32));
            if !site.stack_map.is_empty() {
                let frame_size = site.frame_size.unwrap_or_default();
                entry.stack_maps.push((site.return_address, frame_size, stack_map(&site.stack_map)));
            }
        }
        entry
    }

    /// Gives the prologue a run with the default location, as Cranelift does. A front end starts its line table with it.
    #[cfg(feature = "__modules")]
    pub fn with_prologue_run(mut self) -> Self {
        let end = self.source_locations.first().map_or(self.code.len() as u32, |(run, _)| run.start);
        if end > 0 {
            self.source_locations.insert(0, (0..end, RelSourceLoc::default()));
        }
        self
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_allocvec(self).map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
    }
}

fn relocation(relocation: &Relocation) -> Option<(u32, Reloc, FinalizedRelocTarget, i64)> {
    let RelocationKind::Cranelift(kind) = relocation.kind else { return None };
    let target = match &relocation.target {
        RelocationTarget::Name(name) => FinalizedRelocTarget::ExternalName(name.clone()),
        RelocationTarget::Offset(offset) => FinalizedRelocTarget::Func(*offset),
        RelocationTarget::Signature(_) => return None,
    };
    Some((relocation.offset, kind, target, relocation.addend))
}

fn handler(handler: &Handler) -> Option<FinalizedMachExceptionHandler> {
    use FinalizedMachExceptionHandler::{Context, Default, Tag};
    Some(match *handler {
        Handler::Tag { tag, offset } => Tag(tag, offset),
        Handler::Default { offset } => Default(offset),
        Handler::ContextOnStack(offset) => Context(ExceptionContextLoc::SPOffset(offset)),
        Handler::ContextInRegister(number) => Context(ExceptionContextLoc::GPR(number)),
        _ => return None,
    })
}

fn stack_map(entries: &[(Type, u32)]) -> StackMap {
    let mut sets: Vec<(Type, CompoundBitSet)> = Vec::new();
    for &(ty, offset) in entries {
        let index = sets.iter().position(|set| set.0 == ty).unwrap_or(sets.len());
        sets.extend((index == sets.len()).then(|| (ty, CompoundBitSet::new())));
        sets[index].1.insert(offset as usize);
    }
    (sets, Some(0))
}

/// Converts a prologue's unwind steps to Cranelift's form, in which the caller's frame starts just above the frame record.
///
/// For Windows it gives only the record. Cranelift would encode the other registers' places wrongly, and Wasmtime never
/// lets an exception of the system unwind through its code.
fn unwind_insts(
    steps: &[(u32, UnwindStep)],
    machine: &Wasmtime,
    format: BinaryFormat,
) -> Vec<(u32, UnwindInst)> {
    const RECORD: u32 = 16;
    /// Save offsets are relative to a base this far below the frame record, which is below every saved register.
    const BELOW: u32 = 1024;
    let Wasmtime { frame_pointer, return_address, register: physical, .. } = *machine;
    let (mut insts, mut record_depth) = (Vec::new(), None);
    let below = if format == BinaryFormat::Coff { 0 } else { BELOW };
    for &(at, step) in prologue(steps) {
        match (step, record_depth) {
            (UnwindStep::Signed(_), _) => {
                insts.push((at, UnwindInst::Aarch64SetPointerAuth { return_addresses: true }));
            }
            (UnwindStep::Saved { register, .. }, None) if register == frame_pointer => {
                insts.push((at, UnwindInst::PushFrameRegs { offset_upward_to_caller_sp: RECORD }));
            }
            (UnwindStep::FrameAddress { register, offset }, _) if register == frame_pointer => {
                let frame = UnwindInst::DefineNewFrame {
                    offset_upward_to_caller_sp: RECORD,
                    offset_downward_to_clobbers: below,
                };
                insts.extend(record_depth.replace(offset).is_none().then_some((at, frame)));
            }
            (UnwindStep::Saved { register, offset }, Some(depth))
                if below > 0 && register != frame_pointer && register != return_address =>
            {
                let clobber_offset = BELOW.wrapping_add_signed(offset + depth);
                insts.push((at, UnwindInst::SaveReg { clobber_offset, reg: physical(register).into() }));
            }
            _ => {}
        }
    }
    insts
}
