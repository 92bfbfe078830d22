//! What Cranelift's own backends compile correctly, as legality rules.

use cranelift_codegen::ir::Endianness;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::OptLevel;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::stock::{Barrier, StockPolicy};
use eyot_ir::terms::*;
use eyot_ir::{Error, ErrorKind, Result};
use target_lexicon::Architecture;

use self::rules::{Backend, Bank, Context, Flag};

eyot_ir::include_rules!(mod rules = "stock.rs");

/// The settings that the rules read, by Cranelift's names.
const FLAGS: [(Flag, &str); 12] = [
    (Flag::NanCanonicalization, "enable_nan_canonicalization"),
    (Flag::LlvmAbiExtensions, "enable_llvm_abi_extensions"),
    (Flag::ImplicitSret, "enable_multi_ret_implicit_sret"),
    (Flag::Ssse3, "has_ssse3"),
    (Flag::Sse41, "has_sse41"),
    (Flag::Avx, "has_avx"),
    (Flag::Fma, "has_fma"),
    (Flag::Lse, "has_lse"),
    (Flag::V, "has_v"),
    (Flag::Zfh, "has_zfh"),
    (Flag::Zfhmin, "has_zfhmin"),
    (Flag::Zvfh, "has_zvfh"),
];

/// The rules for one of Cranelift's backends, with its settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    backend: Backend,
    machine: Machine,
    /// One bit for each [`Flag`].
    flags: u32,
    optimizes: bool,
}

impl Rules {
    /// The rules for what `isa` compiles.
    pub fn new(isa: &dyn TargetIsa) -> Result<Self> {
        use Architecture::*;
        let backend = match isa.triple().architecture {
            X86_64 => Backend::X64,
            Aarch64(_) => Backend::Aarch64,
            Riscv64(_) => Backend::Riscv64,
            S390x => Backend::S390x,
            Pulley32 | Pulley32be | Pulley64 | Pulley64be => Backend::Pulley,
            other => {
                let message = format!("the stock engine has no backend for {other}");
                return Err(Error::new(ErrorKind::Settings, message));
            }
        };
        let threads = if backend == Backend::Pulley { Threads::Single } else { Threads::Shared };
        let machine = Machine { pointer: isa.pointer_type(), byte_order: isa.endianness(), threads };
        let enabled = isa.flags().iter().chain(isa.isa_flags()).filter(|value| value.as_bool() == Some(true));
        let known = enabled.filter_map(|value| FLAGS.iter().find(|(_, name)| *name == value.name));
        let flags = known.fold(0, |flags, &(flag, _)| flags | 1 << flag as u32);
        Ok(Self { backend, machine, flags, optimizes: isa.flags().opt_level() != OptLevel::None })
    }

    fn facts(&self) -> Machine {
        self.machine
    }
}

impl Context for Rules {
    eyot_ir::type_terms!();

    fn opcode_on(&mut self, _: &Opcode) -> Backend {
        self.backend
    }

    fn opcode_is_interpreted(&mut self, _: &Opcode) -> bool {
        self.backend == Backend::Pulley
    }

    fn type_on(&mut self, _: Type) -> Backend {
        self.backend
    }

    fn is_big_endian(&mut self) -> bool {
        self.machine.byte_order == Endianness::Big
    }

    fn is_set(&mut self, flag: &Flag) -> bool {
        self.flags >> *flag as u32 & 1 == 1
    }
}

eyot_ir::policy_from_rules!(Rules, rules);

impl StockPolicy for Rules {
    fn barrier(&self, opcode: Opcode, ty: Type, from: Type) -> Option<Barrier> {
        let rules = &mut { *self };
        let for_optimizer = self.optimizes.then(|| rules::constructor_barrier(rules, &opcode, ty, from));
        for_optimizer.flatten().or_else(|| rules::constructor_lowering_barrier(rules, &opcode, ty, from))
    }

    fn convention(&self, declared: CallConv) -> CallConv {
        rules::constructor_convention(&mut { *self }, &self.backend, &declared)
    }

    fn passes(&self, convention: CallConv, ty: Type, lanes: u32) -> bool {
        rules::constructor_passes(&mut { *self }, &convention, ty, lanes)
    }

    fn returns(&self, convention: CallConv, mut types: &mut dyn Iterator<Item = Type>) -> bool {
        let rules = &mut { *self };
        let mut used = [0; Bank::Memory as usize + 1];
        (&mut types).all(|ty| {
            let bank = rules::constructor_bank(rules, ty);
            let used = &mut used[bank as usize];
            *used += if bank == Bank::Int { ty.bits().div_ceil(64) } else { 1 };
            *used <= rules::constructor_result_registers(rules, &self.backend, &convention, &bank)
                || rules::constructor_overflows_to_memory(rules, ty)
        })
    }
}
