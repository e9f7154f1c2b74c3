/* match.h: finds each function of one version of a program in another, though folders and scripts
 * were renamed and lines have moved. Only functions that were seen are known, so nothing here may
 * rely on a file's list being whole. */
#ifndef LP_COMPARE_MATCH_H
#define LP_COMPARE_MATCH_H

#include "src/compare/import.h"

/* Gives the Lua functions of `import->from` their counterparts in `import->to`, one to one. */
void lp_match_functions(struct lp_import *import);

#endif
