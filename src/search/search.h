/* search.h: finds the functions of a Lua that has no symbols, in a file's machine code. */
#ifndef LP_SEARCH_SEARCH_H
#define LP_SEARCH_SEARCH_H

#include "src/elf/elf.h"

struct lp_hidden_lua {
    struct lp_lua_api api; /* its family is LP_LUA_NONE if the file has no known Lua */
    const char *declined;  /* why no function is given; NULL if they are */
    uint64_t start, end;   /* code that is the Lua's own; both 0 if that is unknown */
};

struct lp_hidden_lua lp_search_lua(const struct lp_elf *file);

#endif
