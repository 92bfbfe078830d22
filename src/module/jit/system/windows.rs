//! Function tables and the exports of DLLs on Windows.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use eyot_link::Layout;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::Diagnostics::Debug::{RtlAddFunctionTable, RtlDeleteFunctionTable};
use windows_sys::Win32::System::LibraryLoader::{
    GetModuleHandleW, GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::{PCWSTR, w};

use crate::{Error, ErrorKind, Result};

/// A function table, whose addresses count from the start of the code.
pub struct UnwindTables(Vec<u32>);

impl UnwindTables {
    /// What must lie after the code: the unwind data, which the table reaches with 32 bits.
    pub fn resident_part(layout: &Layout) -> Result<Vec<u8>> {
        if let Some((function, _)) = layout.functions().find(|(function, _)| function.personality.is_some()) {
            let error =
                Error::new(ErrorKind::Unsupported, "on Windows, only objects have personality routines");
            return Err(error.within(&format!("%{}", function.name)));
        }
        Ok(layout.function_table().data)
    }

    /// Windows has no DWARF unwind tables.
    pub fn eh_frame(&self) -> &[u8] {
        &[]
    }

    /// `code` is the address of the layout's code, and `resident` that of the [`resident_part`](Self::resident_part).
    pub fn register(
        layout: &Layout,
        code: u64,
        resident: u64,
        _: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<Self> {
        let table = layout.function_table();
        let relative =
            table.words.iter().map(|word| word.offset + if word.is_in_code { 0 } else { resident - code });
        let words: Vec<u32> = relative.map(|offset| offset as u32).collect();
        // SAFETY: the table is well formed and sorted, and stays as it is until it is deleted.
        let add = || unsafe { RtlAddFunctionTable(words.as_ptr().cast(), table.entries, code as _) };
        if table.entries > 0 && !add() {
            return Err(Error::new(ErrorKind::Limit, "Windows has no room for another function table"));
        }
        Ok(Self(words))
    }
}

impl Drop for UnwindTables {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: this table was added.
            unsafe { RtlDeleteFunctionTable(self.0.as_ptr().cast()) };
        }
    }
}

/// The two C runtimes that come with Windows, the program's own first. Each has functions that the other lacks.
const C_RUNTIMES: [PCWSTR; 2] = match cfg!(all(target_env = "gnu", not(target_abi = "llvm"))) {
    true => [w!("msvcrt.dll"), w!("ucrtbase.dll")],
    false => [w!("ucrtbase.dll"), w!("msvcrt.dll")],
};

/// The address of an export of the program, a C runtime or another loaded DLL, in that order. The runtimes come early
/// because `ntdll` exports lesser versions of some of their functions.
pub fn process_symbol(name: &CStr) -> Option<*const u8> {
    // SAFETY: a null name stands for the program.
    let program = unsafe { GetModuleHandleW(null()) };
    // SAFETY: the name is NUL-terminated, and the system's own runtime is safe to load. It is never unloaded.
    let load = |runtime| unsafe { LoadLibraryExW(runtime, null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32) };
    let others = std::iter::once_with(loaded_modules).flatten();
    let modules = [program].into_iter().chain(C_RUNTIMES.into_iter().map(load)).chain(others);
    // SAFETY: the name is NUL-terminated, and the call checks the handle.
    let export = |module| unsafe { GetProcAddress(module, name.as_ptr().cast()) };
    modules.filter(|module| !module.is_null()).find_map(export).map(|function| function as *const u8)
}

fn loaded_modules() -> Vec<HMODULE> {
    let mut modules = Vec::new();
    loop {
        let (room, mut needed) = (size_of_val(&modules[..]) as u32, 0);
        // SAFETY: the list has `room` bytes.
        unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &mut needed) };
        modules.resize(needed as usize / size_of::<HMODULE>(), null_mut());
        if needed <= room {
            return modules;
        }
    }
}
