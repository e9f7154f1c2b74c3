#include "src/lua/api.h"

#include "src/wire/text.h"

#define NAME(name, handler) #name,
const char *const lp_api_names[LP_API_COUNT] = {LP_LUA_HOOKS(NAME) LP_LUA_OTHERS(NAME)};

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

void lp_lua_api_add(struct lp_lua_api *api, const char *symbol, uint64_t address, uint64_t size) {
    size_t length = 0;
    if (symbol[0] == '_' && symbol[1] == 'Z') { /* _Z, the name's length, the name, its types */
        for (symbol += 2; is_digit(*symbol) && length < 100; symbol++)
            length = length * 10 + (size_t)(*symbol - '0');
        if (strnlen(symbol, length) < length || strncmp(symbol + length, "P9lua_State", 11) != 0 ||
            strchr(symbol, '.'))
            return;
    }
    if (symbol[0] != 'l' || symbol[1] != 'u' || symbol[2] != 'a') return;
    if (!length) length = strlen(symbol);
    for (int i = 0; i < LP_API_COUNT; i++)
        if (strncmp(symbol, lp_api_names[i], length) == 0 && !lp_api_names[i][length]) {
            api->address[i] = address;
            api->size[i] = (uint32_t)size;
        }
}

static enum lp_lua_family family_by_names(const uint64_t *has) {
    if (has[LP_API_luaL_openselectedlibs]) return LP_LUA_55;
    if (has[LP_API_lua_newuserdatauv]) return LP_LUA_54;
    if (has[LP_API_lua_rotate]) return LP_LUA_53;
    if (has[LP_API_lua_pcallk]) return LP_LUA_52;
    /* Luau has the first two, with other arguments and other structures. */
    return has[LP_API_lua_load] && has[LP_API_lua_pcall] && has[LP_API_lua_getstack] ? LP_LUA_51
                                                                                     : LP_LUA_NONE;
}

static void identify_puc(struct lp_lua_api *api, const char *ident) {
    const char *stated = strstr(ident, "Lua 5.");
    api->version[0] = '\0';
    api->release = 9; /* unless it is stated: the latest */
    if (stated) {
        lp_append_part(api->version, sizeof api->version, stated,
                       4 + strspn(stated + 4, "0123456789."));
        if (stated[6] < '1' || stated[6] > '5' || is_digit(stated[7])) return;
        api->family = (enum lp_lua_family)(LP_LUA_51 + stated[6] - '1');
        if (stated[7] == '.' && is_digit(stated[8]) && !is_digit(stated[9]))
            api->release = (unsigned)(stated[8] - '0');
        return;
    }
    api->family = family_by_names(api->address);
    lp_append(api->version, sizeof api->version, api->family ? "Lua 5." : "unknown Lua");
    if (api->family) lp_append_number(api->version, sizeof api->version, api->family);
}

void lp_lua_api_state(struct lp_lua_api *api, bool is_jit, const char *ident) {
    if (!is_jit) {
        identify_puc(api, ident);
        return;
    }
    api->family = LP_LUA_JIT;
    api->version[0] = '\0';
    if (strncmp(ident, "LuaJIT ", 7) != 0) ident = "LuaJIT 2";
    lp_append_part(api->version, sizeof api->version, ident, 7 + strcspn(ident + 7, " \n"));
}

void lp_lua_api_identify(struct lp_lua_api *api, const char *ident) {
    if (api->address[LP_API_lua_resume])
        lp_lua_api_state(api, api->address[LP_API_luaJIT_setmode] != 0, ident);
}
