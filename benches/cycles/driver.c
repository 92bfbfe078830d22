// Calls one function of the object that it is linked with: `driver ADDRESS ROWS COUNT < operands > results`.
// A kernel's fourth argument is ROWS. A loop's is its third operand, which ROWS of 0 selects.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef void Function(char *results, const char *x, const char *y, uintptr_t fourth, uintptr_t count);

static _Alignas(64) char results[BYTES], operands[3][BYTES];

int main(int argc, char **argv) {
    if (argc != 4 || fread(operands, sizeof operands, 1, stdin) != 1)
        return 1;
    Function *function = (Function *)strtoul(argv[1], NULL, 0);
    uintptr_t rows = strtoul(argv[2], NULL, 0), count = strtoul(argv[3], NULL, 0);
    function(results, operands[0], operands[1], rows ? rows : (uintptr_t)operands[2], count);
    return fwrite(results, sizeof results, 1, stdout) != 1;
}
