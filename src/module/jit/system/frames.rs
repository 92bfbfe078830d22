//! Registers an `.eh_frame` section with the unwinder.

/// A section that the unwinder knows of until it is dropped.
pub struct Frames {
    /// First, so that it is dropped before the section.
    _registrations: Box<[unwinder::Registration]>,
    pub section: Box<[u8]>,
}

impl Frames {
    /// `functions` has the offset of each FDE.
    pub fn register(section: Box<[u8]>, functions: Vec<usize>) -> Self {
        // Given one FDE, libgcc registers the rest of the section too. LLVM's libunwind registers only that FDE.
        let count = if cfg!(target_env = "gnu") { 1 } else { usize::MAX };
        // SAFETY: the section is well formed, and stays as it is for as long as the registrations last.
        let register = |offset: usize| unsafe { unwinder::Registration::new(section[offset..].as_ptr()) };
        Self { _registrations: functions.into_iter().take(count).map(register).collect(), section }
    }
}

/// Before GCC 13, libgcc walks a list of its records for each frame that it unwinds and each section that it forgets.
/// That is many times faster if the records lie together, so they come from a pool.
#[cfg(all(unix, not(target_arch = "arm"), target_env = "gnu"))]
mod unwinder {
    use std::sync::{Mutex, PoisonError};

    /// Room for libgcc's `struct object`, which has at most seven words. It cannot grow, since programs allocate it.
    type Record = [usize; 8];

    static FREE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

    unsafe extern "C" {
        fn __register_frame_info(entry: usize, record: usize);
        fn __deregister_frame_info(entry: usize) -> usize;
    }

    pub struct Registration(usize);

    impl Registration {
        pub unsafe fn new(entry: *const u8) -> Self {
            let mut free = FREE.lock().unwrap_or_else(PoisonError::into_inner);
            if free.is_empty() {
                let records = vec![Record::default(); 256].leak();
                free.extend(records.iter_mut().rev().map(|record| record.as_mut_ptr().expose_provenance()));
            }
            let (entry, record) = (entry.expose_provenance(), free.pop().expect("it has just been filled"));
            // SAFETY: the caller keeps the entry alive, and nothing else has the record.
            unsafe { __register_frame_info(entry, record) };
            Self(entry)
        }
    }

    impl Drop for Registration {
        fn drop(&mut self) {
            // SAFETY: the entry is registered.
            let record = unsafe { __deregister_frame_info(self.0) };
            FREE.lock().unwrap_or_else(PoisonError::into_inner).extend((record != 0).then_some(record));
        }
    }
}

#[cfg(all(unix, not(target_arch = "arm"), not(target_env = "gnu")))]
mod unwinder {
    unsafe extern "C" {
        fn __register_frame(entry: usize);
        fn __deregister_frame(entry: usize);
    }

    pub struct Registration(usize);

    impl Registration {
        pub unsafe fn new(entry: *const u8) -> Self {
            // SAFETY: the caller keeps the entry alive.
            unsafe { __register_frame(entry.expose_provenance()) };
            Self(entry.addr())
        }
    }

    impl Drop for Registration {
        fn drop(&mut self) {
            // SAFETY: the entry is registered.
            unsafe { __deregister_frame(self.0) };
        }
    }
}

/// 32-bit ARM does not use DWARF unwind tables.
#[cfg(not(all(unix, not(target_arch = "arm"))))]
mod unwinder {
    pub struct Registration;

    impl Registration {
        pub unsafe fn new(_: *const u8) -> Self {
            Self
        }
    }
}
