//! The primitives of the rules in `rules/select/`.

use cranelift_codegen::binemit::Reloc;
use eyot_ir::terms::*;
use eyot_machine::code::RelocationKind;
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};
use eyot_target::target_lexicon::BinaryFormat;

use crate::abi::Target;
use crate::encoding::Encoding;
use crate::registers::*;
use crate::shuffle::{self, Shuffle};
use crate::table;

eyot_ir::include_rules!(mod rules = "select.rs");

type GprMem = Operand;
type Xmm = Operand;
type XmmMem = Operand;

const MAX_INDEX_SHIFT: u32 = 3;

const STACK_POINTER: GprMem = Operand::physical(RSP);
const FRAME_POINTER: GprMem = Operand::physical(RBP);
const PINNED_REGISTER: GprMem = Operand::physical(PINNED);

/// The widest lane type at which an instruction implements the mask.
fn lane_for(mask: Mask, shuffle: impl Fn(u8) -> Shuffle) -> Option<Type> {
    [I64, I32, I16, I8]
        .into_iter()
        .find(|lane| shuffle::immediate(mask, shuffle(lane.bytes() as u8)).is_some())
}

impl Select for Target {
    type Encoding = Encoding;

    /// The other three registers are left for the temporaries of a rule.
    const LOOP_VECTORS: usize = 13;

    eyot_machine::select_with_rules!(rules);
    eyot_machine::select_with_rules! { rules: count_value = constructor_count_value(count: u32) -> Reg; }

    fn format(&self) -> BinaryFormat {
        self.format
    }

    fn relocation(&self, reach: Reach, is_function: bool) -> RelocationKind {
        RelocationKind::Cranelift(match reach {
            Reach::Got => Reloc::X86GOTPCRel4,
            Reach::Tls => match self.format {
                BinaryFormat::Macho => Reloc::MachOX86_64Tlv,
                BinaryFormat::Coff => Reloc::X86SecRel,
                _ => Reloc::ElfX86_64TlsGd,
            },
            Reach::Far => Reloc::Abs8,
            _ if is_function => Reloc::X86CallPCRel4,
            _ => Reloc::X86PCRel4,
        })
    }
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    table::instruction_terms!();

    fn has_avx_vnni(&mut self) -> bool {
        self.target.has_avx_vnni
    }

    fn memory_operand(&mut self, address: Address) -> Operand {
        address.into()
    }

    fn is_unused(&mut self, value: Value) -> bool {
        Selector::is_unused(self, value)
    }

    fn in_register(&mut self, value: Value) -> Gpr {
        Operand::Register(self.register(value.into()))
    }

    fn scale(&mut self, amount: Value) -> Option<u8> {
        eyot_ir::working::uniform_bits(self.dfg(), amount)
            .filter(|&shift| shift <= MAX_INDEX_SHIFT.into())
            .map(|shift| shift as u8)
    }

    fn symbol_address(&mut self, symbol: Symbol) -> Address {
        Address::new(Base::Symbol(symbol), 0)
    }

    fn narrowing_mask(&mut self, from: Type, to: Type, skipped: u32) -> Mask {
        shuffle::narrowing(from, to, skipped as usize)
    }

    fn result_half(&mut self, mask: Mask, high: bool) -> Mask {
        shuffle::result_half(mask, high)
    }

    fn crossing(&mut self, mask: Mask, crosses: bool) -> Mask {
        shuffle::crossing(mask, crosses)
    }

    fn final_blend(&mut self, mask: Mask) -> Mask {
        shuffle::blend(mask)
    }

    fn realised_by(&mut self, mask: Mask, shuffle: &Shuffle) -> Option<u8> {
        shuffle::immediate(mask, *shuffle)
    }

    fn broadcast_lane(&mut self, mask: Mask) -> Option<Type> {
        lane_for(mask, |bytes| Shuffle::Broadcast { bytes })
    }

    fn unpacked_lane(&mut self, mask: Mask, high: bool) -> Option<Type> {
        lane_for(
            mask,
            |bytes| if high { Shuffle::UnpackHigh { bytes } } else { Shuffle::UnpackLow { bytes } },
        )
    }

    fn moves_dwords(&mut self, mask: Mask) -> bool {
        shuffle::dword_control(mask).is_some()
    }

    fn kept(&mut self, ty: Type, address: Address) -> Option<Operand> {
        self.kept_constant(if ty.bytes() > 16 { I8X32 } else { I8X16 }, address)
    }

    fn byte_control(&mut self, ty: Type, mask: Mask) -> Address {
        let control = shuffle::byte_control(mask);
        self.pool.constant(&control[..ty.bytes().max(16) as usize])
    }

    fn dword_control(&mut self, mask: Mask) -> Address {
        let control = shuffle::dword_control(mask).expect("the rule checked the mask");
        self.pool.constant(&control)
    }
}
