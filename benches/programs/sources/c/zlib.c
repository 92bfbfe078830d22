#include "corpus.h"
#include "zlib.h"

int main(void) {
    uLongf size = 1 << 20;
    char *text = corpus(size), *packed = malloc(compressBound(size)), *unpacked = malloc(size);
    for (int level = 1; level <= 7; level += 3) {
        uLongf packed_size = compressBound(size);
        compress2((Bytef *)packed, &packed_size, (Bytef *)text, size, level);
        for (int round = 0; round < 3; round++) {
            uncompress((Bytef *)unpacked, &size, (Bytef *)packed, packed_size);
        }
        report(text, unpacked, size, packed, packed_size);
    }
}
