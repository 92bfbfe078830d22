// A stand-in for libcuda.so. It enforces the driver's rules about contexts and memory, but runs no PTX:
// every function takes an i32 x and returns 1000 / x, or traps as a division by zero does. A negative x faults.
// If the module has a symbol `counter`, it first counts the call there, and multiplies x by the count.
// With x = ENDLESS, it writes the process ID to standard error and never ends.
// It has only the functions that `eyot` calls.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, NO_DEVICE = 100, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_FOUND = 500, FAILED = 719 };
enum { DIVISION_BY_ZERO = 254, ENDLESS = 7777, MOST_SHARED_BYTES = 99 << 10 };

typedef struct {
    int region_count;
    // Each context sees memory and functions at addresses of its own.
    uint64_t shift;
    struct { char *start; size_t bytes; } regions[8];
    char *module;
    uint32_t *trap_code, *counter;
} Context;

// The driver allows 48 KiB until the limit is set. This allows nothing, so that small launches show whether it is set.
typedef struct { char *name; int shared_limit; } Function;

static Context *primary;
static _Thread_local Context *current;
// "To continue using CUDA, the process must be terminated and relaunched", as the reference says of LAUNCH_FAILED.
// A child that is only forked inherits this.
static int has_failed, is_endless;

#define USABLE if (has_failed) return FAILED; if (!current) return INVALID_CONTEXT

static void *on_host(uint64_t address) {
    char *pointer = (char *)(address - current->shift);
    for (int i = 0; i < current->region_count; i++)
        if ((size_t)(pointer - current->regions[i].start) < current->regions[i].bytes) return pointer;
    abort();
}

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : getenv("MOCK_HAS_NO_DEVICE") ? NO_DEVICE : OK; }
int cuDeviceGet(int *device, int ordinal) { *device = 7; return ordinal ? INVALID_VALUE : OK; }

int cuGetErrorName(int status, const char **name) {
    *name = status == FAILED ? "LAUNCH_FAILED" : 0;
    return *name ? OK : INVALID_VALUE;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? 8 : 6;
    return device == 7 && (attribute == 75 || attribute == 76) ? OK : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(Context **context, int device) {
    if (has_failed) return FAILED;
    if (!primary) primary = calloc(1, sizeof(Context));
    primary->shift = (uint64_t)getpid() << 40;
    *context = primary;
    return device == 7 ? OK : INVALID_VALUE;
}

int cuCtxSetCurrent(Context *context) { current = context; return OK; }
int cuCtxSetLimit(int limit, size_t value) { USABLE; return limit == 0 && value > 0 ? OK : INVALID_VALUE; }

// The driver waits for a launch when the process exits, too.
__attribute__((destructor)) static void wait_for_launch(void) { while (is_endless) pause(); }
int cuCtxSynchronize(void) { wait_for_launch(); USABLE; return OK; }

int cuMemHostRegister_v2(char *start, size_t bytes, unsigned flags) {
    USABLE;
    current->regions[current->region_count].start = start;
    current->regions[current->region_count++].bytes = bytes;
    return flags == 2 ? OK : INVALID_VALUE;
}

int cuMemHostGetDevicePointer_v2(uint64_t *address, char *start, unsigned flags) {
    USABLE;
    on_host(*address = (uint64_t)start + current->shift);
    return flags ? INVALID_VALUE : OK;
}

int cuModuleLoadDataEx(char **module, const char *text, unsigned count, int *options, void **values) {
    USABLE;
    if (count != 2 || options[0] != 5 || options[1] != 6) return INVALID_VALUE;
    // A module's data is in device memory, unless the code has been redirected to a host address.
    const char *address = strstr(text, "mov.u64 %rd0, 0x");
    current->counter = address ? on_host(strtoull(strchr(address, ',') + 1, 0, 0)) : calloc(1, 4);
    if (strstr(text, "unwelcome")) return strncpy(values[0], "not this one", (size_t)values[1]), INVALID_PTX;
    *module = current->module = strdup(text);
    return strncmp(text, ".version", 8) ? INVALID_PTX : OK;
}

int cuModuleUnload(char *module) { USABLE; return module == current->module ? OK : INVALID_VALUE; }

int cuModuleGetFunction(Function **function, char *module, const char *name) {
    USABLE;
    char entry[64] = ".entry ";
    *function = malloc(sizeof(Function));
    **function = (Function){strdup(name), -1};
    return module == current->module && strstr(module, strcat(entry, name)) ? OK : NOT_FOUND;
}

int cuFuncSetAttribute(Function *function, int attribute, int value) {
    USABLE;
    function->shared_limit = value;
    return attribute == 8 && value <= MOST_SHARED_BYTES ? OK : INVALID_VALUE;
}

int cuLaunchKernel(Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared_bytes, void *stream, void **parameters, void **extra) {
    USABLE;
    if (grid_x * grid_y * grid_z * x * y * z != 1 || stream || parameters) return INVALID_VALUE;
    if ((int)shared_bytes > function->shared_limit) return INVALID_VALUE;
    if (extra[0] != (void *)1 || extra[2] != (void *)2 || *(size_t *)extra[3] != 16 || extra[4]) return INVALID_VALUE;
    uint64_t *arguments = extra[1];
    if (strstr(function->name, "prepare")) {
        current->trap_code = on_host(arguments[0]);
        for (int i = 0; i < 8; i++) ((uint64_t *)on_host(arguments[1]))[i] = current->shift + i;
        return OK;
    }
    struct { uint64_t callee; int32_t x, result; } *frame = on_host(arguments[1]);
    if (arguments[0] != current->shift + 1 || frame->callee != current->shift) return INVALID_VALUE;
    if (strstr(current->module, "counter")) frame->x *= ++*current->counter;
    if (frame->x == 0) *current->trap_code = DIVISION_BY_ZERO;
    if ((is_endless = frame->x == ENDLESS)) fprintf(stderr, "%d\n", getpid());
    if (frame->x <= 0) has_failed = 1;
    else frame->result = 1000 / frame->x;
    return OK;
}
