// Runs a Mach-O or PE program on Linux: `loader PROGRAM [LIBRARY]`. It does what the system's loader would for one
// thread. An import comes from the library, or else from the few functions in `supplied`.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define AT(type, address) (*(type *)(address))
#define U16(address) AT(uint16_t, address)
#define U32(address) AT(uint32_t, address)
#define U64(address) AT(uint64_t, address)

enum { IMAGE_BYTES = 64 << 20, TLS_BYTES = 1 << 20 };

struct image {
    char *file, *base, *entry;
    void *(*find)(struct image *, const char *);
};
static struct image library;

// What stepper.c needs and gives.
char *pe_base;
uint32_t *pe_functions, pe_function_count;
void stepped(void);
void __register_frame(void *);

static void fail(const char *what, const char *name) {
    printf("loader: %s %s\n", what, name);
    exit(1);
}

static char *fresh(size_t bytes) { return mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static void protect(char *start, size_t bytes, int is_writable, int is_code) {
    __builtin___clear_cache(start, start + bytes);
    if (mprotect(start, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0) | (is_code ? PROT_EXEC : 0))) fail("cannot", "protect");
}

// Windows keeps the address of a thread's environment block in X18, which Linux's C library may overwrite.
static void *environment[12], *tls_blocks[4];
static void enter_windows(void) {
#ifdef __aarch64__
    asm volatile("mov x18, %0" ::"r"(environment));
#endif
}
static void show(const char *text) { puts(text), fflush(stdout), enter_windows(); }

// Apple's function for a thread-local variable changes almost no register. Here a descriptor's key is the block.
void tlv_address(void);
#ifdef __aarch64__
asm("tlv_address: ldp x16, x17, [x0, #8]; add x0, x16, x17; ret");
#else
asm("tlv_address: mov 8(%rdi), %rax; add 16(%rdi), %rax; ret");
#endif

static void *import(const char *name, int is_optional) {
    struct { const char *name; void *address; } supplied[] = {
        {"puts", show}, {"exit", exit}, {"stepped", stepped}, {"_tlv_bootstrap", tlv_address}};
    void *address = library.find ? library.find(&library, name) : 0;
    for (int i = 0; !address && i < sizeof supplied / sizeof *supplied; i++)
        if (!strcmp(name, supplied[i].name)) address = supplied[i].address;
    if (!address && !is_optional) fail("cannot find", name);
    return address;
}

// Mach-O

enum { LC_SYMTAB = 2, LC_SEGMENT_64 = 0x19, LC_MAIN = 0x80000028, LC_DYLD_CHAINED_FIXUPS = 0x80000034 };
enum { TLS_DATA = 0x11, TLS_ZEROS, TLS_DESCRIPTORS };
#define EACH_COMMAND(command, kind) \
    for (char *command = image->file + 32; command < image->file + 32 + U32(image->file + 20); command += U32(command + 4)) \
        if (U32(command) == (uint32_t)kind)
#define EACH_SECTION(section) \
    EACH_COMMAND(segment, LC_SEGMENT_64) \
    for (char *section = segment + 72; section < segment + 72 + 80 * U32(segment + 64); section += 80)

static char *macho_address(struct image *image, uint64_t address) {
    EACH_COMMAND(segment, LC_SEGMENT_64) if (!strcmp(segment + 8, "__TEXT")) return image->base + (address - U64(segment + 24));
    abort();
}

static void *macho_export(struct image *image, const char *name) {
    EACH_COMMAND(table, LC_SYMTAB) for (uint32_t i = 0; i < U32(table + 12); i++) {
        char *symbol = image->file + U32(table + 8) + 16 * i, *own = image->file + U32(table + 16) + U32(symbol);
        if (symbol[4] == 0xf && own[0] == '_' && !strcmp(own + 1, name)) return macho_address(image, U64(symbol + 8));
    }
    return 0;
}

// Follows a chain of DYLD_CHAINED_PTR_64 pointers, each of which is a rebase or a bind.
static void fix_chain(struct image *image, char *header, char *place) {
    for (uint64_t next = 1; next; place += 4 * next) {
        uint64_t word = U64(place);
        next = word >> 51 & 0xfff;
        if (word >> 63) {
            int has_addends = U32(header + 20) == 2;
            char *entry = header + U32(header + 8) + (word & 0xffffff) * (has_addends ? 8 : 4);
            char *name = header + U32(header + 12) + (U32(entry) >> 9);
            char *address = macho_export(image, name + 1) ?: import(name + 1, U32(entry) >> 8 & 1);
            AT(char *, place) = address + (word >> 24 & 0xff) + (has_addends ? AT(int32_t, entry + 4) : 0);
        } else {
            AT(char *, place) = macho_address(image, word & 0xfffffffff);
        }
    }
}

