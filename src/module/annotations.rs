//! What a front end adds to a function after defining it: a line table and a personality.

use cranelift_codegen::ir::SourceLoc;
use cranelift_module::{DataId, FuncId, Linkage, ModuleResult};
use eyot_machine::definition::{Definition, Personality, Referent, SourceLine};

use super::contents::{Contents, invalid};
use crate::{Error, ErrorKind};

impl Contents {
    pub fn set_source_lines(
        &mut self,
        id: FuncId,
        position: impl FnMut(SourceLoc) -> Option<SourceLine>,
    ) -> ModuleResult<()> {
        let name = format!("%{}", self.pending_function(id)?.name);
        let Some(code) = &self.compiled[id] else { return Ok(()) };
        let lines = code.lines(position).map_err(|error| error.within(&name))?;
        self.pending_function(id)?.lines = lines;
        Ok(())
    }

    pub fn set_personality(
        &mut self,
        id: FuncId,
        routine: FuncId,
        table: Option<DataId>,
    ) -> ModuleResult<()> {
        let routine = self.name_of(self.declared(&routine.into())?);
        let table =
            table.map(|table| self.declared(&table.into())).transpose()?.map(|table| self.describe(table));
        let function = self.pending_function(id)?;
        let table = match table {
            None => None,
            Some((Referent::Data(table), Linkage::Local | Linkage::Hidden | Linkage::Export)) => Some(table),
            Some(_) => {
                let problem = "a language-specific table cannot be imported, preemptible or thread-local";
                return Err(invalid(&function.name, problem));
            }
        };
        if function.unwind().is_none() {
            let error = Error::new(ErrorKind::Unsupported, "it has no unwind entry to hold a personality");
            return Err(error.within(&format!("%{}", function.name)).into());
        }
        function.personality = Some(Personality { routine, table });
        Ok(())
    }

    fn pending_function(&mut self, id: FuncId) -> ModuleResult<&mut Definition> {
        let id = self.declared(&id.into())?;
        match self.pending_index(id) {
            Some(index) => Ok(&mut self.pending[index]),
            None => Err(invalid(&self.name_of(id), "it has not been defined, or has been finalized already")),
        }
    }
}
