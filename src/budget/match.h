/* match.h: which functions an entry's `match` means. */
#ifndef LP_BUDGET_MATCH_H
#define LP_BUDGET_MATCH_H

#include "src/model/names.h"

/* By its name, by FILE:DEFINED with any of the file's folders left out, or by both as tables show
 * them. */
bool lp_matches(const char *glob, const struct lp_names *names, uint32_t function);

/* A glob for the function that survives edits which move lines, for the caller to free. For one
 * without a name, that is its whole file. NULL if there is none. */
char *lp_lasting_match(const struct lp_names *names, uint32_t function);

#endif
