// A stand-in for libcuda.so with one allocation and one launch, for the example. It runs no PTX. It writes the module
// and the launch to files, and the launch replaces the allocation's bytes with the file `after`, if there is one.
// The variable MOCK_VERSION is the device's `sm_` version. Without it, there is no device.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_VALUE = 1, NO_DEVICE = 100 };
static const uint64_t ADDRESS = 1ull << 40;

static void *current, *memory;
static size_t size;

static int record(const char *name, const void *start, size_t bytes) {
    FILE *file = fopen(name, "wb");
    fwrite(start, 1, bytes, file);
    return fclose(file) ? INVALID_VALUE : OK;
}

int cuInit(unsigned flags) { return getenv("MOCK_VERSION") ? OK : NO_DEVICE; }
int cuGetErrorString(int status, const char **text) { *text = "the mock refused"; return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return OK; }
int cuDeviceGetName(char *name, int bytes, int device) { snprintf(name, bytes, "Mock GPU"); return OK; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int version = atoi(getenv("MOCK_VERSION"));
    *value = attribute == 75 ? version / 10 : attribute == 76 ? version % 10 : 0;
    return OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &current; return OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { return OK; }
int cuCtxGetCurrent(void **context) { *context = current; return OK; }
int cuCtxSetCurrent(void *context) { current = context; return OK; }
int cuEventCreate(void **event, unsigned flags) { *event = &current; return OK; }
int cuEventDestroy_v2(void *event) { return OK; }
int cuStreamSynchronize(void *stream) { return OK; }

int cuMemAlloc_v2(uint64_t *address, size_t bytes) { *address = ADDRESS; memory = calloc(1, size = bytes); return OK; }
int cuMemFree_v2(uint64_t address) { return OK; }

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) {
    return to == ADDRESS && bytes <= size ? memcpy(memory, from, bytes), OK : INVALID_VALUE;
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) {
    return from == ADDRESS && bytes <= size ? memcpy(to, memory, bytes), OK : INVALID_VALUE;
}

int cuModuleLoadData(void **module, const char *text) { *module = &current; return record("module", text, strlen(text)); }
int cuModuleUnload(void *module) { return OK; }
int cuModuleGetFunction(char **function, void *module, const char *name) { *function = strdup(name); return OK; }

// The kernel's parameters are the allocation's address and an f16.
int cuLaunchKernel(char *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z,
                   unsigned shared_bytes, void *stream, void **parameters, void **extra) {
    if (*(uint64_t *)parameters[0] != ADDRESS || extra) return INVALID_VALUE;
    unsigned shape[] = {grid_x, grid_y, grid_z, x, y, z, shared_bytes};
    if (record("kernel", function, strlen(function)) || record("shape", shape, sizeof shape)) return INVALID_VALUE;
    if (record("weight", parameters[1], 2) || record("before", memory, size)) return INVALID_VALUE;
    FILE *after = fopen("after", "rb");
    return !after || fread(memory, 1, size, after) == size ? OK : INVALID_VALUE;
}
