/* any_lua.h: the part of Lua's C API that is the same from 5.1 to 5.5 and in LuaJIT.
 *
 * So one build of a module serves them all, and needs no Lua's headers. Upvalues and the registry
 * have other indexes in each version, and are left to a chunk of Lua that the module carries.
 */
#ifndef LUAPROF_ANY_LUA_H
#define LUAPROF_ANY_LUA_H

#include <stddef.h>
#include <stdint.h>

typedef struct lua_State lua_State;
typedef int lua_function(lua_State *L);

enum { LUA_TNONE = -1, LUA_TNIL };

void lua_createtable(lua_State *L, int items, int fields);
void lua_pushcclosure(lua_State *L, lua_function *function, int upvalues);
void lua_pushboolean(lua_State *L, int value);
void lua_pushlightuserdata(lua_State *L, void *pointer);
void lua_pushnil(lua_State *L);
void lua_pushnumber(lua_State *L, double number);
void lua_pushstring(lua_State *L, const char *text);
void lua_pushvalue(lua_State *L, int index);
void lua_setfield(lua_State *L, int index, const char *key);
int lua_setmetatable(lua_State *L, int index);
void lua_settop(lua_State *L, int index);
int lua_isnumber(lua_State *L, int index);
int lua_type(lua_State *L, int index);
const char *lua_typename(lua_State *L, int type);
const char *lua_tolstring(lua_State *L, int index, size_t *length);
int lua_error(lua_State *L);

/* Each Lua has either the first three or the others. */
#define OPTIONAL __attribute__((weak))
OPTIONAL void lua_call(lua_State *L, int arguments, int results);
OPTIONAL double lua_tonumber(lua_State *L, int index);
OPTIONAL int luaL_loadbuffer(lua_State *L, const char *code, size_t size, const char *name);
OPTIONAL void lua_callk(lua_State *L, int arguments, int results, intptr_t context, void *then);
OPTIONAL double lua_tonumberx(lua_State *L, int index, int *is_number);
OPTIONAL int luaL_loadbufferx(lua_State *L, const char *code, size_t size, const char *name,
                              const char *mode);

#define MODULE __attribute__((visibility("default")))

/* With link-time optimization the assembler runs late, and gets no -I. */
#ifndef API_FOLDER
#define API_FOLDER ""
#endif

/* Defines `name`, the text of a file under api/. */
#define EMBED(name, file)                                                                          \
    extern __attribute__((visibility("hidden"))) const char name[];                                \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name                    \
            ": .incbin \"" API_FOLDER file "\"\n.byte 0\n.popsection")

static inline double number_at(lua_State *L, int index) {
    return lua_tonumber ? lua_tonumber(L, index) : lua_tonumberx(L, index, NULL);
}

/* Sets a field of the table on top. */
static inline void set_function(lua_State *L, const char *key, lua_function *function) {
    lua_pushcclosure(L, function, 0);
    lua_setfield(L, -2, key);
}

/* Pushes the module's chunk, which reports take for library code by its name. */
static inline void load_chunk(lua_State *L, const char *code, size_t size) {
    lua_pushstring(L, "0.5");
    if (number_at(L, -1) != 0.5) {
        lua_pushstring(L, "luaprof's modules need a Lua whose numbers are doubles");
        lua_error(L);
    }
    if (lua_tonumber ? luaL_loadbuffer(L, code, size, "=(luaprof)")
                     : luaL_loadbufferx(L, code, size, "=(luaprof)", "t"))
        lua_error(L);
}

static inline int call_chunk(lua_State *L, int arguments) {
    if (lua_tonumber)
        lua_call(L, arguments, 1);
    else
        lua_callk(L, arguments, 1, 0, NULL);
    return 1;
}

#endif
