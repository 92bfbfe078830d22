// Text for the compressors, and the report that each prints.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Lines of made-up words and numbers, of which a few are common and most are rare.
static char *corpus(size_t size) {
    char *text = malloc(size + 64), *end = text;
    for (uint64_t state = 1; end < text + size;) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        uint32_t word = (state >> 40) % (2u << (state >> 28) % 14);
        if (word % 13 == 5) {
            end += sprintf(end, "%u", (unsigned)(state >> 50));
        } else {
            for (uint32_t letters = word * 2654435761u >> word % 20; letters; letters /= 23) {
                *end++ = 'a' + letters % 23;
            }
        }
        *end++ = (state >> 20) % 11 ? ' ' : '\n';
    }
    return text;
}

static void report(const char *text, const char *unpacked, size_t size, const void *packed, size_t packed_size) {
    uint32_t hash = 0;
    for (size_t index = 0; index < packed_size; index++) {
        hash = hash * 31 + ((const uint8_t *)packed)[index];
    }
    printf("%zu bytes became %zu, with hash %08x\n", size, packed_size, hash);
    if (memcmp(text, unpacked, size)) {
        exit(1);
    }
}
