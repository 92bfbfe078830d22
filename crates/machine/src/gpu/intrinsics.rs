//! The imports whose calls a GPU backend replaces with instructions.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{FuncRef, Function, Inst, InstructionData, Opcode, Type};

use crate::listing::symbol_of_external;

/// The first four read a launch's index or dimension, along axis 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    ThreadIndex {
        axis: u32,
    },
    BlockIndex {
        axis: u32,
    },
    BlockSize {
        axis: u32,
    },
    GridSize {
        axis: u32,
    },
    SharedMemory,
    Barrier,
    LaneIndex,
    Shuffle,
    ShuffleXor,
    Ballot,
    /// The mask that a wave operation would have here. Only [`revise_callers`](super::revise_callers) uses it, and the next.
    MemberMask,
    /// Starts a function, and gives the mask of the lanes that have called it.
    EnterWithMask,
}

macro_rules! intrinsics {
    ($($name:literal => $intrinsic:expr,)*) => {
        pub const INTRINSIC_NAMES: &[&str] = &[$($name),*];

        fn by_name(name: &str) -> Option<Intrinsic> {
            use Intrinsic::*;
            match name {
                $($name => Some($intrinsic),)*
                _ => None,
            }
        }
    };
}

intrinsics! {
    "eyot_thread_index_x" => ThreadIndex { axis: 0 },
    "eyot_thread_index_y" => ThreadIndex { axis: 1 },
    "eyot_thread_index_z" => ThreadIndex { axis: 2 },
    "eyot_block_index_x" => BlockIndex { axis: 0 },
    "eyot_block_index_y" => BlockIndex { axis: 1 },
    "eyot_block_index_z" => BlockIndex { axis: 2 },
    "eyot_block_size_x" => BlockSize { axis: 0 },
    "eyot_block_size_y" => BlockSize { axis: 1 },
    "eyot_block_size_z" => BlockSize { axis: 2 },
    "eyot_grid_size_x" => GridSize { axis: 0 },
    "eyot_grid_size_y" => GridSize { axis: 1 },
    "eyot_grid_size_z" => GridSize { axis: 2 },
    "eyot_shared_memory" => SharedMemory,
    "eyot_barrier" => Barrier,
    "eyot_lane_index" => LaneIndex,
    "eyot_shuffle" => Shuffle,
    "eyot_shuffle_xor" => ShuffleXor,
    "eyot_ballot" => Ballot,
    "eyot.member_mask" => MemberMask,
    "eyot.enter_with_mask" => EnterWithMask,
}

impl Intrinsic {
    pub(super) fn name(self) -> &'static str {
        INTRINSIC_NAMES.iter().find(|name| by_name(name) == Some(self)).expect("each has a name")
    }

    pub fn called_by(func: &Function, inst: Inst) -> Option<Self> {
        let InstructionData::Call { func_ref, .. } = func.dfg.insts[inst] else { return None };
        Self::named_by(func, func_ref)
    }

    pub(super) fn named_by(func: &Function, callee: FuncRef) -> Option<Self> {
        by_name(&symbol_of_external(&func.dfg.ext_funcs[callee].name, func))
    }

    /// The types of its parameters and of its results.
    pub(super) fn signature(self) -> [&'static [Type]; 2] {
        match self {
            Self::SharedMemory => [&[], &[I64]],
            Self::Barrier => [&[], &[]],
            Self::Shuffle | Self::ShuffleXor => [&[I32, I32], &[I32]],
            Self::Ballot => [&[I32], &[I32]],
            Self::EnterWithMask => [&[I32], &[]],
            _ => [&[], &[I32]],
        }
    }

    /// Whether its result depends on which lanes of the wave execute it together.
    fn is_wave_operation(self) -> bool {
        matches!(
            self,
            Self::Shuffle | Self::ShuffleXor | Self::Ballot | Self::MemberMask | Self::EnterWithMask
        )
    }

    /// Whether threads wait for each other at it.
    pub fn is_collective(self) -> bool {
        self == Self::Barrier || self.is_wave_operation()
    }
}

/// Whether an instruction calls a function, and not an intrinsic.
pub fn is_real_call(func: &Function, inst: Inst) -> bool {
    func.dfg.insts[inst].opcode().is_call() && Intrinsic::called_by(func, inst).is_none()
}

pub fn is_wave_operation(func: &Function, inst: Inst) -> bool {
    Intrinsic::called_by(func, inst).is_some_and(Intrinsic::is_wave_operation)
}

pub fn is_collective(func: &Function, inst: Inst) -> bool {
    Intrinsic::called_by(func, inst).is_some_and(Intrinsic::is_collective)
}

/// Whether a thread may learn of another's progress through an instruction, and so wait for it.
pub fn may_poll(func: &Function, inst: Inst) -> bool {
    use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, Fence};
    matches!(func.dfg.insts[inst].opcode(), AtomicLoad | AtomicRmw | AtomicCas | Fence)
        || is_real_call(func, inst)
}
