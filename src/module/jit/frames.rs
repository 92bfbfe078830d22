//! Registers JIT code with the system's unwinder, so that panics, exceptions and backtraces can unwind through it.

use cranelift_codegen::gimli::NativeEndian;
use cranelift_codegen::gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use eyot_link::Layout;

use crate::{Error, ErrorKind, Result};

/// An `.eh_frame` section, and the offsets of the entries that are registered with the unwinder.
pub(super) struct Frames {
    section: Vec<u8>,
    registered: Vec<usize>,
}

impl Frames {
    pub fn describe(layout: &Layout, code: u64) -> Result<Self> {
        let mut table = FrameTable::default();
        for (definition, _, offset) in layout.placed() {
            if let Some(unwind) = definition.unwind() {
                let (common, own) = unwind.entries(Address::Constant(code + offset), definition.size as u32);
                let common = table.add_cie(common);
                table.add_fde(common, own);
            }
        }
        let mut section = EhFrame(EndianVec::new(NativeEndian::default()));
        table
            .write_eh_frame(&mut section)
            .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
        // A zero-length entry terminates the section.
        Ok(Self { section: [section.0.slice(), &[0; 4]].concat(), registered: Vec::new() })
    }

    pub fn register(mut self) -> Self {
        let word = |offset: usize| {
            u32::from_ne_bytes(std::array::from_fn(|index| self.section[offset + index])) as usize
        };
        let entries = std::iter::successors(Some(0), |&offset| Some(offset + 4 + word(offset)));
        let functions = entries.take_while(|&offset| word(offset) > 0).filter(|&offset| word(offset + 4) > 0);
        // Given one FDE, libgcc registers the rest of the section too. LLVM's libunwind registers only that FDE.
        self.registered = functions.take(if cfg!(target_env = "gnu") { 1 } else { usize::MAX }).collect();
        self.tell_unwinder(true);
        self
    }

    #[cfg(all(unix, not(target_arch = "arm")))]
    #[expect(unsafe_code, reason = "describes mapped code to the unwinder")]
    fn tell_unwinder(&self, is_new: bool) {
        unsafe extern "C" {
            fn __register_frame(entry: *const u8);
            fn __deregister_frame(entry: *const u8);
        }
        for &offset in &self.registered {
            let entry = self.section[offset..].as_ptr();
            // SAFETY: the entry is well formed, and stays as it is from being registered until it is deregistered.
            unsafe { if is_new { __register_frame(entry) } else { __deregister_frame(entry) } }
        }
    }

    /// Windows and 32-bit ARM do not use DWARF unwind tables.
    #[cfg(not(all(unix, not(target_arch = "arm"))))]
    fn tell_unwinder(&self, _: bool) {}
}

impl Drop for Frames {
    fn drop(&mut self) {
        self.tell_unwinder(false);
    }
}
