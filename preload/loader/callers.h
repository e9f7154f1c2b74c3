/* callers.h: finds the loaded object that a call comes from, without the loader's lock. */
#ifndef LP_PRELOAD_LOADER_CALLERS_H
#define LP_PRELOAD_LOADER_CALLERS_H

#include "preload/loader/dynamic.h"

/* Copies the loader's list. Under its lock. */
void lp_callers_update(void);

/* The object that holds this code, which must be running; one without entries if there is none.
 * Where the loader does not tell us of changes, it is only as recent as the last update. */
struct lp_dynamic lp_caller_at(uint64_t address);

/* The same, but only of objects that are never unloaded. */
struct lp_dynamic lp_permanent_caller_at(uint64_t address);

/* Either of those, as its segments; none if there is no such object. */
struct lp_elf lp_elf_with_code(uint64_t address, bool must_be_permanent);

#endif
