//! Chooses the addressing mode of each access, and the induction variables that those need.

use std::cmp::Reverse;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Function, InstBuilder};
use eyot_ir::tuning::{Displacement, LoopAddressing};
use rustc_hash::{FxHashMap, FxHashSet};

use super::find::{Access, CountedLoop};
use super::sum::{Sum, multiple};
use super::{Index, add_index};
use crate::induction::cursor_for;

/// How many base registers may stand in for the displacements that a stream's accesses cannot encode.
const MAX_BASES: usize = 4;

/// Accesses whose addresses differ only by small constants, lowest first.
struct Stream<'a> {
    accesses: Vec<&'a Access>,
    stride: i64,
    /// The shifts at which the accesses can take an index. With none, the stream needs a pointer of its own.
    shifts: Vec<u32>,
    displacement: Displacement,
    /// How many base registers it takes.
    bases: usize,
}

impl<'a> Stream<'a> {
    fn new(accesses: Vec<&'a Access>, inner: &CountedLoop, target: &LoopAddressing) -> Self {
        let modes = || accesses.iter().map(|access| (target.modes)(access.ty));
        let displacement = modes().map(|own| own.displacement).min().expect("a stream has an access");
        let addresses = accesses.chunk_by(|a, b| a.address == b.address).count();
        let indexed_bases = match displacement {
            Displacement::Always => Some(1),
            Displacement::WithoutIndex => (addresses == 1).then_some(1),
            Displacement::Never => (addresses <= MAX_BASES).then_some(addresses),
        };
        let mut shifts = (target.modes)(accesses[0].ty).index_shifts.to_vec();
        shifts.retain(|shift| indexed_bases.is_some() && modes().all(|own| own.index_shifts.contains(shift)));
        let bases = indexed_bases.filter(|_| !shifts.is_empty()).unwrap_or(1);
        Self { stride: inner.stride(&accesses[0].address), accesses, shifts, displacement, bases }
    }
}

/// The shortest strides come first, since scaling lets their index serve a longer stride. Within a stride, a stream that
/// needs a pointer comes first, since that can be the others' index.
fn streams<'a>(inner: &'a CountedLoop, target: &LoopAddressing) -> Vec<Stream<'a>> {
    let mut accesses: Vec<&Access> = inner.accesses.iter().collect();
    accesses.sort_by_key(|access| (&access.address.terms, access.address.constant));
    let (mut streams, mut rest) = (Vec::new(), &accesses[..]);
    while let Some(Access { address: first, .. }) = rest.first() {
        let is_near = |own: &Sum| {
            own.terms == first.terms && own.constant.abs_diff(first.constant) <= target.reach.into()
        };
        let (near, others) = rest.split_at(rest.iter().take_while(|access| is_near(&access.address)).count());
        streams.push(Stream::new(near.to_vec(), inner, target));
        rest = others;
    }
    streams.sort_by_key(|stream| {
        (stream.stride.unsigned_abs(), !stream.shifts.is_empty(), Reverse(stream.bases))
    });
    streams
}

/// An upper bound on the bases and indices that the rewritten loop keeps live.
pub(super) fn registers_needed(inner: &CountedLoop, target: &LoopAddressing) -> usize {
    let streams = streams(inner, target);
    let strides: FxHashSet<_> = streams.iter().map(|stream| stream.stride).collect();
    streams.iter().map(|stream| stream.bases).sum::<usize>() + strides.len()
}

pub(super) fn rewrite(
    func: &mut Function,
    inner: &CountedLoop,
    mut indices: Vec<Index>,
    target: &LoopAddressing,
) {
    let (mut bases, mut pointers) = (FxHashMap::default(), FxHashMap::default());
    let (given, mut index_of) = (indices.len(), FxHashMap::default());
    let is_near = |constant: i64| constant.unsigned_abs() <= target.reach.into();
    for stream in streams(inner, target) {
        let base_of = |func: &Function, access: &Access, index: &Index, shift: u32| {
            inner.start(&func.dfg, &access.address).plus(&index.start, -1 << shift).reduced()
        };
        let points_at_stream = |index: &&Index| {
            let base = base_of(func, stream.accesses[0], index, 0);
            index.step == stream.stride
                && stream.bases == 1
                && base.terms.is_empty()
                && is_near(base.constant)
        };
        let scaled = |index: &Index| {
            let shift = stream.shifts.iter().find(|&&shift| index.step << shift == stream.stride)?;
            Some((index.clone(), *shift))
        };
        let pointer = indices.iter().find(points_at_stream).map(|index| (index.clone(), 0));
        let (index, shift) = pointer.or_else(|| indices.iter().find_map(scaled)).unwrap_or_else(|| {
            // Selection would turn a constant base back into a displacement, so several bases need an index from zero.
            let first = inner.start(&func.dfg, &stream.accesses[0].address);
            let start = if stream.bases == 1 { first } else { Sum::default() };
            let index = add_index(func, inner, start, stream.stride, stream.accesses[0].inst);
            indices.push(index.clone());
            (index, 0)
        });
        for access in &stream.accesses {
            let mut base = base_of(func, access, &index, shift);
            let displaces =
                stream.displacement == Displacement::Always || (base.terms.is_empty() && shift == 0);
            let displacement = i32::try_from(base.constant).ok().filter(|_| displaces).unwrap_or(0);
            base.constant -= i64::from(displacement);
            let cursor = &mut cursor_for(func, access.inst, inner.entry.branch);
            let base = (base != Sum::default())
                .then(|| *bases.entry(base).or_insert_with_key(|base: &Sum| base.build(cursor, inner.ty)));
            // Instruction selection folds these into each access, so they are free. The header dominates all the
            // accesses.
            let pointer = *pointers.entry((base, index.value, shift)).or_insert_with(|| {
                cursor.goto_first_inst(inner.header);
                let scaled = multiple(cursor, index.value, 1 << shift);
                base.map_or(scaled, |base| cursor.ins().iadd(base, scaled))
            });
            access.set_address(&mut func.dfg, pointer, displacement);
            index_of.insert(access.inst, index.value);
        }
    }
    if target.post_increments {
        for index in &indices[given..] {
            let mut own = inner.accesses.iter().filter(|access| index_of[&access.inst] == index.value);
            let last = own.clone().next_back().expect("an index is added for an access");
            // A core may hold back a store's new pointer until the data is ready, and with it the next iteration's loads.
            let is_load = |access: &Access| func.dfg.has_results(access.inst);
            if is_load(last) || !own.any(is_load) {
                advance_after(func, inner, index, last);
            }
        }
    }
}

/// Moves an added induction variable's increment to just after its last access, if that may be able to absorb it.
fn advance_after(func: &mut Function, inner: &CountedLoop, index: &Index, last: &Access) {
    let FunctionStencil { dfg, layout, .. } = &mut func.stencil;
    let is_direct = dfg.inst_args(last.inst).last() == Some(&index.value);
    if last.ty.is_vector()
        && is_direct
        && layout.inst_block(last.inst) == layout.inst_block(inner.latch.branch)
    {
        let increment = dfg.value_def(index.next).unwrap_inst();
        let step = dfg.value_def(dfg.inst_args(increment)[1]).unwrap_inst();
        for inst in [increment, step] {
            layout.remove_inst(inst);
            layout.insert_inst(inst, layout.next_inst(last.inst).expect("a block ends in a terminator"));
        }
    }
}
