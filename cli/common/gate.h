/* gate.h: how `check` and `compare` hand in their result. A file that cannot be written ends the
 * command. */
#ifndef LP_CLI_GATE_H
#define LP_CLI_GATE_H

#include "cli/common/options.h"
#include "src/gate/outcome.h"

/* `path` may be NULL. */
bool lp_gate_is_standard_output(const char *path);

/* Before any workload runs: fails unless `path`, if it is not NULL, can be written and is none of
 * `others`, which ends in NULL. */
void lp_gate_try_path(const char *path, const char *const *others);

/* The same for --junit and --markdown. `inputs` are files that they must not replace. */
void lp_gate_prepare(const struct lp_options *options, const char *const *inputs);

/* A regular file appears whole or not at all. Unlike a recording it is not private, since another
 * user's step of a job may have to read it. "-" is standard output. */
void lp_gate_write(const char *path, const char *text);

/* Standard output, unless --junit or --markdown takes that. */
FILE *lp_gate_terminal(const struct lp_options *options);

/* Prints the outcome on `terminal`, unless that is NULL, writes --junit and --markdown, and frees
 * it. Returns the exit status. */
int lp_gate_finish(const struct lp_options *options, struct lp_outcome *outcome, FILE *terminal);

#endif
