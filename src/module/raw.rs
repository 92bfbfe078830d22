//! Definitions whose bytes and relocations come from the user: data, and functions that are compiled already.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, Function, Signature};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Init, ModuleReloc, ModuleRelocTarget, ModuleResult,
};
use eyot_machine::definition::{Data, Definition, Kind, Reference, Referent};
use eyot_machine::listing::symbol_of_external;

use super::contents::{Contents, invalid};
use crate::{Error, ErrorKind};

const MOST_DATA_BYTES: u64 = u32::MAX as u64;
const MOST_ALIGNMENT: u64 = 1 << 28;

impl Contents {
    pub fn define_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        let name = self.definable(FuncOrDataId::Func(id))?;
        let kind = Kind::function(self.signature_of(id)?);
        let alignment = alignment.max(self.target().isa().function_alignment().minimum.into());
        self.add_raw(
            FuncOrDataId::Func(id),
            Definition {
                is_kernel: self.kernels.contains(&id),
                ..Definition::new(name, kind, bytes.to_vec(), alignment)
            },
            relocations.iter().cloned(),
        )
    }

    pub fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        let name = self.definable(FuncOrDataId::Data(id))?;
        let (bytes, size) = match &description.init {
            Init::Uninitialized => {
                return Err(invalid(&name, "it has no contents: call `define` or `define_zeroinit`"));
            }
            Init::Zeros { size } => (Vec::new(), *size),
            Init::Bytes { contents } => (contents.to_vec(), contents.len()),
        };
        let data = Data {
            is_retained: description.used,
            section: description.custom_section.clone(),
            ..Data::default()
        };
        let pointer = self.target().pointer_type().bytes();
        let alignment = description.align.unwrap_or(pointer.into());
        let definition =
            Definition { size: size as u64, ..Definition::new(name, Kind::Data(data), bytes, alignment) };
        let relocations = description.all_relocs(if pointer == 8 { Reloc::Abs8 } else { Reloc::Abs4 });
        self.add_raw(FuncOrDataId::Data(id), definition, relocations)
    }

    fn signature_of(&self, id: FuncId) -> ModuleResult<Signature> {
        let fixed = self.target().fixed_signature(&self.declarations.get_function_decl(id).signature);
        Ok(fixed.map_err(|error| error.within(&format!("%{}", self.name_of(FuncOrDataId::Func(id)))))?)
    }

    fn add_raw(
        &mut self,
        id: FuncOrDataId,
        mut definition: Definition,
        relocations: impl Iterator<Item = ModuleReloc>,
    ) -> ModuleResult<()> {
        let Definition { name, size, alignment, .. } = &definition;
        if !alignment.is_power_of_two() || *alignment > MOST_ALIGNMENT {
            return Err(invalid(name, "its alignment must be a power of two, up to 256 MiB"));
        }
        if *size > MOST_DATA_BYTES {
            return Err(Error::new(ErrorKind::Limit, "it takes 4 GiB or more")
                .within(&format!("%{name}"))
                .into());
        }
        let reference = |relocation: ModuleReloc| {
            let ModuleReloc { offset, kind, mut addend, .. } = relocation;
            let bytes = self.target().relocation(kind.into()).map_or(4, |row| row.bytes());
            if u64::from(offset) + u64::from(bytes) > *size {
                return Err(invalid(
                    name,
                    &format!("a relocation at offset {offset} reaches past its {size} bytes"),
                ));
            }
            let mut signature = None;
            let referent = match relocation.name {
                ModuleRelocTarget::LibCall(libcall) => Referent::Function(self.name_of_libcall(libcall)),
                ModuleRelocTarget::KnownSymbol(known) => {
                    Referent::Data(symbol_of_external(&ExternalName::KnownSymbol(known), &Function::new()))
                }
                ModuleRelocTarget::FunctionOffset(function, offset) if FuncOrDataId::Func(function) == id => {
                    Referent::Offset(offset)
                }
                ModuleRelocTarget::FunctionOffset(function, offset) => {
                    addend += i64::from(offset);
                    self.describe(self.declared(&function.into())?).0
                }
                ref other => {
                    let target = self.declared(other)?;
                    if let FuncOrDataId::Func(function) = target {
                        signature = Some(Box::new(self.signature_of(function)?));
                    }
                    self.describe(target).0
                }
            };
            if let (Referent::ThreadLocal(other), FuncOrDataId::Data(_)) = (&referent, id) {
                return Err(invalid(
                    name,
                    &format!("%{other} is thread-local, and has no one address for data to hold"),
                ));
            }
            Ok(Reference { offset, kind: kind.into(), referent, addend, signature })
        };
        definition.references = relocations.map(reference).collect::<ModuleResult<_>>()?;
        if !definition.references.is_empty() {
            definition.bytes = definition.contents();
        }
        self.add(id, definition);
        Ok(())
    }
}
