/* families.h: the signs of each of Lua's functions. They fill in the search's `found`. */
#ifndef LP_SEARCH_FAMILIES_H
#define LP_SEARCH_FAMILIES_H

#include "src/search/signs.h"

#define LP_RESUME_UNSURE "it has no symbols, and its lua_resume cannot be told for certain"

/* Those that are alike in every Lua: of the collector, the allocator and the debug hook. First. */
void lp_search_common(struct lp_lua_search *search);

/* These two return NULL, or why resumes cannot be hooked. */
const char *lp_search_puc(struct lp_lua_search *search);
const char *lp_search_jit(struct lp_lua_search *search);

#endif
