// A small `printf` for the targets that have no C library here. It prints one line, with %d, %lld, %s and %.2f.
#include <stdarg.h>

int puts(const char *);

static char *digits(char *end, unsigned long long number) {
    if (number > 9) end = digits(end, number / 10);
    *end = '0' + number % 10;
    return end + 1;
}

int printf(const char *format, ...) {
    char line[512], *end = line;
    va_list list;
    va_start(list, format);
    for (; *format != '\n'; format++) {
        if (*format != '%') {
            *end++ = *format;
        } else if (*++format == 's') {
            for (const char *text = va_arg(list, const char *); *text;) *end++ = *text++;
        } else if (*format == '.') {
            unsigned long long hundredths = 100 * va_arg(list, double);
            end = digits(end, hundredths / 100);
            *end++ = '.', *end++ = '0' + hundredths / 10 % 10, *end++ = '0' + hundredths % 10;
            format += 2;
        } else {
            long long number = *format == 'd' ? va_arg(list, int) : (format += 2, va_arg(list, long long));
            if (number < 0) *end++ = '-';
            end = digits(end, number < 0 ? -number : number);
        }
    }
    va_end(list);
    *end = 0;
    puts(line);
    return end - line + 1;
}
