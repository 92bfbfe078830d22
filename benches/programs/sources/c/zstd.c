#include "corpus.h"
#include "zstd.h"

int main(void) {
    size_t size = 1 << 20, room = ZSTD_compressBound(size);
    char *text = corpus(size), *packed = malloc(room), *unpacked = malloc(size);
    int levels[] = {1, 3, 6, 9, 16};
    for (int index = 0; index < 5; index++) {
        size_t part = levels[index] > 9 ? size / 4 : size;
        size_t packed_size = ZSTD_compress(packed, room, text, part, levels[index]);
        for (int round = 0; round < 5; round++) {
            ZSTD_decompress(unpacked, part, packed, packed_size);
        }
        report(text, unpacked, part, packed, packed_size);
    }
}
