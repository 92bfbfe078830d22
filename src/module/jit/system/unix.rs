//! DWARF unwind tables and the dynamic linker's symbols.

use cranelift_codegen::gimli::write::{Address, EndianVec};
use cranelift_codegen::gimli::{DW_EH_PE_absptr, NativeEndian};
use eyot_link::Layout;
use eyot_link::eh_frame::{self, Addresses, Encodings};

use super::frames::Frames;
use crate::{Error, ErrorKind, Result};

pub struct UnwindTables(Frames);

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
        let functions = functions.map(|entry| entry.offset).collect();
        // A zero-length entry terminates the section.
        section.extend([0; 4]);
        Ok(Self(Frames::register(section.into(), functions)))
    }

    pub fn eh_frame(&self) -> &[u8] {
        &self.0.section
    }
}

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
