// Shared by guard_page.c and red_zone.c: the interface to the chains of shapes.rs, and each machine's ABI.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

struct context {
    _Alignas(8) long fills;
    _Alignas(8) long unfilled;
    _Alignas(8) long kept;
    _Alignas(8) long result;
    _Alignas(8) void *pointer;
};
typedef unsigned long function(struct context *, unsigned long);
struct chain {
    function *entry, *pointer;
    unsigned result;
};
#include "chains.h"

enum { PAGE = 4096 };

// CALLER_GAP is how far below its last stack probe a C caller may leave the stack pointer. CALLEE_BYTES is how much
// stack the C callee uses.
#define SAVED(context) ((ucontext_t *)(context))->uc_mcontext
#if defined __x86_64__
enum { RED_ZONE = 128, CALLER_GAP = 0, CALLEE_BYTES = 3968 };
#define SP(context) SAVED(context).gregs[REG_RSP]
#define PC(context) SAVED(context).gregs[REG_RIP]
#elif defined __aarch64__
enum { RED_ZONE = 0, CALLER_GAP = 1024, CALLEE_BYTES = 3040 };
#define SP(context) SAVED(context).sp
#define PC(context) SAVED(context).pc
#elif defined __arm__
enum { RED_ZONE = 0, CALLER_GAP = 1024, CALLEE_BYTES = 3040 };
#define SP(context) SAVED(context).arm_sp
#define PC(context) SAVED(context).arm_pc
#elif defined __powerpc__
enum { RED_ZONE = 288, CALLER_GAP = 0, CALLEE_BYTES = 3968 };
#define SP(context) SAVED(context).gp_regs[1]
#define PC(context) SAVED(context).gp_regs[32]
#elif defined __sparc__
// QEMU loses a register window that it cannot spill, so the caller's window must stay clear of the guard page.
enum { RED_ZONE = 0, CALLER_GAP = -512, CALLEE_BYTES = 256 };
#define SP(context) (((struct sigcontext *)(context))->sigc_regs.u_regs[14] + 2047)
#define PC(context) ((struct sigcontext *)(context))->sigc_regs.tpc
#elif defined __riscv
enum { RED_ZONE = 0, CALLER_GAP = 1024, CALLEE_BYTES = 3040 };
#define SP(context) SAVED(context).__gregs[REG_SP]
#define PC(context) SAVED(context).__gregs[REG_PC]
#elif defined __s390x__
enum { RED_ZONE = 0, CALLER_GAP = 1024, CALLEE_BYTES = 2880 };
#define SP(context) SAVED(context).gregs[15]
#endif

unsigned long callee(struct context *context, unsigned long number) {
    volatile char bytes[CALLEE_BYTES];
    bytes[0] = 0;
    return number + bytes[0];
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER}, 0);
}
