//! Converts the output of Cranelift's backends to a `CompiledFunction`.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::RegallocAlgorithm;
use cranelift_codegen::{
    CompiledCode, ExceptionContextLoc, FinalizedMachExceptionHandler, FinalizedRelocTarget, LabelValueLoc,
};
use eyot_machine::code::{LabelRange, Listing};
use eyot_stock::Compiled;

use super::{CallSite, CompiledFunction, Handler, Relocation, RelocationKind, RelocationTarget, Trap};

impl CompiledFunction {
    pub(crate) fn from_stock(compiled: Compiled, isa: &dyn TargetIsa) -> Self {
        let Compiled { code, bytes, unwind } = compiled;
        let buffer = &code.buffer;
        let relocations = buffer.relocs().iter().map(|relocation| Relocation {
            offset: relocation.offset,
            kind: RelocationKind::Cranelift(relocation.kind),
            target: match &relocation.target {
                FinalizedRelocTarget::ExternalName(name) => RelocationTarget::Name(name.clone()),
                FinalizedRelocTarget::Func(offset) => RelocationTarget::Offset(*offset),
            },
            addend: relocation.addend,
        });
        let located = buffer.get_srclocs_sorted().iter().filter(|run| !run.loc.is_default());
        let is_instruction = |line: &&str| line.starts_with(' ') && !line.trim_start().starts_with("unwind ");
        let listing = |text: &String| Listing {
            text: text.clone(),
            instructions: text.lines().filter(is_instruction).count(),
        };
        Self {
            bytes,
            alignment: buffer.alignment.max(isa.function_alignment().preferred),
            relocations: relocations.collect(),
            traps: buffer.traps().iter().map(|trap| Trap { offset: trap.offset, code: trap.code }).collect(),
            source_locations: located.map(|run| (run.start..run.end, run.loc)).collect(),
            label_ranges: label_ranges(code, isa),
            value_locations: Vec::new(),
            call_sites: call_sites(code),
            patchable_calls: buffer
                .patchable_call_sites()
                .map(|site| site.ret_addr - site.len..site.ret_addr)
                .collect(),
            unwind,
            windows_unwind: Vec::new(),
            format: isa.triple().binary_format,
            is_kernel: false,
            resources: None,
            listing: code.vcode.as_ref().map(listing),
        }
    }
}

fn label_ranges(code: &CompiledCode, isa: &dyn TargetIsa) -> Vec<LabelRange> {
    let mut all = Vec::new();
    // That allocator gives a label one place for its value's whole life, even where the value is elsewhere.
    if isa.flags().regalloc_algorithm() == RegallocAlgorithm::SinglePass {
        return all;
    }
    for (&label, ranges) in &code.value_labels_ranges {
        for &range in ranges.iter().filter(|range| range.start < range.end) {
            let dwarf_register = match range.loc {
                LabelValueLoc::Reg(register) => isa.map_regalloc_reg_to_dwarf(register).ok(),
                LabelValueLoc::CFAOffset(_) => None,
            };
            all.push(LabelRange { label, range, dwarf_register });
        }
    }
    all
}

fn call_sites(code: &CompiledCode) -> Vec<CallSite> {
    let maps = code.buffer.user_stack_maps();
    let sites = code.buffer.call_sites().map(|theirs| {
        let mut site = CallSite::default();
        (site.return_address, site.frame_size) = (theirs.ret_addr, theirs.frame_offset);
        site.handlers.extend(theirs.exception_handlers.iter().map(handler));
        if let Ok(index) = maps.binary_search_by_key(&theirs.ret_addr, |map| map.0) {
            let (_, frame_size, map) = &maps[index];
            site.frame_size.get_or_insert(*frame_size);
            site.stack_map.extend(map.entries());
        }
        site
    });
    sites.collect()
}

fn handler(handler: &FinalizedMachExceptionHandler) -> Handler {
    use FinalizedMachExceptionHandler::{Context, Default, Tag};
    match *handler {
        Tag(tag, offset) => Handler::Tag { tag, offset },
        Default(offset) => Handler::Default { offset },
        Context(ExceptionContextLoc::SPOffset(offset)) => Handler::ContextOnStack(offset),
        Context(ExceptionContextLoc::GPR(number)) => Handler::ContextInRegister(number),
    }
}