static void load_macho(struct image *image) {
    EACH_COMMAND(segment, LC_SEGMENT_64)
        if (U64(segment + 48)) memcpy(macho_address(image, U64(segment + 24)), image->file + U64(segment + 40), U64(segment + 48));
    EACH_COMMAND(fixups, LC_DYLD_CHAINED_FIXUPS) {
        char *header = image->file + U32(fixups + 8), *starts = header + U32(header + 4);
        for (uint32_t i = 0; i < U32(starts); i++) {
            char *segment = starts + U32(starts + 4 + 4 * i);
            if (segment != starts && (U16(segment + 6) != 2 || U32(header + 20) > 2)) fail("unknown", "format of fixups");
            for (int page = 0; segment != starts && page < U16(segment + 20); page++)
                if (U16(segment + 22 + 2 * page) != 0xffff)
                    fix_chain(image, header, image->base + U64(segment + 8) + page * U16(segment + 4) + U16(segment + 22 + 2 * page));
        }
    }
    char *block = fresh(TLS_BYTES), *tls_start = 0;
    EACH_SECTION(section) {
        char *start = macho_address(image, U64(section + 32)), *end = start + U64(section + 40);
        int kind = U32(section + 64) & 0xff;
        if (kind == TLS_DATA || kind == TLS_ZEROS) tls_start = tls_start ?: start, memcpy(block + (start - tls_start), start, end - start);
        for (; kind == TLS_DESCRIPTORS && start < end; start += 24) AT(char *, start + 8) = block;
        // Padding follows this section, and ends it for libgcc.
        if (!strcmp(section, "__eh_frame")) __register_frame(start);
    }
    EACH_COMMAND(segment, LC_SEGMENT_64)
        if (U32(segment + 60)) protect(macho_address(image, U64(segment + 24)), U64(segment + 32), U32(segment + 60) & 2, U32(segment + 60) & 4);
    EACH_COMMAND(main, LC_MAIN) image->entry = image->base + U64(main + 8);
    image->find = macho_export;
}

// PE

enum { EXPORTS, IMPORTS, EXCEPTIONS = 3, RELOCATIONS = 5, TLS = 9 };

static char *optional_header(struct image *image) { return image->file + U32(image->file + 0x3c) + 24; }
static uint32_t directory_bytes(struct image *image, int index) { return U32(optional_header(image) + 116 + 8 * index); }
static char *directory(struct image *image, int index) { return image->base + U32(optional_header(image) + 112 + 8 * index); }

static void *pe_export(struct image *image, const char *name) {
    char *base = image->base, *table = directory(image, EXPORTS);
    for (uint32_t i = 0; i < U32(table + 24); i++)
        if (!strcmp(base + U32(base + U32(table + 32) + 4 * i), name))
            return base + U32(base + U32(table + 28) + 4 * U16(base + U32(table + 36) + 2 * i));
    return 0;
}

static void load_pe(struct image *image) {
    char *base = image->base, *header = optional_header(image), *sections = header + U16(header - 4);
    char *sections_end = sections + 40 * U16(header - 18);
    for (char *section = sections; section < sections_end; section += 40)
        memcpy(base + U32(section + 12), image->file + U32(section + 20), U32(section + 16));
    char *block = directory(image, RELOCATIONS);
    for (char *end = block + directory_bytes(image, RELOCATIONS); block < end; block += U32(block + 4))
        for (char *entry = block + 8; entry < block + U32(block + 4); entry += 2)
            if (U16(entry) >> 12) U64(base + U32(block) + (U16(entry) & 0xfff)) += (uint64_t)base - U64(header + 24);
    for (char *from = directory(image, IMPORTS); directory_bytes(image, IMPORTS) && U32(from + 16); from += 20)
        for (char *slot = base + U32(from + 16); U64(slot); slot += 8) AT(void *, slot) = import(base + U64(slot) + 2, 0);
    if (directory_bytes(image, TLS)) {
        // Index 0 stays empty, so that code which ignores the index fails.
        static int index;
        char *tls = directory(image, TLS);
        U32(U64(tls + 16)) = ++index;
        tls_blocks[index] = memcpy(fresh(TLS_BYTES), AT(char *, tls), U64(tls + 8) - U64(tls));
        environment[11] = tls_blocks;
    }
    for (char *section = sections; section < sections_end; section += 40)
        protect(base + U32(section + 12), U32(section + 8), U32(section + 36) >> 31, U32(section + 36) >> 29 & 1);
    pe_base = base, pe_functions = (uint32_t *)directory(image, EXCEPTIONS);
    pe_function_count = directory_bytes(image, EXCEPTIONS) / 8;
    image->entry = base + U32(header + 16), image->find = pe_export;
}

static struct image load(const char *path) {
    int file = open(path, O_RDONLY);
    if (file < 0) fail("cannot open", path);
    struct image image = {mmap(0, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0), fresh(IMAGE_BYTES)};
    (image.file[0] == 'M' ? load_pe : load_macho)(&image);
    return image;
}

int main(int count, char **paths) {
    if (count > 2) library = load(paths[2]);
    int (*entry)(void) = (int (*)(void))load(paths[1]).entry;
    enter_windows();
    return entry();
}
