//! Restricts Cranelift's alias analysis to the cases that it gets right, using only plain CLIF.
//!
//! The analysis identifies each memory state by its last store, and eliminates a store that it has not seen read. No
//! flag turns it off, but two instructions that generate no code can steer it. A `sequence_point` starts a new memory
//! state. A `trapz` that cannot trap counts as a read of all memory, and the optimizer removes it afterwards.
//!
//! | The analysis | Workaround |
//! | --- | --- |
//! | lets an access with no region miss a store that has one | start a new state between the two |
//! | confuses the states before and after a block's first instruction | never start a block with an `atomic_load` |
//! | drops an `atomic_store` that repeats the previous one | start a new state before each |
//! | drops a `notrap` store that repeats a trapping one, and fails an assertion at a later store to a region | start a new state before it |
//! | in a cycle, misses that a call or a later store observes a store with no region | add a read at the block's end |
//! | assumes that every cycle terminates, and so loses a store's trap | make sure that each cycle reads memory |
//! | drops a store of the value that was just loaded, and its trap | [`write_backs`] hides that value |
//! | takes time cubic in the number of regions | [`regions`] limits that number |

mod regions;
mod write_backs;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, TrapCode, Type,
};
use eyot_ir::Result;
use eyot_ir::working::is_pure;
use rustc_hash::{FxHashMap, FxHashSet};

/// The offset of an access and the type of its value. The analysis relates two accesses only if they share both.
type Shape = (i32, Type);

/// How the analysis classifies an instruction.
#[derive(Clone, Copy)]
enum Effect {
    Load(MemFlagsData),
    Store(MemFlagsData, Shape),
    /// A call, an atomic access or the like, which starts a new state of all memory.
    Fence,
    Trap,
    /// A terminator. Every cycle has one that branches backward in the layout.
    End {
        goes_back: bool,
    },
}

/// The instructions that the analysis looks at, in layout order, and a summary of them.
#[derive(Default)]
struct Survey {
    effects: Vec<(Inst, Effect)>,
    loaded: FxHashSet<Shape>,
    stores: FxHashMap<Shape, u32>,
    /// The stores that can trap and have no region.
    trapping: FxHashSet<Shape>,
    atomic_stores: u32,
    /// One more than the highest region that is stored to.
    region_bound: usize,
    has_cycles: bool,
}

impl Survey {
    fn of(func: &Function) -> Self {
        let (dfg, mut survey) = (&func.dfg, Self::default());
        let mut passed = EntitySet::<Block>::with_capacity(dfg.num_blocks());
        for block in func.layout.blocks() {
            passed.insert(block);
            for inst in func.layout.block_insts(block).filter(|&inst| !is_pure(&dfg.insts[inst])) {
                let effect = match dfg.insts[inst] {
                    InstructionData::Load { flags, offset, .. } => {
                        survey.loaded.insert((offset.into(), dfg.value_type(dfg.first_result(inst))));
                        Effect::Load(dfg.mem_flags[flags])
                    }
                    InstructionData::Store { flags, offset, args, .. } => {
                        let (flags, shape) = (dfg.mem_flags[flags], (offset.into(), dfg.value_type(args[0])));
                        *survey.stores.entry(shape).or_default() += 1;
                        if !flags.notrap() && flags.alias_region().is_none() {
                            survey.trapping.insert(shape);
                        }
                        let bound = flags.alias_region().map_or(0, |region| region.index() + 1);
                        survey.region_bound = survey.region_bound.max(bound);
                        Effect::Store(flags, shape)
                    }
                    data if data.opcode().is_terminator() => {
                        let next = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                        let goes_back = next.iter().any(|call| passed.contains(call.block(&dfg.value_lists)));
                        survey.has_cycles |= goes_back;
                        Effect::End { goes_back }
                    }
                    data if is_fence(data.opcode()) => {
                        survey.atomic_stores += u32::from(data.opcode() == Opcode::AtomicStore);
                        Effect::Fence
                    }
                    data if data.opcode().can_trap() => Effect::Trap,
                    _ => continue,
                };
                survey.effects.push((inst, effect));
            }
        }
        survey
    }

    fn may_be_overwritten(&self, shape: Shape) -> bool {
        self.stores[&shape] > 1
    }

