#include "src/report/extent.h"

#include <ctype.h>
#include <string.h>

struct lp_fork lp_fork_of(const struct lp_names *names, uint32_t a, uint32_t b) {
    struct lp_fork fork = {0, 0};
    while (a != b) {
        uint32_t depth_a = lp_frame_of(names, a)->depth, depth_b = lp_frame_of(names, b)->depth;
        if (depth_a >= depth_b) a = lp_frame_of(names, fork.a = a)->caller;
        if (depth_b >= depth_a) b = lp_frame_of(names, fork.b = b)->caller;
    }
    return fork;
}

bool lp_is_one_function(const struct lp_names *names, struct lp_fork fork) {
    return fork.a && fork.b &&
           lp_frame_of(names, fork.a)->function == lp_frame_of(names, fork.b)->function;
}

/* An innermost frame will not do, since its line may be stale. */
uint32_t lp_call_beside(const struct lp_names *names, uint32_t wait, uint32_t stack) {
    struct lp_fork fork = lp_fork_of(names, wait, stack);
    return lp_is_one_function(names, fork) && fork.b != stack ? fork.b : 0;
}

/* A line of a frame's file. Its text is NULL if it is not known. */
static struct lp_slice line_of(const struct lp_names *names, uint32_t stack, int32_t line) {
    uint32_t file = lp_source_of(lp_function_of(names, lp_frame_of(names, stack)->function));
    const char *stored = line > 0 ? lp_line_of(names, file, (uint32_t)line) : NULL;
    if (stored || line <= 0) return (struct lp_slice){stored, stored ? strlen(stored) : 0};
    return lp_names_source_line(names, file, (uint32_t)line);
}

/* SIZE_MAX for a line that is blank or not known. */
static size_t indent_of(struct lp_slice line) {
    for (size_t at = 0; at < line.length; at++)
        if (!isspace((unsigned char)line.text[at])) return at;
    return SIZE_MAX;
}

static bool opens_loop(struct lp_slice line) {
    static const char *const words[] = {"while ", "for ", "repeat"};
    size_t indent = indent_of(line);
    for (size_t i = 0; indent != SIZE_MAX && i < LP_COUNT(words); i++)
        if (line.length - indent >= strlen(words[i]) &&
            memcmp(line.text + indent, words[i], strlen(words[i])) == 0)
            return true;
    return false;
}

/* Whether one of the few lines above a frame's opens a loop around it. */
static bool is_under_loop(const struct lp_names *names, uint32_t frame, size_t indent) {
    int32_t own = lp_frame_of(names, frame)->line;
    for (int32_t line = own - 1; line >= own - LP_CONTEXT_LINES; line--) {
        struct lp_slice text = line_of(names, frame, line);
        if (indent_of(text) < indent) return opens_loop(text);
    }
    return false;
}

/* A later line is in the wait's loop if it is indented as far, and so are those next to both. */
static bool follows_in_body(const struct lp_names *names, struct lp_fork fork, bool is_repeated) {
    int32_t first = lp_frame_of(names, fork.a)->line, last = lp_frame_of(names, fork.b)->line;
    struct lp_slice waits = line_of(names, fork.a, first);
    size_t indent = indent_of(waits);
    if (indent == SIZE_MAX || indent_of(line_of(names, fork.a, last)) == SIZE_MAX) return false;
    if (opens_loop(waits))
        indent++;
    else if (!indent || (!is_repeated && !is_under_loop(names, fork.a, indent)))
        return false;
    for (int32_t step = 0; step <= LP_CONTEXT_LINES && step < last - first; step++)
        if (indent_of(line_of(names, fork.a, first + 1 + step)) < indent ||
            indent_of(line_of(names, fork.a, last - step)) < indent)
            return false;
    return true;
}

/* Code on an earlier line can only run again by looping. */
bool lp_lies_in_loop(const struct lp_names *names, uint32_t wait, bool is_a_pause, uint32_t stack) {
    struct lp_fork fork = lp_fork_of(names, wait, stack);
    if (!fork.a || !fork.b) return fork.b != 0;
    uint32_t waiter = lp_frame_of(names, wait)->caller, shared = lp_frame_of(names, fork.a)->caller;
    if (!lp_is_one_function(names, fork))
        return shared && ((fork.a == wait && is_a_pause) ||
                          opens_loop(line_of(names, shared, lp_frame_of(names, shared)->line)));
    int32_t line = lp_frame_of(names, fork.b)->line;
    if (line <= 0 || fork.b == stack) return false;
    return line < lp_frame_of(names, fork.a)->line ||
           follows_in_body(names, fork, is_a_pause && fork.a == waiter);
}
