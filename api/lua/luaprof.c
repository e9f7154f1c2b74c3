/* luaprof.c: the module "luaprof". No argument is an error, since the program must run the same
 * whether or not it is recorded. */
#include "luaprof.h"

#include "lua/any_lua.h"

EMBED(luaprof_chunk, "lua/luaprof.lua");

struct text {
    const char *bytes;
    size_t length;
};

/* What is neither a string nor a number goes by its type. */
static struct text text_at(lua_State *L, int index) {
    struct text text = {NULL, 0};
    text.bytes = lua_tolstring(L, index, &text.length);
    if (!text.bytes) text.length = strlen(text.bytes = lua_typename(L, lua_type(L, index)));
    return text;
}

static double value_at(lua_State *L, int index) {
    return lua_isnumber(L, index) ? number_at(L, index) : __builtin_nan("");
}

static int begin(lua_State *L, unsigned kind) {
    if (!LUAPROF_LINK) return 0;
    struct text name = text_at(L, 1);
    LUAPROF_CALL(begin_zone(name.bytes, name.length, kind, L));
    return 0;
}

static int begin_zone(lua_State *L) {
    return begin(L, LUAPROF_PLAIN);
}

static int begin_scope(lua_State *L) {
    return begin(L, LUAPROF_SCOPED);
}

static int end_zone(lua_State *L) {
    LUAPROF_CALL(end_zone(LUAPROF_PLAIN, L));
    return 0;
}

/* As __close, its second argument is the error. */
static int end_scope(lua_State *L) {
    LUAPROF_CALL(end_zone(LUAPROF_SCOPED | (lua_type(L, 2) > LUA_TNIL ? LUAPROF_FAILED : 0), L));
    return 0;
}

static int count(lua_State *L) {
    if (!LUAPROF_LINK) return 0;
    struct text name = text_at(L, 1);
    LUAPROF_CALL(count(name.bytes, name.length, lua_type(L, 2) > LUA_TNIL ? value_at(L, 2) : 1));
    return 0;
}

static int gauge(lua_State *L) {
    if (!LUAPROF_LINK) return 0;
    struct text name = text_at(L, 1);
    LUAPROF_CALL(gauge(name.bytes, name.length, value_at(L, 2)));
    return 0;
}

static int frame(lua_State *L) {
    (void)L;
    luaprof_frame();
    return 0;
}

static int log_text(lua_State *L) {
    if (!LUAPROF_LINK) return 0;
    struct text text = text_at(L, 1);
    LUAPROF_CALL(log(text.bytes, text.length));
    return 0;
}

static int name(lua_State *L) {
    if (!LUAPROF_LINK) return 0;
    struct text text = lua_type(L, 1) > LUA_TNIL ? text_at(L, 1) : (struct text){"", 0};
    LUAPROF_CALL(name(text.bytes, text.length, 0));
    return 0;
}

static int input(lua_State *L) {
    char line[LUAPROF_LINE_SIZE];
    lua_pushstring(L, luaprof_input(line) ? line : NULL);
    return 1;
}

static int is_recording(lua_State *L) {
    lua_pushboolean(L, luaprof_is_recording());
    return 1;
}

MODULE lua_function luaopen_luaprof;

int luaopen_luaprof(lua_State *L) {
    load_chunk(L, luaprof_chunk, strlen(luaprof_chunk));
    lua_createtable(L, 0, 10);
    set_function(L, "begin_zone", begin_zone);
    set_function(L, "end_zone", end_zone);
    set_function(L, "zone", begin_scope);
    set_function(L, "count", count);
    set_function(L, "gauge", gauge);
    set_function(L, "frame", frame);
    set_function(L, "log", log_text);
    set_function(L, "name", name);
    set_function(L, "input", input);
    set_function(L, "is_recording", is_recording);
    lua_createtable(L, 0, 2); /* the scope, which is its own metatable */
    set_function(L, "close", end_scope);
    set_function(L, "__close", end_scope);
    lua_pushvalue(L, -1);
    lua_setmetatable(L, -2);
#ifdef LUAPROF_TEXT
    lua_pushlightuserdata(L, (void *)&luaprof_link);
#else
    lua_pushnil(L);
#endif
    return call_chunk(L, 3);
}
