#include "src/lua/texts.h"

#include "src/wire/text.h"

/* `capitalised` is the message with its first letter in upper case. The write is volatile so that
 * the compiler does not put the real message into luaprof's own files. */
static bool has_message(const void *bytes, size_t size, const char *capitalised) {
    if (!capitalised[0]) return false;
    char message[sizeof lp_lua_traits->message] = "";
    lp_append(message, sizeof message, capitalised);
    *(volatile char *)message = (char)(capitalised[0] - 'A' + 'a');
    return memmem(bytes, size, message, strlen(message)) != NULL;
}

bool lp_lua_is_mentioned(const void *bytes, size_t size) {
    return has_message(bytes, size, "Attempt to yield across ");
}

bool lp_lua_find_banner(enum lp_lua_family family, const void *bytes, size_t size,
                        char out[LP_BANNER_SIZE]) {
    const char *start = lp_lua_traits[family].banner;
    const char *found = memmem(bytes, size, start, strlen(start));
    out[0] = '\0';
    if (found)
        lp_append_part(out, LP_BANNER_SIZE, found, size - (size_t)(found - (const char *)bytes));
    return found != NULL;
}

bool lp_lua_api_from_texts(struct lp_lua_api *api, const void *bytes, size_t size) {
    enum lp_lua_family family = LP_LUA_FAMILIES - 1;
    if (!has_message(bytes, size, "Perform arithmetic on")) return false;
    while (family && !has_message(bytes, size, lp_lua_traits[family].message)) family--;
    if (!family) return false;
    char banner[LP_BANNER_SIZE];
    lp_lua_find_banner(family, bytes, size, banner);
    memset(api, 0, sizeof *api);
    lp_lua_api_settle(api, family, banner);
    return true;
}
