/* api.h: recognises a Lua by the names of its functions. */
#ifndef LP_LUA_API_H
#define LP_LUA_API_H

#include <stdint.h>

#include "src/lua/family.h"

/* X(name, handler): the functions that are hooked. */
#define LP_LUA_HOOKS(X)                                                                            \
    X(lua_resume, resume)                                                                          \
    X(lua_yieldk, yield)                                                                           \
    X(lua_resetthread, reset)                                                                      \
    X(lua_closethread, reset)                                                                      \
    X(lua_close, close)                                                                            \
    X(lua_load, load)                                                                              \
    X(lua_loadx, load)                                                                             \
    X(lua_pcallk, enter)                                                                           \
    X(lua_callk, enter)                                                                            \
    X(lua_pcall, enter)                                                                            \
    X(lua_call, enter)                                                                             \
    X(lua_cpcall, enter)

/* Those that are patched to measure memory. We export none of them. */
#define LP_LUA_MEMORY_HOOKS(X)                                                                     \
    X(lua_gc, )                                                                                    \
    X(lua_newstate, )                                                                              \
    X(luaL_newstate, )                                                                             \
    X(lua_setallocf, )

/* Those that are called, or whose code is read, and the text that states the version. */
#define LP_LUA_OTHERS(X)                                                                           \
    X(lua_getallocf, )                                                                             \
    X(lua_pushlstring, )                                                                           \
    X(lua_pushvfstring, )                                                                          \
    X(lua_pushcclosure, )                                                                          \
    X(lua_newthread, )                                                                             \
    X(lua_status, )                                                                                \
    X(lua_gettop, )                                                                                \
    X(lua_getstack, )                                                                              \
    X(lua_sethook, )                                                                               \
    X(lua_gethook, )                                                                               \
    X(lua_getinfo, )                                                                               \
    X(lua_type, )                                                                                  \
    X(lua_tolstring, )                                                                             \
    X(lua_tothread, )                                                                              \
    X(lua_topointer, )                                                                             \
    X(lua_rawget, )                                                                                \
    X(lua_settop, )                                                                                \
    X(lua_pushnil, )                                                                               \
    X(lua_pushstring, )                                                                            \
    X(lua_pushinteger, )                                                                           \
    X(lua_ident, )

#define LP_API_ENUM(name, handler) LP_API_##name,
enum lp_api {
    LP_LUA_HOOKS(LP_API_ENUM) LP_API_HOOKS,
    LP_API_STEP = LP_API_HOOKS, /* of the collector; it has no symbol */
    LP_LUA_MEMORY_HOOKS(LP_API_ENUM) LP_API_PATCHES,
    LP_API_LAST_PATCH = LP_API_PATCHES - 1,
    LP_LUA_OTHERS(LP_API_ENUM) LP_API_COUNT
};

/* As much as is read of the text in which a Lua states its version. */
#define LP_BANNER_SIZE 64

extern const char *const lp_api_names[LP_API_COUNT];

struct lp_lua_api {
    uint64_t address[LP_API_COUNT]; /* 0 if absent */
    uint32_t size[LP_API_COUNT];
    uint32_t seen;  /* a bit for each of the symbols in each family's traits */
    uint8_t family; /* enum lp_lua_family */
    uint8_t release;
    /* The compiler has inlined lua_resume, and its address is that of the coroutine library's
     * auxresume(L, coroutine, arguments). */
    bool resumes_by_helper;
    char version[48];
};

/* Whether luaprof patches a function in this Lua, if it has one. */
bool lp_lua_is_patched(const struct lp_lua_api *api, enum lp_api hook);

/* Notes one defined symbol, if it is of interest. C++ names are understood. */
void lp_lua_api_add(struct lp_lua_api *api, const char *symbol, uint64_t address, uint64_t size);

/* Adds the functions of `more` that `api` has neither by name nor by address. */
void lp_lua_api_fill(struct lp_lua_api *api, const struct lp_lua_api *more);

/* After the last symbol: the family that they point to, or LP_LUA_NONE. */
enum lp_lua_family lp_lua_api_guess(const struct lp_lua_api *api);

/* Sets the family, release and version of what is known to be a Lua. `banner` is the text in which
 * it states its version, or empty. A version that it states counts for more than the guess. */
void lp_lua_api_settle(struct lp_lua_api *api, enum lp_lua_family guess, const char *banner);

#endif
