//! Links a JIT module's pending definitions into memory.

use cranelift_module::{FuncOrDataId, ModuleError, ModuleResult};
use eyot_link::{Layout, Part};
use eyot_machine::definition::Referent;
use target_lexicon::{Endianness, HOST};

use super::JitModule;
use super::batch::Batch;
use super::system::UnwindTables;
use crate::{Error, ErrorKind, Result};

impl JitModule {
    /// Links what has been defined since the last call, and makes it ready to use. After an error, such as an import
    /// that cannot be found or `ModuleError::Allocation`, those definitions stay pending.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.contents.settle(&|name| self.imports.supplied(name).is_some())?;
        self.find_imports()?;
        let definitions = std::mem::take(&mut self.contents.pending);
        let layout = Layout::new(self.linking, definitions, HOST.endianness() == Ok(Endianness::Big));
        let (bases, parts) = match self.load(&layout) {
            Ok(loaded) => loaded,
            Err(error) => {
                self.contents.pending = layout.into_definitions();
                return Err(error);
            }
        };
        for ((definition, part, offset), id) in
            layout.placed().zip(std::mem::take(&mut self.contents.pending_ids))
        {
            let (address, size) = ((bases[part as usize] + offset) as usize, definition.size as usize);
            match id {
                FuncOrDataId::Data(id) if definition.data().is_some_and(|data| data.is_thread_local) => {
                    let image = &parts[part as usize][offset as usize..][..size];
                    self.thread_locals.define(id, image, definition.alignment as usize);
                    continue;
                }
                FuncOrDataId::Data(_) => {}
                FuncOrDataId::Func(id) => _ = self.functions.insert(address, id),
            }
            self.finalized.insert(id, (address, size));
            self.thread_locals.forget_needs_of(&definition.name);
        }
        Ok(())
    }

    /// Puts the layout into memory, and returns the addresses and the contents of its parts.
    fn load(&mut self, layout: &Layout) -> ModuleResult<([u64; 4], [Vec<u8>; 4])> {
        let (resident, mut extents) = (UnwindTables::resident_part(layout)?, layout.extents());
        let resident_start = extents[Part::Code as usize].bytes.next_multiple_of(4);
        extents[Part::Code as usize].bytes = resident_start + resident.len() as u64;
        let outside = |name: &str| {
            let finalized = self.contents.named(name).and_then(|id| self.finalized.get(&id));
            finalized
                .map(|place| place.0)
                .or_else(|| self.imports.symbols.get(name).copied())
                .map(|address| address as u64)
        };
        let (target, host) = (self.contents.target(), &self.contents.target().description.host);
        let uses_bti = target.features_for_linking().any(|name| name == "use_bti");
        let (bases, parts) = self.memory.load(extents, uses_bti, |bases| {
            let mut parts = layout.link(bases, &outside).map_err(Error)?;
            parts[Part::Code as usize].resize(resident_start as usize, 0);
            parts[Part::Code as usize].extend(resident);
            Ok(parts)
        })?;
        let code = bases[Part::Code as usize];
        if resident_start > 0 && !host.is_interpreted {
            (host.flush_caches)(code as usize..(code + resident_start) as usize)
                .map_err(|err| ModuleError::Allocation { err })?;
            let address_of = |name: &str| layout.address_of(name, bases).or_else(|| outside(name));
            self.batches.push(Batch::register(
                self.linking,
                layout,
                code,
                code + resident_start,
                &address_of,
            )?);
        }
        Ok((bases, parts))
    }

    /// Looks up each name that the pending definitions use and the module does not define.
    fn find_imports(&mut self) -> Result<()> {
        for definition in &self.contents.pending {
            let within = |error: Error| error.within(&format!("%{}", definition.name));
            let refuse = |problem| Err(within(Error::new(ErrorKind::Unsupported, problem)));
            for &id in self.thread_locals.needs_of(&definition.name) {
                let name = self.contents.name_of(FuncOrDataId::Data(id));
                if self.contents.lacks(&name).is_some() {
                    return refuse(format!("the thread-local %{name} must be defined in this module"));
                }
            }
            for reference in &definition.references {
                if let Referent::ThreadLocal(name) = &reference.referent {
                    return refuse(format!(
                        "only `tls_value` of declared data can reach the thread-local %{name}"
                    ));
                }
            }
            for name in definition.names_used() {
                let is_known = self.imports.symbols.contains_key(name) || self.contents.defines(name);
                if !is_known && !self.linking.is_got_base(name) {
                    let address = self.imports.find(name, &self.contents).map_err(within)?;
                    self.imports.symbols.insert(name.to_owned(), address);
                }
            }
        }
        Ok(())
    }
}
