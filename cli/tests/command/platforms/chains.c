// Runs the chains of frames/shapes.rs under stepper.c.
typedef unsigned long long word;
struct context { word fills, unfilled, kept, result; void *pointer; };
typedef word function(struct context *, word);
struct chain { function *entry, *pointer; unsigned result; };
#include "chains.h"

int puts(const char *);
word stepped(function *entry, function *end, struct context *, word argument, int is_exact, const char **problem);

word callee(struct context *context, word number) { return number; }

int main(void) {
    for (int number = 0; number < CHAINS; number++) {
        const struct chain *chain = &chains[number];
        struct context context = {.fills = 1, .kept = KEPT, .pointer = chain->pointer};
        const char *problem = 0;
        if ((unsigned)stepped(chain->entry, chain[1].entry, &context, ARGUMENT, IS_EXACT, &problem) != chain->result)
            problem = "lost a value";
        if (problem) puts((char[]){'0' + number / 10, '0' + number % 10, 0}), puts(problem);
    }
    puts("done");
    return 0;
}
