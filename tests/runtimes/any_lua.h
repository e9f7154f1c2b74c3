/* any_lua.h: what the small hosts need, alike in every Lua. */
#ifndef TESTS_ANY_LUA_H
#define TESTS_ANY_LUA_H

#include <stdio.h>
#include <stdlib.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static inline _Noreturn void fail(int line, const char *condition) {
    fprintf(stderr, "line %d: failed: %s\n", line, condition);
    exit(99);
}

static inline lua_State *new_lua(void) {
    lua_State *L = luaL_newstate();
    CHECK(L != NULL);
    luaL_openlibs(L);
    return L;
}

static inline lua_State *new_state(lua_Alloc allocate, void *data) {
#if LUA_VERSION_NUM >= 505
    return lua_newstate(allocate, data, 0);
#else
    return lua_newstate(allocate, data);
#endif
}

static inline int resume(lua_State *co, int arguments) {
#if LUA_VERSION_NUM >= 504
    int results;
    return lua_resume(co, NULL, arguments, &results);
#elif LUA_VERSION_NUM >= 502
    return lua_resume(co, NULL, arguments);
#else
    return lua_resume(co, arguments);
#endif
}

#endif
