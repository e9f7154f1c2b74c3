/* naming.h: reads a function's name from the line of Lua that defines it. */
#ifndef LP_SOURCE_NAMING_H
#define LP_SOURCE_NAMING_H

#include <stdbool.h>
#include <stddef.h>

struct lp_slice {
    const char *text;
    size_t length;
};

/* Line `number` of a source, counted from 1 as Lua counts, without its end. Empty if absent. */
struct lp_slice lp_source_line(struct lp_slice source, long number);

/* Returns false if the line defines no function, or several that cannot be told apart. Otherwise
 * `name` is the function's, such as "M.load" or "Account:close", or empty if it has none. */
bool lp_name_in_line(struct lp_slice line, bool has_children, struct lp_slice *name);

#endif
