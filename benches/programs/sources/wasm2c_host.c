// Runs a module that wasm2c has translated, with as much of WASI as the programs call. It writes the seconds of CPU time
// that `_start` took to standard error.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "program.h"

enum { SUCCESS = 0, BAD_DESCRIPTOR = 8 };

struct w2c_wasi__snapshot__preview1 {
    wasm_rt_memory_t *memory;
};

#define WASI(name, ...) w2c_wasi__snapshot__preview1_##name(struct w2c_wasi__snapshot__preview1 *wasi, __VA_ARGS__)
#define AT(type, address) ((type *)(wasi->memory->data + (address)))

u32 WASI(fd_write, u32 descriptor, u32 pieces, u32 count, u32 written) {
    u32 total = 0;
    for (u32 *piece = AT(u32, pieces); count--; piece += 2) {
        total += fwrite(AT(char, piece[0]), 1, piece[1], descriptor == 1 ? stdout : stderr);
    }
    *AT(u32, written) = total;
    return SUCCESS;
}

// The programs open no files.
u32 WASI(fd_close, u32 descriptor) { return BAD_DESCRIPTOR; }
u32 WASI(fd_fdstat_get, u32 descriptor, u32 status) { return BAD_DESCRIPTOR; }
u32 WASI(fd_fdstat_set_flags, u32 descriptor, u32 flags) { return BAD_DESCRIPTOR; }
u32 WASI(fd_prestat_dir_name, u32 descriptor, u32 name, u32 size) { return BAD_DESCRIPTOR; }
u32 WASI(fd_prestat_get, u32 descriptor, u32 status) { return BAD_DESCRIPTOR; }
u32 WASI(fd_read, u32 descriptor, u32 pieces, u32 count, u32 read) { return BAD_DESCRIPTOR; }
u32 WASI(fd_renumber, u32 descriptor, u32 new_descriptor) { return BAD_DESCRIPTOR; }
u32 WASI(fd_seek, u32 descriptor, u64 offset, u32 origin, u32 position) { return BAD_DESCRIPTOR; }

u32 WASI(path_open, u32 folder, u32 lookup, u32 path, u32 size, u32 how, u64 rights, u64 inherited, u32 flags, u32 opened) {
    return BAD_DESCRIPTOR;
}

u32 WASI(environ_sizes_get, u32 count, u32 size) {
    *AT(u32, count) = *AT(u32, size) = 0;
    return SUCCESS;
}

u32 WASI(environ_get, u32 pointers, u32 strings) { return SUCCESS; }

// The programs use the clock and random bytes only as seeds.
u32 WASI(clock_time_get, u32 clock, u64 precision, u32 nanoseconds) {
    *AT(u64, nanoseconds) = time(NULL) * 1000000000ull;
    return SUCCESS;
}

u32 WASI(random_get, u32 bytes, u32 count) {
    while (count--) {
        *AT(u8, bytes + count) = rand();
    }
    return SUCCESS;
}

void WASI(proc_exit, u32 status) { exit(status); }

void exit_on_trap(wasm_rt_trap_t trap) {
    fprintf(stderr, "%s\n", wasm_rt_strerror(trap));
    exit(1);
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
    static w2c_program program;
    struct w2c_wasi__snapshot__preview1 wasi = {w2c_program_memory(&program)};
    wasm_rt_init();
    wasm2c_program_instantiate(&program, &wasi);
    double before = cpu_seconds();
    w2c_program_0x5Fstart(&program);
    fprintf(stderr, "%f\n", cpu_seconds() - before);
}
