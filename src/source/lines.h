/* lines.h: the lines of a source, as Lua counts them. */
#ifndef LP_SOURCE_LINES_H
#define LP_SOURCE_LINES_H

#include <stdbool.h>
#include <stddef.h>

struct lp_slice {
    const char *text;
    size_t length;
};

static inline bool lp_is_break(char c) {
    return c == '\n' || c == '\r';
}

/* `at` is at a break, which may be two different ones in a row. */
static inline const char *lp_after_break(const char *at, const char *end) {
    return at + (at + 1 < end && lp_is_break(at[1]) && at[1] != at[0] ? 2 : 1);
}

/* Takes the first line off `rest`, and returns it without its end. */
struct lp_slice lp_take_line(struct lp_slice *rest);

#endif
