//! DWARF unwind tables and the dynamic linker's symbols.

use cranelift_codegen::gimli::write::{Address, EndianVec};
use cranelift_codegen::gimli::{DW_EH_PE_absptr, NativeEndian};
use eyot_link::{Layout, eh_frame};

use crate::{Error, ErrorKind, Result};

/// An `.eh_frame` section, and the offsets of the entries that the unwinder is told of.
pub struct UnwindTables {
    section: Vec<u8>,
    entries: Vec<usize>,
}

impl UnwindTables {
    /// What must lie in the arena, near the code. DWARF's addresses reach anywhere, so nothing must.
    pub fn resident_part(_: &Layout) -> Vec<u8> {
        Vec::new()
    }

    /// `code` is the address of the layout's code.
    pub fn register(layout: &Layout, code: u64, _resident: u64) -> Result<Self> {
        let byte_order = NativeEndian::default();
        let functions =
            layout.placed().map(|(definition, _, offset)| (definition, Address::Constant(code + offset)));
        let written = eh_frame::write(EndianVec::new(byte_order), DW_EH_PE_absptr, functions);
        let mut section =
            written.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?.into_vec();
        eh_frame::name_b_key(&mut section, byte_order);
        let functions = eh_frame::entries(&section, byte_order).filter(|entry| entry.is_function);
        // Given one FDE, libgcc registers the rest of the section too. LLVM's libunwind registers only that FDE.
        let count = if cfg!(target_env = "gnu") { 1 } else { usize::MAX };
        let entries = functions.take(count).map(|entry| entry.offset).collect();
        // A zero-length entry terminates the section.
        section.extend([0; 4]);
        let tables = Self { section, entries };
        tables.tell_unwinder(true);
        Ok(tables)
    }

    fn tell_unwinder(&self, is_new: bool) {
        for &offset in &self.entries {
            tell_unwinder(&self.section[offset..], is_new);
        }
    }
}

impl Drop for UnwindTables {
    fn drop(&mut self) {
        self.tell_unwinder(false);
    }
}

#[cfg(all(unix, not(target_arch = "arm")))]
fn tell_unwinder(entry: &[u8], is_new: bool) {
    unsafe extern "C" {
        fn __register_frame(entry: *const u8);
        fn __deregister_frame(entry: *const u8);
    }
    // SAFETY: the entry is well formed, and stays as it is from being registered until it is deregistered.
    unsafe { if is_new { __register_frame(entry.as_ptr()) } else { __deregister_frame(entry.as_ptr()) } }
}

/// 32-bit ARM does not use DWARF unwind tables.
#[cfg(not(all(unix, not(target_arch = "arm"))))]
fn tell_unwinder(_: &[u8], _: bool) {}

/// The address of a symbol in the program or a library that it has loaded.
#[cfg(unix)]
pub fn process_symbol(name: &std::ffi::CStr) -> Option<*const u8> {
    // SAFETY: the name is NUL-terminated, and `RTLD_DEFAULT` is a valid handle for the whole process.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address.cast_const().cast())
}

#[cfg(not(unix))]
pub fn process_symbol(_: &std::ffi::CStr) -> Option<*const u8> {
    None
}
