//! The primitives of the selection rules.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ArgumentExtension;
use eyot_ir::terms::*;
use eyot_ir::working::sign_extend;
use eyot_machine::code::RelocationKind;
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};
use eyot_neon::operands::UXTB;
use eyot_neon::terms::*;
use eyot_target::target_lexicon::BinaryFormat;
use object::pe::IMAGE_REL_ARM64_SECREL_HIGH12A;

use crate::abi::Target;
use crate::encoding::Encoding;
use crate::registers::{PINNED, PLATFORM, ZR};
use crate::table;

eyot_ir::include_rules!(mod rules = "select.rs");

const PINNED_REGISTER: Gpr = Operand::physical(PINNED);
const PLATFORM_REGISTER: Gpr = Operand::physical(PLATFORM);
const ZERO: Gpr = Operand::physical(ZR);

impl Select for Target {
    type Encoding = Encoding;

    /// The other three registers are left for the temporaries of a rule.
    const LOOP_VECTORS: usize = 29;

    eyot_machine::select_with_rules!(rules);

    fn format(&self) -> BinaryFormat {
        self.format
    }

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        RelocationKind::Cranelift(match reach {
            Reach::Got => Reloc::Aarch64AdrGotPage21,
            Reach::Near => Reloc::Aarch64AdrPrelPgHi21,
            Reach::Far => Reloc::Abs8,
            Reach::Tls => match self.format {
                BinaryFormat::Macho => Reloc::MachOAarch64TlsAdrPage21,
                BinaryFormat::Coff => return RelocationKind::Coff(IMAGE_REL_ARM64_SECREL_HIGH12A),
                _ => Reloc::Aarch64TlsDescAdrPage21,
            },
            Reach::Call | Reach::TailCall => Reloc::Arm64Call,
        })
    }
}

/// A pooled vector, each of whose lanes is a function of a shuffle's index for that lane.
fn constant_for_lanes(
    selector: &mut Selector<Target>,
    ty: Type,
    lanes: Immediate,
    bits: impl Fn(u64) -> u64,
) -> Address {
    let lane =
        |&index: &u8| bits(index.into()).to_le_bytes().into_iter().take(ty.lane_type().bytes() as usize);
    let mut bytes: Vec<u8> = selector.dfg().immediates[lanes].iter().flat_map(lane).collect();
    bytes.resize(ty.bytes() as usize, 0);
    selector.pool.constant(&bytes)
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_neon::neon_terms!();
    table::instruction_terms!();

    fn has_lse(&mut self) -> bool {
        self.target.legality.has_lse
    }

    fn has_sve(&mut self) -> bool {
        self.target.legality.sve_bits > 0
    }

    fn has_sve2(&mut self) -> bool {
        self.target.legality.has_sve2
    }

    fn is_post_indexed(&mut self, loaded: Value) -> bool {
        let dfg = self.dfg();
        let load = dfg.value_def(loaded).unwrap_inst();
        let advances = |next| {
            dfg.insts[next].opcode() == Opcode::Iadd && dfg.inst_args(next)[0] == dfg.inst_args(load)[0]
        };
        let mut later =
            std::iter::successors(Some(load), |&inst| self.func.layout.next_inst(inst)).skip(1).take(2);
        later.any(advances)
    }

    fn signed_byte(&mut self, ty: Type, bits: i64) -> Option<i64> {
        i8::try_from(sign_extend(bits as u128, ty.lane_bits())).ok().map(i64::from)
    }

    fn lane_indices(&mut self, ty: Type, lanes: Immediate) -> Address {
        constant_for_lanes(self, ty, lanes, |lane| lane % u64::from(ty.lane_count()))
    }

    fn lanes_of_first(&mut self, ty: Type, lanes: Immediate) -> Address {
        constant_for_lanes(self, ty, lanes, |lane| if lane < ty.lane_count().into() { u64::MAX } else { 0 })
    }

    fn has_dotprod(&mut self) -> bool {
        self.target.has_dotprod
    }

    fn has_i8mm(&mut self) -> bool {
        self.target.has_i8mm
    }

    fn uses_csdb(&mut self) -> bool {
        self.target.uses_csdb
    }

    fn signs_return_addresses(&mut self) -> bool {
        self.target.protection.key.is_some()
    }

    fn extension_code(&mut self, signed: bool, ty: Type) -> u8 {
        UXTB + 4 * u8::from(signed) + ty.bytes().ilog2() as u8
    }

    fn realised_at(
        &mut self,
        mask: Mask,
        ty: Type,
        is_single: bool,
        shuffle: &Shuffle,
    ) -> Option<Realisation> {
        shuffle.realising_at(mask, ty, is_single)
    }

    fn loaded_by(&mut self, load: Inst) -> Value {
        self.dfg().first_result(load)
    }

    fn on_nonzero(&mut self, is_nonzero: bool) -> Condition {
        self.flags().with_code(if is_nonzero { NOT_EQUAL } else { EQUAL })
    }

    fn with_word_index(&mut self, address: Address, signed: bool, index: Reg, shift: u8) -> Address {
        let extension = if signed { ArgumentExtension::Sext } else { ArgumentExtension::Uext };
        Address { index: Some(self.register(index)), extension, shift, ..address }
    }
}
