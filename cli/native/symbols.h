/* symbols.h: the names of the functions in an elf, from its own tables or from its debug file.
 *
 * Debug files are looked for on this machine only: by build id, in the cache of debuginfod's client
 * too, and by `.gnu_debuglink`. No server is ever asked, since a tick cannot wait for one.
 */
#ifndef LP_NATIVE_SYMBOLS_H
#define LP_NATIVE_SYMBOLS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/alloc.h"

struct lp_function_symbol {
    uint64_t start;
    uint32_t size, name; /* an offset in `names` */
    uint32_t obscurity;  /* of several at one address, the one with the least is kept */
};

struct lp_symbol_table {
    LP_ARRAY(struct lp_function_symbol) all; /* by address */
    LP_ARRAY(char) names;
    uint64_t lua_start, lua_end; /* code that is a Lua's own; both 0 if it has none */
    bool names_loop;             /* of that Lua's interpreter, by its usual name */
    bool is_libc;
};

/* `path` is the file's as process `pid` knows it. Addresses are the file's own. */
void lp_symbol_table_read(struct lp_symbol_table *table, int fd, pid_t pid, const char *path);

/* Whether it is a name that PUC Lua or LuaJIT gives to its interpreter's loop. */
bool lp_is_name_of_loop(const char *name);

/* The one that holds an address, or NULL. */
const struct lp_function_symbol *lp_symbol_at(const struct lp_symbol_table *table,
                                              uint64_t address);

void lp_symbol_table_free(struct lp_symbol_table *table);

#endif
