//! Calls code in this process, and recovers from the signals that it raises.

#![expect(unsafe_code, reason = "calls compiled code")]

/// Whether signal recovery is implemented for this host. Without it, the host's machine code does not run in process.
pub(super) const CATCHES_SIGNALS: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// A signal's number, and the address of the instruction that raised it.
pub(super) type Signal = (i32, u64);

/// Calls `entry(argument)`.
///
/// # Safety
///
/// `entry` must be a C function that takes `argument`.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub(super) unsafe fn call(entry: u64, argument: u64, _stack: &mut [u8]) -> Option<Signal> {
    // SAFETY: the caller vouches for the function's type.
    unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(entry as usize)(argument as usize) };
    None
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(super) use linux_x86_64::call;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod linux_x86_64 {
    use std::cell::Cell;
    use std::sync::OnceLock;
    use std::{mem, ptr};

    use libc::{c_int, c_void};

    use super::Signal;

    const SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
    const SIGNAL_STACK_BYTES: usize = 1 << 16;

    static EARLIER_HANDLERS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

    thread_local! {
        /// During a call, points to the top two words of its stack: the caller's stack pointer and the resume address.
        static WAY_BACK: Cell<*const [i64; 2]> = const { Cell::new(ptr::null()) };
        static RAISED: Cell<Option<Signal>> = const { Cell::new(None) };
        static HAS_SIGNAL_STACK: () = ensure_signal_stack();
    }

    /// Calls `entry(argument)` on `stack`, whose end is aligned.
    ///
    /// # Safety
    ///
    /// `entry` must be a C function that takes `argument`. A signal abandons its frames, so they must own nothing.
    pub unsafe fn call(entry: u64, argument: u64, stack: &mut [u8]) -> Option<Signal> {
        EARLIER_HANDLERS.get_or_init(|| SIGNALS.map(install_handler));
        HAS_SIGNAL_STACK.with(|()| ());
        let way_back = stack.as_mut_ptr_range().end.cast::<[i64; 2]>().wrapping_sub(1);
        WAY_BACK.set(way_back);
        // SAFETY: each register is restored or marked clobbered, whether the code returns or the handler resumes here.
        unsafe {
            std::arch::asm!(
                "push rbx",
                "push rbp",
                "mov [rdx], rsp",
                "lea rax, [rip + 2f]",
                "mov [rdx + 8], rax",
                "mov rsp, rdx",
                "call rsi",
                "2:",
                "mov rsp, [rsp]",
                "pop rbp",
                "pop rbx",
                in("rdi") argument,
                in("rsi") entry,
                in("rdx") way_back,
                out("r12") _,
                out("r13") _,
                out("r14") _,
                out("r15") _,
                clobber_abi("sysv64"),
            );
        }
        WAY_BACK.set(ptr::null());
        RAISED.take()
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
        let way_back = WAY_BACK.get();
        if way_back.is_null() {
            // The fault is in the harness itself. Restore the previous handler, which gets the signal when the
            // instruction runs again.
            let earlier = EARLIER_HANDLERS.get().zip(SIGNALS.iter().position(|&other| other == signal));
            if let Some((handlers, index)) = earlier {
                // SAFETY: this is a `sigaction` that the kernel returned.
                unsafe { libc::sigaction(signal, &handlers[index], ptr::null_mut()) };
            }
            return;
        }
        // SAFETY: the kernel passes a `ucontext_t`, and `call` wrote both words before it entered the code.
        let (registers, [_, resume]) =
            unsafe { (&mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs, *way_back) };
        RAISED.set(Some((signal, registers[libc::REG_RIP as usize].cast_unsigned())));
        registers[libc::REG_RSP as usize] = way_back as i64;
        registers[libc::REG_RIP as usize] = resume;
    }
}
