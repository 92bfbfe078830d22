//! What differs between `wasm32` and `wasm64`.

use cranelift_codegen::ir::{Type, types};
use eyot_target::{Architecture, Triple};
use wasm_encoder::{ConstExpr, MemoryType, RefType, TableType, ValType};

/// The width of an address in memory, and of an index into the table.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Width {
    #[default]
    Bits32,
    Bits64,
}

impl Width {
    pub fn of(triple: &Triple) -> Self {
        if triple.architecture == Architecture::Wasm64 { Self::Bits64 } else { Self::Bits32 }
    }

    pub(crate) fn choose<T>(self, narrow: T, wide: T) -> T {
        if self == Self::Bits64 { wide } else { narrow }
    }

    pub(crate) fn pointer(self) -> Type {
        self.choose(types::I32, types::I64)
    }

    pub(crate) fn value_type(self) -> ValType {
        self.choose(ValType::I32, ValType::I64)
    }

    pub(crate) fn constant(self, address: u64) -> ConstExpr {
        self.choose(ConstExpr::i32_const(address as i32), ConstExpr::i64_const(address as i64))
    }

    pub(crate) fn memory(self, minimum: u64) -> MemoryType {
        let memory64 = self == Self::Bits64;
        MemoryType { minimum, maximum: None, memory64, shared: false, page_size_log2: None }
    }

    pub(crate) fn table(self, minimum: u64) -> TableType {
        let table64 = self == Self::Bits64;
        TableType { element_type: RefType::FUNCREF, table64, minimum, maximum: None, shared: false }
    }
}
