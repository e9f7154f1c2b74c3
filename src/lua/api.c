#include "src/lua/api.h"

#include "src/wire/text.h"

#define LATEST_RELEASE 9

#define NAME(name, handler) #name,
const char *const lp_api_names[LP_API_COUNT] = {LP_LUA_HOOKS(NAME) "(the collector's step)",
                                                LP_LUA_MEMORY_HOOKS(NAME) LP_LUA_OTHERS(NAME)};

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_named(const char *symbol, size_t length, const char *name) {
    return strncmp(symbol, name, length) == 0 && !name[length];
}

static uint32_t symbol_bit(int family, int symbol) {
    _Static_assert(LP_LUA_FAMILIES * LP_FAMILY_SYMBOLS <= 32, "`seen` has a bit for each");
    return UINT32_C(1) << (family * LP_FAMILY_SYMBOLS + symbol);
}

static void note_telling_symbol(struct lp_lua_api *api, const char *symbol, size_t length) {
    for (int family = 0; family < LP_LUA_FAMILIES; family++)
        for (int i = 0; i < LP_FAMILY_SYMBOLS && lp_lua_traits[family].symbols[i][0]; i++)
            if (is_named(symbol, length, lp_lua_traits[family].symbols[i]))
                api->seen |= symbol_bit(family, i);
}

void lp_lua_api_add(struct lp_lua_api *api, const char *symbol, uint64_t address, uint64_t size) {
    size_t length = 0;
    if (symbol[0] == '_' && symbol[1] == 'Z') { /* _Z, the name's length, the name, its types */
        for (symbol += 2; is_digit(*symbol) && length < 100; symbol++)
            length = length * 10 + (size_t)(*symbol - '0');
        if (strnlen(symbol, length) < length || strchr(symbol, '.') ||
            (strncmp(symbol + length, "P9lua_State", 11) != 0 &&
             !is_named(symbol, length, lp_api_names[LP_API_lua_newstate])))
            return;
    }
    if (symbol[0] != 'l' || symbol[1] != 'u' || symbol[2] != 'a') return;
    if (!length) length = strlen(symbol);
    if (address) note_telling_symbol(api, symbol, length);
    for (int i = 0; i < LP_API_COUNT; i++)
        if (is_named(symbol, length, lp_api_names[i])) {
            api->address[i] = address;
            api->size[i] = (uint32_t)size;
        }
}

static bool has_address(const struct lp_lua_api *api, uint64_t address) {
    for (int i = 0; i < LP_API_COUNT; i++)
        if (api->address[i] == address) return true;
    return false;
}

void lp_lua_api_fill(struct lp_lua_api *api, const struct lp_lua_api *more) {
    if (!api->address[LP_API_lua_resume]) api->resumes_by_helper = more->resumes_by_helper;
    for (int i = 0; i < LP_API_COUNT; i++) {
        if (api->address[i] || has_address(api, more->address[i])) continue;
        api->address[i] = more->address[i];
        api->size[i] = more->size[i];
    }
}

static bool has_symbols_of(const struct lp_lua_api *api, enum lp_lua_family family) {
    for (int i = 0; i < LP_FAMILY_SYMBOLS; i++)
        if (lp_lua_traits[family].symbols[i][0] && !(api->seen & symbol_bit(family, i)))
            return false;
    return lp_lua_traits[family].symbols[0][0] != '\0';
}

enum lp_lua_family lp_lua_api_guess(const struct lp_lua_api *api) {
    enum lp_lua_family family = LP_LUA_FAMILIES - 1;
    while (family && !has_symbols_of(api, family)) family--;
    return family;
}

/* `stated` starts with a version such as "Lua 5.4.6". */
static void settle_as_stated(struct lp_lua_api *api, const char *stated) {
    size_t word = strlen("Lua ");
    lp_append_part(api->version, sizeof api->version, stated,
                   word + strspn(stated + word, "0123456789."));
    api->family = LP_LUA_NONE;
    for (enum lp_lua_family family = LP_LUA_NONE + 1; family < LP_LUA_FAMILIES; family++) {
        size_t length = strlen(lp_lua_traits[family].name);
        if (strncmp(stated, lp_lua_traits[family].name, length) != 0 || is_digit(stated[length]))
            continue;
        const char *rest = stated + length;
        api->family = family;
        if (rest[0] == '.' && is_digit(rest[1]) && !is_digit(rest[2]))
            api->release = (uint8_t)(rest[1] - '0');
    }
}

static void settle_jit(struct lp_lua_api *api, const char *banner) {
    size_t word = strlen("LuaJIT ");
    if (strncmp(banner, "LuaJIT ", word) != 0) banner = lp_lua_traits[LP_LUA_JIT].name;
    lp_append_part(api->version, sizeof api->version, banner, word + strcspn(banner + word, " \n"));
}

void lp_lua_api_settle(struct lp_lua_api *api, enum lp_lua_family guess, const char *banner) {
    api->family = guess;
    api->version[0] = '\0';
    if (guess == LP_LUA_JIT) {
        settle_jit(api, banner);
        return;
    }
    const char *stated = strstr(banner, "Lua 5.");
    api->release = LATEST_RELEASE;
    if (stated)
        settle_as_stated(api, stated);
    else
        lp_append(api->version, sizeof api->version,
                  guess ? lp_lua_traits[guess].name : "unknown Lua");
}

bool lp_lua_is_patched(const struct lp_lua_api *api, enum lp_api hook) {
    if (hook == LP_API_luaL_newstate) return lp_lua_traits[api->family].has_own_allocator;
    return hook != LP_API_lua_yieldk;
}
