#include "src/lua/texts.h"

#include "src/wire/text.h"

/* Of each version, the first of these messages that it has. The linker may drop the texts that
 * state the version, but not these. The first letter is left off, so that this table is no Lua. */
static const struct mark {
    char first, rest[48];
    char stated[24], fallback[12];
} marks[] = {
    {'a', "ttempt to yield across C-call", "LuaJIT 2.", "LuaJIT 2"},
    {'g', "lobal '%s' already defined", "$LuaVersion: Lua 5.5", "Lua 5.5"},
    {'v', "ariable '%s' got a non-closable value", "$LuaVersion: Lua 5.4", "Lua 5.4"},
    {'n', "umber%s has no integer representation", "$LuaVersion: Lua 5.3", "Lua 5.3"},
    {'a', "ttempt to yield from outside a coroutine", "$LuaVersion: Lua 5.2", "Lua 5.2"},
    {'a', "ttempt to yield across metamethod/C-call", "$Lua: Lua 5.1", "Lua 5.1"},
};

static const char *find(const void *bytes, size_t size, const char *text) {
    return memmem(bytes, size, text, strlen(text));
}

static bool has_mark(const struct mark *mark, const void *bytes, size_t size) {
    char text[1 + sizeof mark->rest] = "?";
    lp_append(text, sizeof text, mark->rest);
    *(volatile char *)text = mark->first;
    return find(bytes, size, text)  != NULL;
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
