// Calls each chain at every distance from the end of the stack. The first fault must be in the guard page.
#include "machine.h"
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>

enum { STACK = 1 << 20 };
static char *end;
static sigjmp_buf back;
static const char *problem;
static int is_past;

static void fault(int signal, siginfo_t *info, void *context) {
    char *address = info->si_addr, *sp = (char *)SP(context);
    // A signal handler would run on this stack, beyond the guard page.
    is_past |= sp < end - PAGE;
    if (address >= end) problem = "crashed";
    if (address < end - PAGE) problem = "stepped over the guard page";
#if defined __powerpc__
    // Before 5.9, Linux grows the stack for an access below the red zone only if it is an `stdu` or `stdux` on R1.
    unsigned instruction = *(unsigned *)PC(context);
    int moves_sp = (instruction & 0xfc1f0003) == 0xf8010001 || (instruction & 0xfc1f07fe) == 0x7c01016a;
    if (address < sp - RED_ZONE && !moves_sp) problem = "reached below the red zone";
#endif
    siglongjmp(back, 1);
}

// Calls `entry` with the stack pointer at most a few hundred bytes below `lowest`.
__attribute__((noinline)) static unsigned call_near(char *lowest, function *entry, struct context *context) {
    char *volatile taken = alloca((char *)&taken - lowest);
    return entry(context, ARGUMENT) + !taken;
}

static void try(int number) {
    const struct chain *chain = &chains[number];
    struct context context = {.kept = KEPT, .pointer = chain->pointer};
    // Beyond three pages the distance grows in larger steps, which still cover each 16-byte offset in a page.
    volatile long room = -CALLER_GAP, faults = 0;
    problem = 0, is_past = 0;
    if (sigsetjmp(back, 0)) faults++, room += room < 3 * PAGE ? 16 : 16 * 7;
    if (problem) return (void)printf("%d %s\n", number, problem);
    call_near(end + room, chain->entry, &context);
    context.fills = 1;
    if (call_near(end + STACK / 2, chain->entry, &context) != chain->result) printf("%d lost a value\n", number);
    if (is_past) printf("%d moved the stack pointer past the guard page\n", number);
    if (faults) puts("faulted");
}

static void *try_all(void *unused) {
    handle(SIGSEGV, fault);
    for (int number = 0; number < CHAINS; number++) try(number);
    return 0;
}

int main(void) {
    end = (char *)mmap(0, 2 * STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + STACK;
    pthread_t thread;
    pthread_attr_t attributes;
    if (mprotect(end, STACK, PROT_READ | PROT_WRITE) || pthread_attr_init(&attributes) ||
        pthread_attr_setstack(&attributes, end, STACK) || pthread_create(&thread, &attributes, try_all, 0) ||
        pthread_join(thread, 0))
        abort();
    puts("done");
}
