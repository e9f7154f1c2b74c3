/* Runs a script in a Lua library reached only through dlopen(RTLD_LOCAL). */
#ifndef CASES_DLOPEN_LUA_H
#define CASES_DLOPEN_LUA_H

#include "common.h"
#include <dlfcn.h>

/* Only for functions whose signatures are the same in Lua 5.3 and 5.4. */
#define LOOKUP(library, name) ((__typeof__(&(name)))dlsym(library, #name))

static inline void *open_lua_library(const char *soname) {
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) exit(EXIT_SKIP);
    return library;
}

static inline void sum_yields(void *library) {
    static const char script[] =
        "local step = coroutine.wrap(function(n)\n"
        "  while true do for _ = 1, 2000 do end n = coroutine.yield(n, 1) end\n"
        "end)\n"
        "local total = 0\n"
        "for i = 1, 2000 do local a, b = step(i) total = total + a + b end\n"
        "print(_VERSION, total)";
    lua_State *L = LOOKUP(library, luaL_newstate)();
    LOOKUP(library, luaL_openlibs)(L);
    CHECK(LOOKUP(library, luaL_loadstring)(L, script) == 0);
    CHECK(LOOKUP(library, lua_pcallk)(L, 0, 0, 0, 0, NULL) == 0);
    LOOKUP(library, lua_close)(L);
}

#endif
