// WASI has no `longjmp`. Lua only needs it to raise an error, which here ends the program.

typedef int jmp_buf[1];
#define setjmp(buffer) 0
#define longjmp(buffer, value) __builtin_trap()
