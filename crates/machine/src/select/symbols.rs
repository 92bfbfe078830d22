//! References to symbols.

use cranelift_codegen::ir::{ExternalName, FuncRef, Function, GlobalValue, GlobalValueData, KnownSymbol};
use cranelift_codegen::settings::TlsModel;
use eyot_ir::ErrorKind;
use target_lexicon::BinaryFormat;

use super::{Select, Selector};
use crate::backend::tls_model_of;
use crate::operand::{Symbol, SymbolUse};

#[derive(Clone, Copy)]
pub enum External {
    Function(FuncRef),
    Global(GlobalValue),
}

/// The symbol that a `symbol_value` or `tls_value` of a checked function names, and the offset from it.
pub fn name_and_offset(func: &Function, global: GlobalValue) -> (&ExternalName, i64) {
    match &func.global_values[global] {
        GlobalValueData::Symbol { name, offset, .. } => (name, offset.bits()),
        _ => unreachable!("a checked function takes the address of symbols only"),
    }
}

/// Whether a symbol's offset is small enough to be any relocation's addend. A symbol may be near the limit of a
/// relocation's range, and Mach-O's addends for AArch64 have only 24 bits.
pub fn is_addend(offset: i64) -> bool {
    (-1 << 20..1 << 20).contains(&offset)
}

/// How code addresses a symbol. With `Got` and `Tls` the code adds any offset afterwards, and otherwise only a large
/// one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Got,
    Near,
    Far,
    Tls,
    Call,
    TailCall,
}

impl<'a, T: Select> Selector<'a, T> {
    /// The symbol's name and offset, and whether it is colocated.
    fn describe(&self, external: External) -> Option<(&'a ExternalName, i64, bool)> {
        match external {
            External::Function(function) => {
                let data = &self.func.dfg.ext_funcs[function];
                Some((&data.name, 0, data.colocated))
            }
            External::Global(global) => match &self.func.global_values[global] {
                GlobalValueData::Symbol { name, offset, colocated, .. } => {
                    Some((name, offset.bits(), *colocated))
                }
                _ => None,
            },
        }
    }

    pub fn reach(&self, external: External) -> Reach {
        match self.describe(external) {
            _ if self.target.flags().is_pic() => Reach::Got,
            Some((.., true)) => Reach::Near,
            _ => T::FAR_REACH,
        }
    }

    /// The symbol's offset, split into the relocation's addend and the part that the code adds.
    fn offset_parts(&self, external: External, reach: Reach) -> (i64, i64) {
        let offset = self.describe(external).map_or(0, |(_, offset, _)| offset);
        if is_addend(offset) && !matches!(reach, Reach::Got | Reach::Tls) { (offset, 0) } else { (0, offset) }
    }

    pub fn offset_to_add(&self, external: External, reach: Reach) -> i64 {
        self.offset_parts(external, reach).1
    }

    pub fn symbol(&mut self, external: External, reach: Reach) -> Symbol {
        let name = self.describe(external).map(|(name, ..)| name.clone()).unwrap_or_else(|| {
            self.fail(ErrorKind::Invalid, "the global value is not a symbol");
            ExternalName::default()
        });
        if reach == Reach::Tls && self.target.flags().tls_model() == TlsModel::None {
            let model = tls_model_of(self.target.format());
            self.fail(ErrorKind::Settings, format!("`tls_value` needs `tls_model={model}`"));
        }
        let (offset, _) = self.offset_parts(external, reach);
        let kind = self.target.relocation(reach, matches!(external, External::Function(_)));
        self.pool.symbol(SymbolUse { name, kind, offset })
    }

    /// On Windows, the variable that holds this image's index in each thread's array of TLS blocks.
    pub fn tls_index(&mut self) -> Option<Symbol> {
        (self.target.format() == BinaryFormat::Coff).then(|| {
            let name = ExternalName::KnownSymbol(KnownSymbol::CoffTlsIndex);
            self.pool.symbol(SymbolUse { name, kind: self.target.relocation(Reach::Near, false), offset: 0 })
        })
    }

    /// The symbol for a direct call, or `None` if the call has to go through a register.
    pub(super) fn direct_callee(&mut self, function: FuncRef, is_tail: bool) -> Option<Symbol> {
        let reach = if is_tail { Reach::TailCall } else { Reach::Call };
        let is_direct =
            self.dfg().ext_funcs[function].colocated && (!is_tail || self.target.has_direct_tail_calls());
        is_direct.then(|| self.symbol(External::Function(function), reach))
    }
}
