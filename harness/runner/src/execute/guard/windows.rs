//! Catches exceptions on Windows.

use anyhow::{Result, ensure};
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
    RemoveVectoredExceptionHandler,
};

use super::{Fault, Raised, switch};
use crate::execute::memory::STACK_BYTES;

pub struct Guard {
    handler: usize,
}

impl Guard {
    pub fn new() -> Result<Self> {
        // SAFETY: the handler passes on every exception that is not from a guarded call.
        let handler = unsafe { AddVectoredExceptionHandler(1, Some(on_exception)) };
        ensure!(!handler.is_null(), "cannot install an exception handler");
        Ok(Self { handler: handler.expose_provenance() })
    }

    /// The call runs on a new thread, since Windows handles exceptions only on its own stacks, and an overflow uses up a
    /// stack's guard page.
    ///
    /// # Safety
    ///
    /// As for [`switch::call`].
    pub unsafe fn call(&mut self, entry: u64, argument: u64) -> Option<Raised> {
        // SAFETY: as the caller has promised.
        let call = move || unsafe { switch::call(entry, argument, 0) };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(call);
        thread.expect("a thread can start").join().expect("the call does not panic")
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // SAFETY: this guard added the handler.
        unsafe { RemoveVectoredExceptionHandler(std::ptr::with_exposed_provenance(self.handler)) };
    }
}

unsafe extern "system" fn on_exception(pointers: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: Windows passes a record and a context, which nothing else uses meanwhile.
    let (record, context) = unsafe { (&*(*pointers).ExceptionRecord, &mut *(*pointers).ContextRecord) };
    let fault = match record.ExceptionCode {
        EXCEPTION_ACCESS_VIOLATION | EXCEPTION_STACK_OVERFLOW => Fault::Unmapped,
        EXCEPTION_DATATYPE_MISALIGNMENT => Fault::Misaligned,
        EXCEPTION_ILLEGAL_INSTRUCTION => Fault::Illegal,
        EXCEPTION_INT_DIVIDE_BY_ZERO | EXCEPTION_INT_OVERFLOW => Fault::Arithmetic,
        EXCEPTION_BREAKPOINT => Fault::Breakpoint,
        _ => return EXCEPTION_CONTINUE_SEARCH,
    };
    #[cfg(target_arch = "x86_64")]
    let (pc, sp) = (&mut context.Rip, &mut context.Rsp);
    #[cfg(target_arch = "aarch64")]
    let (pc, sp) = (&mut context.Pc, &mut context.Sp);
    let Some(way_back) = switch::abandon((fault, *pc)) else { return EXCEPTION_CONTINUE_SEARCH };
    (*pc, *sp) = (way_back.address, way_back.stack);
    EXCEPTION_CONTINUE_EXECUTION
}
