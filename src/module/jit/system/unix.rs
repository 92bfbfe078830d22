//! DWARF unwind tables and the dynamic linker's symbols.

use cranelift_codegen::gimli::write::{Address, EndianVec};
use cranelift_codegen::gimli::{DW_EH_PE_absptr, NativeEndian};
use eyot_link::Layout;
use eyot_link::eh_frame::{self, Addresses, Encodings};

use crate::{Error, ErrorKind, Result};

/// An `.eh_frame` section, and the offsets of the entries that the unwinder is told of.
pub struct UnwindTables {
    section: Box<[u8]>,
    entries: Box<[usize]>,
}

impl UnwindTables {
    /// What must lie after the code. DWARF's addresses reach anywhere, so nothing must.
    pub fn resident_part(_: &Layout) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// `code` is the address of the layout's code, and `address_of` gives that of any symbol that it uses.
    pub fn register(
        layout: &Layout,
        code: u64,
        _resident: u64,
        address_of: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<Self> {
        let byte_order = NativeEndian::default();
        let functions = layout.functions().map(|(function, offset)| {
            let (own, address) =
                (function.personality.as_ref(), |name| address_of(name).map(Address::Constant));
            let personality = own.and_then(|own| address(&own.routine));
            let table = own.and_then(|own| address(own.table.as_ref()?));
            (function, Addresses { function: Address::Constant(code + offset), personality, table })
        });
        let encodings = Encodings { address: DW_EH_PE_absptr, personality: DW_EH_PE_absptr };
        let written = eh_frame::write(EndianVec::new(byte_order), encodings, functions);
        let mut section =
            written.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?.into_vec();
        eh_frame::name_b_key(&mut section, byte_order);
        let functions = eh_frame::entries(&section, byte_order).filter(|entry| entry.is_function);
        // Given one FDE, libgcc registers the rest of the section too. LLVM's libunwind registers only that FDE.
        let count = if cfg!(target_env = "gnu") { 1 } else { usize::MAX };
        let entries = functions.take(count).map(|entry| entry.offset).collect();
        // A zero-length entry terminates the section.
        section.extend([0; 4]);
        let tables = Self { section: section.into(), entries };
        tables.tell_unwinder(true);
        Ok(tables)
    }

    pub fn eh_frame(&self) -> &[u8] {
        &self.section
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
