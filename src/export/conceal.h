/* conceal.h: takes out what must not be passed on with a page or an export.
 *
 * A command's arguments, a text that was given to `load` and an error's message may hold passwords.
 * They are taken out of the model and the findings, so that few writers have to think of them.
 */
#ifndef LP_EXPORT_CONCEAL_H
#define LP_EXPORT_CONCEAL_H

#include "src/report/findings.h"

/* Leaves the program and its script of the command, with "..." for other words. Code from a string
 * loses its source lines, and its name is cut as in Lua's own messages. For a finished model, after
 * any analysis that reads source. */
void lp_conceal(struct lp_model *model);

/* Leaves only Lua's own words of each error's message. */
void lp_conceal_findings(struct lp_findings *findings);

/* As lp_conceal does, for a shell command in one text. For the caller to free. */
char *lp_conceal_command(const char *line);

#endif
