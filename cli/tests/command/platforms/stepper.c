// Stops at each instruction of a call, unwinds to its caller, and checks the registers that the caller would get back.
//
// libgcc reads DWARF tables, and Wine reads those of Windows on x86-64. For Windows on Arm, the unwinder here follows
// Microsoft's "ARM64 exception handling". Compile this without optimization, since it changes its own registers.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t word;
enum { TRAP_FLAG = 256, MOST_KEPT = 40 };

// The callee-saved registers, with the frame pointer first.
struct state { word pc, sp, kept[MOST_KEPT]; };
static struct state caller;
static char *start, *end, problem_text[100];
static int is_exact, checks, kept_count;

static word mark(int index) { return 0x0101010101010101 * (index + 1); }

// Gives the callee-saved registers distinct values at the start of the call, and notes what unwinding must yield.
static void note_caller(word pc, word sp, word **kept, int count) {
    caller.pc = pc, caller.sp = sp, kept_count = count;
    for (int i = 0; i < count; i++) caller.kept[i] = *kept[i] = i ? mark(i) : *kept[i];
}

static void compare(word from, const struct state *found) {
    checks++;
    const char *wrong = found->pc != caller.pc ? "return address" : found->sp != caller.sp ? "stack pointer" :
        memcmp(found->kept, caller.kept, kept_count * sizeof(word)) ? "saved register" : 0;
    if (wrong && !*problem_text) sprintf(problem_text, "wrong %s from offset %#x", wrong, (int)((char *)from - start));
}

static int is_watched(word pc) { return (char *)pc >= start && (char *)pc < end; }

#ifdef _WIN32
#include <windows.h>

static int kept_in(CONTEXT *context, word **kept) {
    word *general[] = {&context->Rbp, &context->Rbx, &context->Rsi, &context->Rdi, &context->R12, &context->R13, &context->R14, &context->R15};
    memcpy(kept, general, sizeof general);
    for (int i = 0; i < 20; i++) kept[8 + i] = (word *)&context->Xmm6 + i;
    return 28;
}

// Windows finishes an epilogue that ends in a tail call by simulating it. Wine 8 does not know such epilogues.
static int finish_tail_call(CONTEXT *context, RUNTIME_FUNCTION *function, word base) {
    CONTEXT after = *context;
    unsigned char *pc = (unsigned char *)after.Rip;
    if (!memcmp(pc, "\x48\x83\xc4", 3)) after.Rsp += (signed char)pc[3], pc += 4;
    else if (!memcmp(pc, "\x48\x81\xc4", 3)) after.Rsp += *(int *)(pc + 3), pc += 7;
    for (int high; (pc[high = pc[0] == 0x41] & 0xf8) == 0x58; pc += high + 1, after.Rsp += 8)
        (&after.Rax)[8 * high + (pc[high] & 7)] = *(word *)after.Rsp;
    word target = (word)pc + 5 + *(int *)(pc + 1) - base;
    int leaves = pc[0] == 0xe9 ? target < function->BeginAddress || target >= function->EndAddress :
        (pc[0] & 0xf8) == 0x48 && pc[1] == 0xff && (pc[2] & 0x38) == 0x20;
    if (leaves) after.Rip = *(word *)after.Rsp, after.Rsp += 8, *context = after;
    return leaves;
}