    /// The instructions before which a new state of memory has to start.
    fn new_states(&self, func: &Function) -> Vec<Inst> {
        let mut places = Vec::new();
        // `is_mixed` is set if a store to a region may have executed since the last new state.
        let (mut is_mixed, mut is_entry) = (false, true);
        for &(inst, effect) in &self.effects {
            match effect {
                Effect::Store(flags, _) if flags.alias_region().is_some() => is_mixed = true,
                Effect::Store(flags, shape)
                    if flags.notrap() && self.region_bound > 0 && self.trapping.contains(&shape) =>
                {
                    places.push(inst);
                    is_mixed = false;
                }
                Effect::Load(flags) if flags.alias_region().is_some() || flags.readonly() => {}
                Effect::Load(_) | Effect::Store(..) => {
                    places.extend(std::mem::take(&mut is_mixed).then_some(inst));
                }
                Effect::Fence => {
                    let before = func.layout.prev_inst(inst).map(|inst| func.dfg.insts[inst].opcode());
                    let may_merge = match func.dfg.insts[inst].opcode() {
                        Opcode::AtomicLoad => before.is_none() && !is_entry,
                        Opcode::AtomicStore => {
                            self.atomic_stores > 1 && before != Some(Opcode::SequencePoint)
                        }
                        _ => false,
                    };
                    places.extend(may_merge.then_some(inst));
                    is_mixed = false;
                }
                Effect::Trap => {}
                Effect::End { .. } => (is_mixed, is_entry) = (self.region_bound > 0, false),
            }
        }
        places
    }

    /// The terminators before which a read of all memory must be inserted.
    fn reads(&self) -> Vec<Inst> {
        if !self.has_cycles {
            return Vec::new();
        }
        let may_lose_trap = self.effects.iter().any(|&(_, effect)| {
            matches!(effect, Effect::Store(flags, shape)
                if flags.alias_region().is_some() && !flags.notrap() && self.may_be_overwritten(shape))
        });
        let mut places = Vec::new();
        // Whether the block's last store with no region could be wrongly eliminated, and whether the
        // block reads all regions.
        let (mut is_unread, mut reads_regions) = (false, false);
        for &(inst, effect) in &self.effects {
            match effect {
                Effect::Store(flags, shape) if flags.alias_region().is_none() => {
                    (is_unread, reads_regions) = (self.may_be_overwritten(shape), true);
                }
                Effect::Store(..) => {}
                Effect::Load(flags) => (is_unread, reads_regions) = (false, reads_regions || !flags.notrap()),
                Effect::Fence | Effect::Trap => (is_unread, reads_regions) = (false, true),
                Effect::End { goes_back } => {
                    places
                        .extend((is_unread || goes_back && may_lose_trap && !reads_regions).then_some(inst));
                    (is_unread, reads_regions) = (false, false);
                }
            }
        }
        places
    }
}

fn is_fence(opcode: Opcode) -> bool {
    use Opcode::*;
    opcode.is_call()
        || matches!(
            opcode,
            AtomicLoad | AtomicStore | AtomicRmw | AtomicCas | Fence | Debugtrap | SequencePoint
        )
}

/// The instructions from [`guard`] that survive the optimizer.
pub(crate) struct Guards {
    sequence_points: Vec<Inst>,
    has_casts: bool,
}

pub(crate) fn guard(func: &mut Function) -> Result<Guards> {
    let mut survey = Survey::of(func);
    if survey.region_bound > regions::MAX_STORED {
        regions::keep_busiest(func, &survey)?;
        survey = Survey::of(func);
    }
    let (new_states, reads) = (survey.new_states(func), survey.reads());
    let has_casts = write_backs::hide(func, &survey);
    for inst in reads {
        let mut cursor = cursor_at(func, inst);
        let one = cursor.ins().iconst(I8, 1);
        cursor.ins().trapz(one, TrapCode::unwrap_user(1));
    }
    let sequence_points = new_states.into_iter().map(|inst| cursor_at(func, inst).ins().sequence_point());
    Ok(Guards { sequence_points: sequence_points.collect(), has_casts })
}

fn cursor_at(func: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let mut cursor = FuncCursor::new(func).at_inst(inst);
    cursor.use_srcloc(inst);
    cursor
}

impl Guards {
    /// Call this after the optimizer, when the guards would only hide patterns from a native backend's
    /// instruction selection.
    pub fn remove(self, func: &mut Function) {
        for inst in self.sequence_points {
            if func.layout.inst_block(inst).is_some() {
                func.layout.remove_inst(inst);
            }
        }
        if self.has_casts {
            write_backs::reveal(func);
        }
    }
}
