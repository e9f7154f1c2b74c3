/* gate.h: how `check` and `compare` hand in their result. A file that cannot be written ends the
 * command. */
#ifndef LP_RESULTS_GATE_H
#define LP_RESULTS_GATE_H

#include "cli/options/options.h"
#include "src/gate/outcome.h"

/* Before any workload runs: fails unless --junit and --markdown can be written, and are none of
 * `inputs`, which ends in NULL. */
void lp_gate_prepare(const struct lp_options *options, const char *const *inputs);

/* These fail if an output, such as --junit, would overwrite one of the program's own files. The
 * first looks at a command line that ends in NULL, and the second at a recording's Lua sources. */
void lp_gate_spare_command(const struct lp_options *options, char *const *command);
void lp_gate_spare_sources(const struct lp_options *options, const struct lp_model *model);

/* Standard output, unless --junit or --markdown takes that. */
FILE *lp_gate_terminal(const struct lp_options *options);

/* Prints the outcome on `terminal`, unless that is NULL, writes --junit and --markdown, and frees
 * it. Returns the exit status. */
int lp_gate_finish(const struct lp_options *options, struct lp_outcome *outcome, FILE *terminal);

#endif
