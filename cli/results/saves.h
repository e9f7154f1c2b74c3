/* saves.h: the files NAME-stall-N.luaprof and NAME-slow-N.luaprof. */
#ifndef LP_RESULTS_SAVES_H
#define LP_RESULTS_SAVES_H

#include <stdbool.h>
#include <stddef.h>

/* For the caller to free. */
char *lp_save_path(const char *name, bool is_of_request, unsigned number);

/* Removes a save, unless another kind of file has taken its name. */
void lp_save_remove(const char *path);

/* Of the saves that earlier runs left under `name`, keeps the last `most` and removes the others.
 * Returns the highest number among them, or 0. */
unsigned lp_saves_inherit(const char *name, size_t most);

#endif
