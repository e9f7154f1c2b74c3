#include "cli/native/hidden.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/native/symbols.h"
#include "cli/process/program.h"
#include "src/base/map.h"
#include "src/elf/answers.h"

static const struct lp_hidden_file unreadable;

static struct {
    LP_ARRAY(struct lp_hidden_file *) all;
    struct lp_map numbers; /* by key, to a place plus 1 */
} known;

static struct lp_lua_api named_functions(const char *file, pid_t pid, const char *path) {
    struct lp_lua_api api = {0};
    struct lp_symbol_table symbols;
    int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return api;
    lp_symbol_table_read(&symbols, fd, pid, path);
    LP_EACH (symbol, symbols.all)
        lp_lua_api_add(&api, symbols.names.items + symbol->name, symbol->start, symbol->size);
    lp_symbol_table_free(&symbols);
    close(fd);
    return api;
}

/* A symbol counts for more than a search, which adds the functions that have none. */
static void prefer_symbols(struct lp_hidden_file *hidden, const struct lp_lua_api *named) {
    struct lp_lua_api *api = &hidden->lua.api, searched = *api;
    for (size_t i = 0; i < LP_API_COUNT; i++) api->address[i] = api->size[i] = 0;
    lp_lua_api_fill(api, named);
    lp_lua_api_fill(api, &searched);
    hidden->has_debug_file = named->address[LP_API_lua_resume];
    if (hidden->has_debug_file) hidden->lua.declined = NULL;
}

static struct lp_hidden_file *examine(const struct lp_elf *elf, const char *file, pid_t pid,
                                      const char *path) {
    struct lp_hidden_file *hidden = lp_alloc(sizeof *hidden);
    hidden->key = lp_elf_key(elf);
    hidden->lua = lp_search_lua(elf);
    if (!hidden->lua.api.family) return hidden;
    struct lp_lua_api named = named_functions(file, pid, path);
    prefer_symbols(hidden, &named);
    hidden->answer = lp_answer_of(elf, &hidden->lua.api, hidden->lua.declined);
    return hidden;
}

static bool has_symbols(const struct lp_elf *elf) {
    struct lp_lua_api api;
    lp_elf_find_lua(elf, lp_elf_symbols(elf, SHT_DYNSYM), &api);
    if (!api.version[0]) lp_elf_find_lua(elf, lp_elf_symbols(elf, SHT_SYMTAB), &api);
    return api.version[0];
}

/* Stripping leaves the key as it is, so what a file's symbols say is not kept under that. */
const struct lp_hidden_file *lp_hidden_in(const char *file, pid_t pid, const char *path) {
    struct lp_elf elf;
    if (!file || !lp_program_open(file, &elf)) return &unreadable;
    uint64_t key = lp_elf_key(&elf);
    uint32_t number = lp_map_get(&known.numbers, key);
    if (!number && !has_symbols(&elf)) {
        *LP_APPEND(known.all) = examine(&elf, file, pid, path);
        lp_map_put(&known.numbers, key, number = (uint32_t)known.all.count);
    }
    lp_program_close(&elf);
    return number ? known.all.items[number - 1] : &unreadable;
}

const struct lp_hidden_file *lp_hidden_in_mapping(const struct lp_maps *maps,
                                                  const struct lp_mapping *mapping) {
    char *file = mapping ? lp_mapping_file(maps, mapping) : NULL;
    const struct lp_hidden_file *hidden = lp_hidden_in(file, maps->pid, file ? mapping->path : "");
    free(file);
    return hidden;
}

void lp_answers_post(struct lp_answers *answers, uint64_t key, const struct lp_answer *answer) {
    static size_t posted;
    size_t place = LP_ANSWERS;
    for (size_t i = LP_ANSWERS; i--;) {
        if (answers->keys[i] == key) return;
        if (!answers->keys[i]) place = i;
    }
    if (place == LP_ANSWERS) place = posted++ % LP_ANSWERS;
    answers->keys[place] = 0;
    atomic_thread_fence(memory_order_release);
    answers->all[place] = *answer;
    answers->keys[place] = key;
}

void lp_answers_post_all(struct lp_answers *answers, const struct lp_maps *maps) {
    LP_EACH (mapping, maps->all) {
        if (!lp_mapping_starts_code(maps, mapping)) continue;
        const struct lp_hidden_file *hidden = lp_hidden_in_mapping(maps, mapping);
        if (answers && hidden->lua.api.family)
            lp_answers_post(answers, hidden->key, &hidden->answer);
    }
}
