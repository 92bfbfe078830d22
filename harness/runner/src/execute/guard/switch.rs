//! The call that a fault handler can abandon.

use std::arch::asm;
use std::cell::Cell;

use super::Raised;

/// The stack pointer and the address at which a call resumes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct WayBack {
    pub stack: u64,
    pub address: u64,
}

const NO_CALL: WayBack = WayBack { stack: 0, address: 0 };

thread_local! {
    static WAY_BACK: Cell<WayBack> = const { Cell::new(NO_CALL) };
    static RAISED: Cell<Option<Raised>> = const { Cell::new(None) };
}

/// Records a fault, and returns where to resume. It is `None` if this thread is in no call, so the fault is the
/// harness's own.
pub fn abandon(raised: Raised) -> Option<WayBack> {
    Some(WAY_BACK.get()).filter(|way_back| way_back.address != 0).inspect(|_| RAISED.set(Some(raised)))
}

/// Calls `entry(argument)` on the stack that ends at `top`, or on this one if that is zero.
///
/// # Safety
///
/// `entry` must be a `system_v` or C function that takes `argument`. A fault abandons its frames, so they must own
/// nothing.
pub unsafe fn call(entry: u64, argument: u64, top: u64) -> Option<Raised> {
    let way_back = WAY_BACK.with(Cell::as_ptr);
    // SAFETY: each register is restored or marked clobbered, whether the code returns or a handler resumes here. The
    // argument and the shadow space suit both conventions.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "lea rax, [rip + 2f]",
            "mov [rdx], rsp",
            "mov [rdx + 8], rax",
            "mov rax, rsp",
            "test r8, r8",
            "cmovnz rsp, r8",
            "sub rsp, 48",
            "mov [rsp + 32], rax",
            "call rsi",
            "mov rsp, [rsp + 32]",
            "2:",
            "pop rbp",
            "pop rbx",
            in("rdi") argument,
            in("rcx") argument,
            in("rsi") entry,
            in("rdx") way_back,
            in("r8") top,
            out("r12") _,
            out("r13") _,
            out("r14") _,
            out("r15") _,
            clobber_abi("sysv64"),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!(
            "stp x19, x29, [sp, #-16]!",
            "mov x4, sp",
            "adr x5, 2f",
            "stp x4, x5, [x2]",
            "cmp x3, #0",
            "csel x3, x3, x4, ne",
            "mov sp, x3",
            "str x4, [sp, #-16]!",
            "blr x1",
            "ldr x4, [sp]",
            "mov sp, x4",
            "2:",
            "ldp x19, x29, [sp], #16",
            in("x0") argument,
            in("x1") entry,
            in("x2") way_back,
            in("x3") top,
            out("x20") _,
            out("x21") _,
            out("x22") _,
            out("x23") _,
            out("x24") _,
            out("x25") _,
            out("x26") _,
            out("x27") _,
            out("x28") _,
            clobber_abi("C"),
        );
    }
    WAY_BACK.set(NO_CALL);
    RAISED.take()
}
