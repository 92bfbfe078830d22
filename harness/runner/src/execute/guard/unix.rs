//! Catches signals, on Linux and macOS.

use std::sync::OnceLock;
use std::{mem, ptr};

use anyhow::{Context, Result};
use libc::{c_int, c_void};
use memmap2::MmapMut;
use region::Protection;

use super::{Fault, Raised, switch};
use crate::execute::memory::{STACK_BYTES, STACK_GUARD_BYTES, protect};

/// macOS raises `SIGBUS` for a page that is mapped without access.
const SIGNALS: [(c_int, Fault); 5] = [
    (libc::SIGSEGV, Fault::Unmapped),
    (libc::SIGBUS, if cfg!(target_os = "macos") { Fault::Unmapped } else { Fault::Misaligned }),
    (libc::SIGILL, Fault::Illegal),
    (libc::SIGFPE, Fault::Arithmetic),
    (libc::SIGTRAP, Fault::Breakpoint),
];
const SIGNAL_STACK_BYTES: usize = 1 << 18;

static EARLIER_HANDLERS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

thread_local! {
    static HAS_SIGNAL_STACK: () = ensure_signal_stack();
}

pub struct Guard {
    stack: MmapMut,
}

impl Guard {
    pub fn new() -> Result<Self> {
        let mut stack = MmapMut::map_anon(STACK_GUARD_BYTES + STACK_BYTES).context("cannot map a stack")?;
        protect(&mut stack, 0..STACK_GUARD_BYTES, Protection::NONE)?;
        Ok(Self { stack })
    }

    /// # Safety
    ///
    /// As for [`switch::call`].
    pub unsafe fn call(&mut self, entry: u64, argument: u64) -> Option<Raised> {
        EARLIER_HANDLERS.get_or_init(|| SIGNALS.map(|(signal, _)| install_handler(signal)));
        HAS_SIGNAL_STACK.with(|()| ());
        // SAFETY: as the caller has promised.
        unsafe { switch::call(entry, argument, self.stack.as_mut_ptr_range().end as u64) }
    }
}

/// Installs `on_signal`, and returns the previous handler.
fn install_handler(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and `on_signal` has the type that `SA_SIGINFO` calls for.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = mem::zeroed();
        new.sa_sigaction = on_signal as *const () as usize;
        new.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &new, &mut old);
        old
    }
}

/// A stack overflow's handler needs an alternate signal stack. Rust gives threads one unless `main` is foreign.
fn ensure_signal_stack() {
    // SAFETY: zeros are a valid `stack_t`, and the new stack is never freed.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack);
        if stack.ss_flags & libc::SS_DISABLE != 0 {
            let ss_sp = vec![0u8; SIGNAL_STACK_BYTES].leak().as_mut_ptr().cast();
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES },
                ptr::null_mut(),
            );
        }
    }
}

extern "C" fn on_signal(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(index) = SIGNALS.iter().position(|&(other, _)| other == signal) else { return };
    // SAFETY: the kernel passes a `ucontext_t`, which nothing else uses meanwhile.
    let [pc, sp] = unsafe { pc_and_sp(context.cast()).map(|register| &mut *register) };
    if let Some(way_back) = switch::abandon((SIGNALS[index].1, *pc)) {
        (*pc, *sp) = (way_back.address, way_back.stack);
    } else if let Some(handlers) = EARLIER_HANDLERS.get() {
        // SAFETY: this is a `sigaction` that the kernel returned. It gets the signal when the instruction runs again.
        unsafe { libc::sigaction(signal, &handlers[index], ptr::null_mut()) };
    }
}

/// # Safety
///
/// `context` must be that of a signal.
unsafe fn pc_and_sp(context: *mut libc::ucontext_t) -> [*mut u64; 2] {
    // SAFETY: as the caller has promised.
    unsafe {
        let machine = &mut (*context).uc_mcontext;
        cfg_select! {
            all(target_os = "linux", target_arch = "x86_64") => {
                let registers = machine.gregs.as_mut_ptr();
                [libc::REG_RIP, libc::REG_RSP].map(|index| registers.add(index as usize).cast())
            }
            target_os = "linux" => [&raw mut machine.pc, &raw mut machine.sp],
            target_arch = "x86_64" => [&raw mut (**machine).__ss.__rip, &raw mut (**machine).__ss.__rsp],
            _ => [&raw mut (**machine).__ss.__pc, &raw mut (**machine).__ss.__sp],
        }
    }
}
