#include "src/base/alloc.h"

#include <stdio.h>
#include <string.h>

void (*lp_out_of_memory)(void);

void *lp_must(void *pointer) {
    if (pointer) return pointer;
    if (lp_out_of_memory) lp_out_of_memory();
    abort();
}

void *lp_alloc(size_t size) {
    return lp_must(calloc(1, size ? size : 1));
}

char *lp_copy(const char *text) {
    return lp_must(strdup(text));
}

char *lp_vformat(const char *format, va_list arguments) {
    char *text;
    return lp_must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *lp_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void *lp_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t size) {
    if (wanted > *capacity) {
        *capacity = LP_MAX(wanted, *capacity + *capacity / 2 + 8);
        items = lp_must(reallocarray(items, *capacity, size));
    }
    memset((char *)items + *count * size, 0, (wanted - *count) * size);
    *count = wanted;
    return items;
}

char *lp_add_text(char *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *end = lp_vformat(format, arguments), *both = lp_format("%s%s", text ? text : "", end);
    va_end(arguments);
    free(end);
    free(text);
    return both;
}
