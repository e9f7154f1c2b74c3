/* link.h: gives our table of calls to each object that was built with luaprof.h. */
#ifndef LP_PRELOAD_API_LINK_H
#define LP_PRELOAD_API_LINK_H

#include "src/elf/elf.h"

/* Does nothing for an object without luaprof.h's note. Under the loader's lock. */
void lp_api_link(const struct lp_elf *elf);

#endif
