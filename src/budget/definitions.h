/* definitions.h: tells a function that escaped every sample from a name that is wrong. */
#ifndef LP_BUDGET_DEFINITIONS_H
#define LP_BUDGET_DEFINITIONS_H

#include "src/model/model.h"

/* Looks for a matching definition on disk: in the Lua files of the recording's stacks and command
 * line, and in the modules that those require. Returns its label, for the caller to free, or NULL.
 */
char *lp_find_definition(const char *glob, const struct lp_model *model);

#endif
