/* filters.h: counts seccomp filters, in the same way in the launcher and in the library. */
#ifndef LP_WIRE_FILTERS_H
#define LP_WIRE_FILTERS_H

#include <stddef.h>
#include <string.h>

#define LP_FILTER_DIGITS 2

/* Start it zeroed, and give it a status file of /proc in parts of any size. */
struct lp_filter_scan {
    char line[32];
    size_t length;
    unsigned count; /* before Linux 5.9, 1 for any number */
};

static inline unsigned lp_filter_count_in(const char *line, unsigned so_far) {
    static const char mode[] = "Seccomp:\t", filters[] = "Seccomp_filters:\t";
    unsigned count = 0;
    if (strncmp(line, mode, sizeof mode - 1) == 0) return line[sizeof mode - 1] != '0';
    if (strncmp(line, filters, sizeof filters - 1) != 0) return so_far;
    for (line += sizeof filters - 1; *line; line++) count = count * 10 + (unsigned)(*line - '0');
    return count;
}

static inline void lp_filter_scan(struct lp_filter_scan *scan, const char *part, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (part[i] != '\n') {
            if (scan->length + 1 < sizeof scan->line) scan->line[scan->length++] = part[i];
            continue;
        }
        scan->line[scan->length] = '\0';
        scan->length = 0;
        scan->count = lp_filter_count_in(scan->line, scan->count);
    }
}

/* Writes LP_FILTER_DIGITS hexadecimal digits, and no NUL. */
static inline void lp_filter_digits(unsigned count, char *out) {
    if (count > 0xff) count = 0xff;
    out[0] = "0123456789abcdef"[count / 16];
    out[1] = "0123456789abcdef"[count % 16];
}

#endif
