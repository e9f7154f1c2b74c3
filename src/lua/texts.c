#include "src/lua/texts.h"

#include <string.h>

#include "src/wire/text.h"

/* A Lua is of the first version here whose message it has. The linker may drop the text that states
 * the version, but not these. Their first letters stand apart, so that this table is no Lua. */
static const struct mark {
    char rest[48], first;
    char stated[24], fallback[12];
} marks[] = {
    {"ttempt to yield across C-call", 'a', "LuaJIT 2.", "LuaJIT 2"},
    {"lobal '%s' already defined", 'g', "$LuaVersion: Lua 5.5", "Lua 5.5"},
    {"ariable '%s' got a non-closable value", 'v', "$LuaVersion: Lua 5.4", "Lua 5.4"},
    {"umber%s has no integer representation", 'n', "$LuaVersion: Lua 5.3", "Lua 5.3"},
    {"ttempt to yield from outside a coroutine", 'a', "$LuaVersion: Lua 5.2", "Lua 5.2"},
    {"ttempt to yield across metamethod/C-call", 'a', "$Lua: Lua 5.1", "Lua 5.1"},
};

static const char *find(const void *bytes, size_t size, const char *text) {
    return memmem(bytes, size, text, strlen(text));
}

static bool has_mark(const struct mark *mark, const void *bytes, size_t size) {
    char text[1 + sizeof mark->rest] = "?";
    lp_append(text, sizeof text, mark->rest);
    *(volatile char *)text = mark->first;
    return find(bytes, size, text) != NULL;
}

bool lp_lua_api_from_texts(struct lp_lua_api *api, const void *bytes, size_t size) {
    const struct mark *mark = marks, *end = marks + sizeof marks / sizeof *marks;
    if (!find(bytes, size, "perform arithmetic on")) return false;
    while (mark < end && !has_mark(mark, bytes, size)) mark++;
    if (mark == end) return false;
    char ident[64] = "";
    const char *stated = find(bytes, size, mark->stated);
    if (stated)
        lp_append_part(ident, sizeof ident, stated, size - (size_t)(stated - (const char *)bytes));
    memset(api, 0, sizeof *api);
    lp_lua_api_state(api, mark == marks, stated ? ident : mark->fallback);
    return true;
}
