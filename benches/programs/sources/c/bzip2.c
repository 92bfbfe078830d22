#include "bzlib.h"
#include "corpus.h"

void bz_internal_error(int code) { exit(code); }

int main(void) {
    unsigned size = 1 << 20, packed_size = size;
    char *text = corpus(size), *packed = malloc(size), *unpacked = malloc(size);
    BZ2_bzBuffToBuffCompress(packed, &packed_size, text, size, 5, 0, 0);
    BZ2_bzBuffToBuffDecompress(unpacked, &size, packed, packed_size, 0, 0);
    report(text, unpacked, size, packed, packed_size);
}
