//! GDB's JIT interface: a list of ELF files in memory, and a function on which the debugger sets a breakpoint.

#![expect(unsafe_code, reason = "describes mapped code to a debugger")]

use std::ptr::{NonNull, null_mut};
use std::sync::{Mutex, PoisonError};

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    image: *const u8,
    image_bytes: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

// The debugger knows one pair of symbols in a program. LLVM and Wasmtime define them too, so these must be weak, which
// stable Rust can say only in assembly.
macro_rules! define_symbols {
    ($($architecture:literal $(in $mode:literal)? => $body:literal,)*) => {$(
        #[cfg(target_arch = $architecture)]
        std::arch::global_asm!(
            ".pushsection .text.__jit_debug_register_code, \"ax\", %progbits",
            ".weak __jit_debug_register_code",
            ".type __jit_debug_register_code, %function",
            $($mode,)?
            ".balign 4",
            "__jit_debug_register_code:",
            $body,
            ".size __jit_debug_register_code, . - __jit_debug_register_code",
            ".popsection",
            ".pushsection .data.__jit_debug_descriptor, \"aw\", %progbits",
            ".weak __jit_debug_descriptor",
            ".type __jit_debug_descriptor, %object",
            ".balign 8",
            "__jit_debug_descriptor:",
            ".long 1, 0, 0, 0, 0, 0",
            ".size __jit_debug_descriptor, 24",
            ".popsection",
        );
    )*};
}

define_symbols! {
    "x86_64" => "ret",
    // `hint 34` is BTI's landing pad.
    "aarch64" => "hint 34; ret",
    // In Thumb mode, the assembler would not mark the symbol as Thumb.
    "arm" in ".arm" => "bx lr",
    "powerpc64" => "blr",
    "riscv64" => "ret",
    "s390x" => "br %r14",
}

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
}

static LOCK: Mutex<()> = Mutex::new(());

/// An ELF file that debuggers know of until it is dropped.
pub(super) struct Registration {
    entry: NonNull<Entry>,
    _image: Vec<u8>,
}

// SAFETY: the entry is read and written only under the lock.
unsafe impl Send for Registration {}

impl Registration {
    pub fn new(mut image: Vec<u8>) -> Self {
        image.shrink_to_fit();
        let entry = Entry {
            next: null_mut(),
            previous: null_mut(),
            image: image.as_ptr(),
            image_bytes: image.len() as u64,
        };
        let entry = Box::into_raw(Box::new(entry));
        let (_guard, list) =
            (LOCK.lock().unwrap_or_else(PoisonError::into_inner), &raw mut __jit_debug_descriptor);
        // SAFETY: the lock is held, and every entry of the list is alive.
        unsafe {
            (*entry).next = (*list).first;
            if let Some(next) = (*entry).next.as_mut() {
                next.previous = entry;
            }
            (*list).first = entry;
            announce(REGISTER, entry);
            Self { entry: NonNull::new_unchecked(entry), _image: image }
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let (_guard, list) =
            (LOCK.lock().unwrap_or_else(PoisonError::into_inner), &raw mut __jit_debug_descriptor);
        // SAFETY: the lock is held, and every entry of the list is alive. This one came from a box.
        unsafe {
            let Entry { next, previous, .. } = *self.entry.as_ptr();
            *previous.as_mut().map_or(&raw mut (*list).first, |previous| &raw mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            announce(UNREGISTER, self.entry.as_ptr());
            drop(Box::from_raw(self.entry.as_ptr()));
        }
    }
}

/// # Safety
///
/// The caller must hold the lock.
unsafe fn announce(action: u32, entry: *mut Entry) {
    let list = &raw mut __jit_debug_descriptor;
    // SAFETY: the lock is held, and the function only returns.
    unsafe {
        ((*list).action, (*list).relevant) = (action, entry);
        __jit_debug_register_code();
        ((*list).action, (*list).relevant) = (0, null_mut());
    }
}
