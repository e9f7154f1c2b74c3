/* imports.h: puts the wrappers in front of the C library in a process that has bound its calls.
 *
 * Slots that are bound are pointed at the wrappers. For the rest, and for libraries loaded later,
 * each function's own symbol is, so that the loader does the binding.
 */
#ifndef LP_PRELOAD_LOADER_IMPORTS_H
#define LP_PRELOAD_LOADER_IMPORTS_H

#include "preload/core/guest.h"

/* Lists the edits, within an attachment's start. `names` are those of the wrappers, at most
 * LP_MAX_REDIRECTS, and the same each time. */
void lp_imports_plan(const char *const *names, size_t count);

/* The function whose symbol may now lead to its wrapper; NULL for any other name. */
lp_function *lp_imports_real(const char *name);

#endif
