/* text.h: builds a text in a fixed buffer. Safe in the target, where printf is not. */
#ifndef LP_WIRE_TEXT_H
#define LP_WIRE_TEXT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Appends at most `length` bytes to the text in `buffer`, cutting what does not fit. */
static inline void lp_append_part(char *buffer, size_t size, const char *text, size_t length) {
    size_t at = strlen(buffer);
    for (size_t i = 0; i < length && text[i] && at + 1 < size; i++) buffer[at++] = text[i];
    buffer[at] = '\0';
}

static inline void lp_append(char *buffer, size_t size, const char *text) {
    lp_append_part(buffer, size, text, size);
}

static inline void lp_append_number(char *buffer, size_t size, uint64_t number) {
    char digits[21];
    size_t at = sizeof digits;
    do digits[--at] = (char)('0' + number % 10);
    while (number /= 10);
    lp_append_part(buffer, size, digits + at, sizeof digits - at);
}

#endif
