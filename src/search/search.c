#include "src/search/search.h"

#include <string.h>

#include "src/search/families.h"

#define LARGEST_LUA (1 << 20)

static void include(struct lp_hidden_lua *lua, struct lp_code code) {
    uint64_t start = lua->end ? LP_MIN(lua->start, code.address) : code.address;
    uint64_t end = LP_MAX(lua->end, code.address + code.size);
    if (end - start > LARGEST_LUA) return;
    lua->start = start;
    lua->end = end;
}

/* A Lua's files are linked side by side, and each library's ends in the function that opens it. */
static void find_extent(const struct lp_lua_search *search, struct lp_hidden_lua *lua) {
    static const char *const texts[] = {"invalid capture index",
                                        "invalid order function for sorting",
                                        "interval is empty",
                                        "lua_debug> ",
                                        "=(load)",
                                        "too many results to resume",
                                        "PANIC: unprotected error"};
    for (size_t i = 0; i < LP_API_COUNT; i++)
        if (search->found[i]) include(lua, search->found[i]->code);
    LP_EACH (function, search->atlas.functions)
        for (size_t i = 0; i < LP_COUNT(texts); i++)
            if (lp_has_text(search, function, texts[i])) include(lua, function->code);
    struct lp_hidden_lua core = *lua;
    LP_EACH (row, search->atlas.registrations)
        if (row->function->code.address - core.start < core.end - core.start)
            include(lua, row->opener->code);
}

static bool is_claimed_twice(const struct lp_lua_search *search, size_t function) {
    for (size_t i = 0; i < LP_API_COUNT; i++)
        if (i != function && search->found[i] == search->found[function]) return true;
    return false;
}

static void fill_api(const struct lp_lua_search *search, struct lp_lua_api *api) {
    for (size_t i = 0; i < LP_API_COUNT; i++) {
        if (!search->found[i] || is_claimed_twice(search, i)) continue;
        api->address[i] = search->found[i]->code.address;
        api->size[i] = (uint32_t)search->found[i]->code.size;
    }
    if (!api->address[LP_API_lua_resume]) api->address[LP_API_lua_resume] = search->vm_resume;
    api->resumes_by_helper = search->resumes_by_helper;
}

static const char *find_functions(struct lp_lua_search *search, struct lp_hidden_lua *lua) {
    if (!search->atlas.functions.count) return "it has neither symbols nor unwind tables";
    lp_search_common(search);
    const char *declined =
        search->family == LP_LUA_JIT ? lp_search_jit(search) : lp_search_puc(search);
    find_extent(search, lua);
    if (declined) return declined;
    fill_api(search, &lua->api);
    return lua->api.address[LP_API_lua_resume] ? NULL : LP_RESUME_UNSURE;
}

struct lp_hidden_lua lp_search_lua(const struct lp_elf *file) {
    struct lp_hidden_lua lua = {.declined = "it has no symbols, and is for another processor"};

    if (!lp_elf_find_lua_by_texts(file, &lua.api)) return (struct lp_hidden_lua){0};
    if (((const Elf64_Ehdr *)file->file)->e_machine != lp_translator.machine) return lua;
    struct lp_lua_search search = {.family = lua.api.family};
    lp_atlas_read(&search.atlas, file);
    lua.declined = find_functions(&search, &lua);
    lp_atlas_free(&search.atlas);
    return lua;
}