static LONG CALLBACK stop(EXCEPTION_POINTERS *pointers) {
    if (pointers->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP) return EXCEPTION_CONTINUE_SEARCH;
    CONTEXT *context = pointers->ContextRecord;
    word *kept[MOST_KEPT], pc = context->Rip, base, frame;
    if ((char *)pc == start) note_caller(*(word *)context->Rsp, context->Rsp + 8, kept, kept_in(context, kept));
    if (pc != caller.pc) context->EFlags |= TRAP_FLAG;
    RUNTIME_FUNCTION *function = is_watched(pc) ? RtlLookupFunctionEntry(pc, &base, 0) : 0;
    if (is_watched(pc) && (is_exact || !function || base + function->BeginAddress == pc)) {
        CONTEXT walk = *context;
        void *data;
        while (is_watched(walk.Rip) && (function = RtlLookupFunctionEntry(walk.Rip, &base, 0)))
            if (!finish_tail_call(&walk, function, base)) RtlVirtualUnwind(0, base, walk.Rip, function, &walk, &data, &frame, 0);
        struct state found = {walk.Rip, walk.Rsp};
        for (int i = kept_in(&walk, kept); i--;) found.kept[i] = *kept[i];
        compare(pc, &found);
    }
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void install(void) { AddVectoredExceptionHandler(1, stop); }
#else
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unwind.h>

#ifdef __x86_64__
static const int dwarf_numbers[] = {6, 3, 12, 13, 14, 15};
#else
static const int dwarf_numbers[] = {29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 72, 73, 74, 75, 76, 77, 78, 79};
#endif
enum { KEPT = sizeof dwarf_numbers / sizeof(int) };

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *result) {
    struct state *found = result;
    if (_Unwind_GetIP(context) != caller.pc) return _URC_NO_REASON;
    found->pc = caller.pc, found->sp = _Unwind_GetCFA(context);
    for (int i = 0; i < KEPT; i++) found->kept[i] = _Unwind_GetGR(context, dwarf_numbers[i]);
    return _URC_END_OF_STACK;
}

static void check_with_dwarf(word pc) {
    struct state found = {0};
    if (!is_exact && _Unwind_FindEnclosingFunction((char *)pc + 1) != (char *)pc) return;
    _Unwind_Backtrace(visit, &found);
    compare(pc, &found);
}

#ifdef __x86_64__
static void stop(int signal, siginfo_t *info, void *context) {
    word *registers = (word *)((ucontext_t *)context)->uc_mcontext.gregs, pc = registers[REG_RIP], sp = registers[REG_RSP];
    word *kept[] = {&registers[REG_RBP], &registers[REG_RBX], &registers[REG_R12], &registers[REG_R13], &registers[REG_R14], &registers[REG_R15]};
    if ((char *)pc == start) note_caller(*(word *)sp, sp + 8, kept, KEPT);
    if (pc == caller.pc) registers[REG_EFL] &= ~TRAP_FLAG;
    if (is_watched(pc)) check_with_dwarf(pc);
}
#else
__attribute__((weak)) char *pe_base;
__attribute__((weak)) uint32_t *pe_functions, pe_function_count;

// Registers by DWARF number.
struct machine { word pc, r[80]; };
enum { FP = 29, LR, SP, D0 = 64, END = 0xe4, END_OWN };

static int code_bytes(uint8_t code) { return code == 0xe0 ? 4 : code >= 0xc0 && code < 0xe0 || code == 0xe2 ? 2 : 1; }

static word instructions_in(const uint8_t *codes) {
    return *codes == END || *codes == END_OWN ? 0 : 1 + instructions_in(codes + code_bytes(*codes));
}

static void restore(word *r, int first, int count, word offset, word popped) {
    memcpy(&r[first], (char *)r[SP] + offset, 8 * count);
    r[SP] += popped;
}

static void undo(word *r, const uint8_t *codes) {
    unsigned code = codes[0], both = code << 8 | codes[1];
    if (code < 0x20) r[SP] += 16 * code;
    else if (code >> 6 == 2) restore(r, FP, 2, 0, 8 * (code % 64 + 1));
    else if (code >> 3 == 0x18) r[SP] += 16 * (both & 0x7ff);
    else if (code >> 2 == 0x33) restore(r, 19 + (both >> 6 & 15), 2, 0, 8 * (both % 64 + 1));
    else if (code >> 2 == 0x34) restore(r, 19 + (both >> 6 & 15), 1, 8 * (both % 64), 0);
    else if (code >> 1 == 0x6a) restore(r, 19 + (both >> 5 & 15), 1, 0, 8 * (both % 32 + 1));
    else if (code >> 1 == 0x6d) restore(r, D0 + 8 + (both >> 6 & 7), 2, 0, 8 * (both % 64 + 1));
    else if (code >> 1 == 0x6e) restore(r, D0 + 8 + (both >> 6 & 7), 1, 8 * (both % 64), 0);
    else if (code == 0xde) restore(r, D0 + 8 + (both >> 5 & 7), 1, 0, 8 * (both % 32 + 1));
    else if (code == 0xe0) r[SP] += 16 * (codes[1] << 16 | codes[2] << 8 | codes[3]);
    else if (code == 0xe1 || code == 0xe2) r[SP] = r[FP] - (code == 0xe2 ? 8 * codes[1] : 0);
    else if (code == 0xfc) r[LR] &= (1ull << 48) - 1;
    else if (code != 0xe3 && code != END_OWN) abort();
}

