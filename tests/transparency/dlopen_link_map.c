/* A program that walks the loader's list, as crash reporters do, gets its own copy of _r_debug.
 * The copy is never updated, and a Lua loaded later must still be seen. */
#include "dlopen_lua.h"
#include <link.h>

int main(void) {
    printf("list found: %s\n", yes_no(_r_debug.r_map != NULL));
    sum_yields(open_lua_library("liblua5.4.so.0"));
    return 0;
}
