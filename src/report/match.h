/* match.h: which functions a glob means, in a budget or on the command line. */
#ifndef LP_REPORT_MATCH_H
#define LP_REPORT_MATCH_H

#include "src/model/names.h"

/* By its name, by FILE:DEFINED with any of the file's folders left out, or by both as tables show
 * them. */
bool lp_matches(const char *glob, const struct lp_names *names, uint32_t function);

/* Also by its file alone, or with the line of the stack's innermost frame for DEFINED. */
bool lp_matches_frame(const char *glob, const struct lp_names *names, uint32_t stack);

/* By the name that it would have in another run. A function is "World.step" where its source is
 * found, and "step", after its call, where that is not. */
bool lp_matches_other_name(const char *glob, const struct lp_names *names, uint32_t function);

typedef bool lp_matcher(const char *glob, const struct lp_names *names, uint32_t function);

/* The first of those two if the glob matches any function by it, and else both. */
lp_matcher *lp_matcher_for(const char *glob, const struct lp_names *names);

/* A glob for the function that survives edits which move lines, for the caller to free. For one
 * without a name, that is its whole file. NULL if there is none. */
char *lp_lasting_match(const struct lp_names *names, uint32_t function);

#endif
