#include "cli/inspect/runtimes.h"

#include <string.h>

#include "cli/process/program.h"
#include "src/lua/texts.h"

#define MAX_RUNTIMES UINT8_MAX
#define MAX_COPY (UINT64_C(1) << 30)

static bool identify_file(const char *path, struct lp_lua_api *api) {
    struct lp_elf elf;
    if (!lp_program_open(path, &elf)) return false;
    lp_program_find_lua(&elf, api);
    /* Without lua_gettop, the symbols may only be wrappers of a Lua's, as our library's are. */
    bool found =
        (api->family && api->address[LP_API_lua_gettop]) || lp_elf_find_lua_by_texts(&elf, api);
    lp_program_close(&elf);
    return found;
}

/* For a file that is deleted or closed to us. */
static bool identify_memory(pid_t pid, const struct lp_mapping *mapping, struct lp_lua_api *api) {
    size_t size = mapping->end - mapping->start;
    if (mapping->rights[0] != 'r' || mapping->rights[1] == 'w' || size > MAX_COPY) return false;
    void *bytes = lp_alloc(size);
    bool found = lp_lua_api_from_texts(api, bytes, lp_copy_from(pid, mapping->start, bytes, size));
    free(bytes);
    return found;
}

bool lp_runtime_in(const struct lp_maps *maps, const struct lp_mapping *code,
                   struct lp_found_runtime *runtime) {
    const struct lp_mapping *first = code, *last = code;
    while (first > maps->all.items && first->offset && lp_mapping_same_file(first - 1, code))
        first--;
    while (last + 1 < maps->all.items + maps->all.count && last[1].offset &&
           lp_mapping_same_file(last + 1, code))
        last++;
    struct lp_lua_api api = {0};
    char *path = lp_mapping_file(maps, code);
    bool found = path && identify_file(path, &api);
    for (const struct lp_mapping *at = first; !path && !found && at <= last; at++)
        found = identify_memory(maps->pid, at, &api);
    free(path);
    if (!found) return false;
    *runtime = (struct lp_found_runtime){lp_lua_stock_layout(api.family, api.release),
                                         .file = lp_copy(code->path), .start = first->start,
                                         .end = last->end};
    memcpy(runtime->version, api.version, sizeof runtime->version);
    return true;
}

void lp_find_runtimes(struct lp_inspection *inspection) {
    struct lp_found_runtime runtime;
    LP_EACH (mapping, inspection->maps.all)
        if (lp_mapping_starts_code(&inspection->maps, mapping) &&
            inspection->runtimes.count < MAX_RUNTIMES &&
            lp_runtime_in(&inspection->maps, mapping, &runtime))
            *LP_APPEND(inspection->runtimes) = runtime;
}
