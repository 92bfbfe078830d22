// What a program needs in place of the system's C library.
typedef __SIZE_TYPE__ size_t;

void *memcpy(void *to, const void *from, size_t bytes) {
    while (bytes--) ((volatile char *)to)[bytes] = ((const char *)from)[bytes];
    return to;
}

void *memset(void *to, int byte, size_t bytes) {
    while (bytes--) ((volatile char *)to)[bytes] = byte;
    return to;
}

#ifdef _WIN32
int _fltused, _tls_index;
__attribute__((section(".tls"))) char _tls_start;
__attribute__((section(".tls$ZZZ"))) char _tls_end;
const struct { void *start, *end, *index, *callbacks; int zeros, flags; } _tls_used = {&_tls_start, &_tls_end, &_tls_index};

// Clang calls this from `main` on MinGW.
void __main(void) {}
#endif
