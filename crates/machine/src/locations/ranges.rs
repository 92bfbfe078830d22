//! Gives each label one place at a time, and keeps it there for as long as that place has its value.

use std::ops::Range;

use cranelift_codegen::ir::Type;
use cranelift_codegen::{LabelValueLoc, ValueLocRange};
use regalloc2::Allocation;

use super::effects::{Effect, Program, place_of};
use super::equalities::{Holder, Snapshot};
use crate::code::LabelRange;

/// A place in Cranelift's terms, with its DWARF number if it is a register.
type Description = (LabelValueLoc, Option<u16>);

/// The size of an instruction on a machine with delay slots.
const WORD: u32 = 4;

/// `describe` gives `None` where a debugger could not read the type. In each of the sorted `reordered` ranges, the
/// instruction that was first has moved to the end.
pub(super) fn find(
    program: &Program,
    starts: &[Snapshot],
    describe: &dyn Fn(Allocation, Type) -> Option<Description>,
    reordered: &[Range<u32>],
) -> Vec<LabelRange> {
    let mut state = program.equalities();
    let mut open: Vec<Option<(Holder, Description, u32)>> = vec![None; program.variables.len()];
    let mut ranges = Ranges { all: Vec::new(), latest: vec![None; program.variables.len()], reordered };
    let mut end = 0;
    for (block, effects) in &program.emitted {
        state.restore(&starts[block.0 as usize]);
        for &effect in &program.effects[effects.clone()] {
            program.apply(effect, *block, &mut state);
            let Effect::Reach(offset) = effect else { continue };
            end = offset;
            while let Some(name) = state.changed.pop() {
                let Some(variable) = name.checked_sub(program.first_variable).map(|own| own as usize) else {
                    continue;
                };
                let (class, ty) = (state.number_of(name), program.variables[variable].1);
                if let Some((_, description, start)) =
                    open[variable].take_if(|own| class.is_none() || state.number_of(own.0) != class)
                {
                    ranges.add(program, variable, description, start..offset);
                }
                open[variable] = open[variable].or_else(|| {
                    let mut places = state.class_of(name)?.places.iter();
                    places.find_map(|&place| Some((place, describe(place_of(place), ty)?, offset)))
                });
            }
        }
    }
    for (variable, (_, description, start)) in
        open.into_iter().enumerate().filter_map(|own| Some((own.0, own.1?)))
    {
        ranges.add(program, variable, description, start..end);
    }
    ranges.all
}

struct Ranges<'a> {
    all: Vec<LabelRange>,
    /// The index of each variable's last range.
    latest: Vec<Option<usize>>,
    reordered: &'a [Range<u32>],
}

impl Ranges<'_> {
    fn add(
        &mut self,
        program: &Program,
        variable: usize,
        (loc, dwarf_register): Description,
        code: Range<u32>,
    ) {
        let around = |offset: u32| {
            self.reordered
                .get(self.reordered.partition_point(|own| own.end <= offset))
                .filter(|own| own.start < offset)
        };
        // What changes among reordered instructions is known only before the first has run, and after the last.
        let start = around(code.start).map_or(code.start, |own| own.end);
        let end = around(code.end).map_or(code.end, |own| own.start + WORD);
        match self.latest[variable].map(|index| &mut self.all[index].range) {
            _ if start >= end => {}
            Some(last) if (last.loc, last.end) == (loc, start) => last.end = end,
            _ => {
                let (label, range) = (program.variables[variable].0, ValueLocRange { loc, start, end });
                self.latest[variable] = Some(self.all.len());
                self.all.push(LabelRange { label, range, dwarf_register });
            }
        }
    }
}
