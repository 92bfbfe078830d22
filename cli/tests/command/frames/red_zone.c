// Stops at each instruction of each chain, and overwrites the stack below the red zone, as a signal handler may.
#include "machine.h"

static char *start, *end, *caller, *deepest;
static long stops, lifted;

static void overwrite(char *sp) {
    stops++;
    lifted += sp > caller;
    deepest = sp < deepest ? sp : deepest;
    memset(deepest - PAGE, 0xa5, sp - RED_ZONE - (deepest - PAGE));
}

#if defined __x86_64__
enum { SIGNAL = SIGTRAP, TRAP_FLAG = 256 };

static void stop(int signal, siginfo_t *info, void *context) {
    if ((char *)PC(context) >= start && (char *)PC(context) < end) overwrite((char *)SP(context));
    if (!start) SAVED(context).gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void arm(void) { asm volatile("pushf; orl %0, (%%rsp); popf" ::"i"(TRAP_FLAG) : "memory"); }
#else
// Each instruction is replaced by an illegal one, which acts as a breakpoint and is restored when first reached.
enum { SIGNAL = SIGILL };
static unsigned code[1 << 16];

static void put(unsigned *place, unsigned instruction) {
    *place = instruction;
    __builtin___clear_cache((char *)place, (char *)(place + 1));
}

static void stop(int signal, siginfo_t *info, void *context) {
    unsigned *place = (unsigned *)PC(context);
    if ((char *)place < start || (char *)place >= end || *place == code[place - (unsigned *)start]) abort();
    overwrite((char *)SP(context));
    put(place, code[place - (unsigned *)start]);
}

static void arm(void) {
    char *page = (char *)((long)start & -getpagesize());
    if (end - start > sizeof code || mprotect(page, end - page, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
    memcpy(code, start, end - start);
    for (unsigned *place = (unsigned *)start; place < (unsigned *)end; place++)
#if defined __arm__
        put(place, 0xe7f000f0);
#else
        put(place, 0);
#endif
}
#endif

static int number;

static void crash(int signal, siginfo_t *info, void *context) {
    printf("%d crashed\n", number);
    exit(0);
}

int main(void) {
    handle(SIGNAL, stop);
    handle(SIGSEGV, crash);
    handle(SIGBUS, crash);
    for (; number < CHAINS; number++) {
        const struct chain *chain = &chains[number];
        struct context context = {.fills = 1, .kept = KEPT, .pointer = chain->pointer};
        start = (char *)chain->entry, end = (char *)chain[1].entry;
        deepest = caller = (char *)&context, stops = lifted = 0;
        arm();
        unsigned result = chain->entry(&context, ARGUMENT);
        start = end = 0;
        if (result != chain->result) printf("%d lost a value\n", number);
        if (lifted) printf("%d lifted the stack pointer into its caller's frame\n", number);
        if (stops < 10) printf("%d was not watched\n", number);
    }
    puts("done");
}