// The entry of the function table that covers an address.
static uint32_t *entry_for(word pc) {
    for (uint32_t *entry = pe_functions; entry < pe_functions + 2 * pe_function_count; entry += 2)
        if (pc - (word)pe_base - entry[0] < 4 * (*(uint32_t *)(pe_base + entry[1]) & 0x3ffff)) return entry;
    abort();
}

static void unwind_once(struct machine *machine, word pc) {
    uint32_t *entry = entry_for(pc), *record = (uint32_t *)(pe_base + entry[1]), header = *record++;
    word at = (pc - (word)pe_base - entry[0]) / 4, epilogues = header >> 22 ? header >> 22 & 31 : *record++ & 0xffff;
    const uint8_t *all = (uint8_t *)(record + epilogues), *codes = all;
    word skipped = at < instructions_in(all) ? instructions_in(all) - at : 0;
    for (word i = 0; i < epilogues; i++)
        if (at - (record[i] & 0x3ffff) <= instructions_in(all + (record[i] >> 22)))
            codes = all + (record[i] >> 22), skipped = at - (record[i] & 0x3ffff);
    for (word i = 0; *codes != END; i++, codes += code_bytes(*codes))
        if (i >= skipped) undo(machine->r, codes);
    machine->pc = machine->r[LR];
}

static void check_with_codes(word pc, mcontext_t *context, word **kept) {
    if (!is_exact && pe_base + *entry_for(pc) != (char *)pc) return;
    struct machine machine = {pc, {[LR] = context->regs[LR], context->sp}};
    for (int i = 0; i < KEPT; i++) machine.r[dwarf_numbers[i]] = *kept[i];
    // A caller's frame is that of its call instruction.
    for (int depth = 0; depth < 20 && is_watched(machine.pc); depth++) unwind_once(&machine, machine.pc - (depth ? 4 : 0));
    struct state found = {machine.pc, machine.r[SP]};
    for (int i = 0; i < KEPT; i++) found.kept[i] = machine.r[dwarf_numbers[i]];
    compare(pc, &found);
}

// Each instruction is replaced by an illegal one, which is restored when it is first reached.
static uint32_t original[1 << 19];

static void stop(int signal, siginfo_t *info, void *user_context) {
    mcontext_t *context = &((ucontext_t *)user_context)->uc_mcontext;
    word *kept[KEPT], pc = context->pc;
    uint32_t *place = (uint32_t *)pc;
    if (!is_watched(pc) || *place) abort();
    for (int i = 0, number; number = dwarf_numbers[i % KEPT], i < KEPT; i++)
        kept[i] = number < D0 ? (word *)&context->regs[number] : (word *)&((struct fpsimd_context *)context->__reserved)->vregs[number - D0];
    if ((char *)pc == start) note_caller(context->regs[LR], context->sp, kept, KEPT);
    *place = original[place - (uint32_t *)start];
    __builtin___clear_cache((char *)place, (char *)(place + 1));
    pe_base ? check_with_codes(pc, context, kept) : check_with_dwarf(pc);
}
#endif

static void install(void) {
    static char stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    struct sigaction action = {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGTRAP, &action, 0), sigaction(SIGILL, &action, 0);
}
#endif

// Calls `entry`, whose functions end at `last`. Unless `exactly` is set, it unwinds only as each function starts.
word stepped(word (*entry)(void *, word), char *last, void *context, word argument, int exactly, const char **problem) {
    __builtin_unwind_init();
    if (!start) install();
    start = (char *)entry, end = last, is_exact = exactly, checks = caller.pc = *problem_text = 0;
#ifdef __x86_64__
    asm volatile("pushf; orl %0, (%%rsp); popf" ::"i"(TRAP_FLAG) : "memory");
#else
    char *page = (char *)((word)start & -4096);
    if (end - start > sizeof original || mprotect(page, end - page, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
    memcpy(original, start, end - start), memset(start, 0, end - start), __builtin___clear_cache(start, end);
#endif
    word result = entry(context, argument);
    if (*problem_text || checks < (is_exact ? 10 : 1)) *problem = *problem_text ? problem_text : "was not watched";
    return result;
}
