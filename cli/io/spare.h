/* spare.h: tells which files must not be replaced.
 *
 * Under a name that luaprof derives, it replaces only its own work. Under a name that the user
 * gives, it replaces anything but an input or the profiled program.
 */
#ifndef LP_CLI_SPARE_H
#define LP_CLI_SPARE_H

#include "src/model/model.h"

enum lp_product { LP_A_RECORDING, LP_A_STATEMAP, LP_A_PAGE };

/* NULL, or why the file at `path` cannot be taken for such a product of luaprof's. An empty file
 * has nothing to lose. What is no regular file is left for lp_output_open to refuse. */
const char *lp_foreign(const char *path, enum lp_product product);

/* These end the command if `path`, which may be NULL, is: */

/* the input that is open at `fd`; */
void lp_spare_input(const char *path, int fd);

/* a program or Lua source by its own look, or a file that `command` names, which ends in NULL; */
void lp_spare_command(const char *path, char *const *command);

/* any of those for the model's command, or a file that its code came from. */
void lp_spare_sources(const char *path, const struct lp_model *model);

#endif
