#include "cli/inspect/search.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/io/progress.h"
#include "src/lua/collector.h"
#include "src/lua/fit.h"
#include "src/lua/roots.h"

#define RUN_PAGES 64
#define MAP_PAGES 8192                  /* asked about at once */
#define MAX_MAPPING (UINT64_C(1) << 40) /* larger ones are a sanitizer's shadow */
#define IN_USE (UINT64_C(3) << 62)      /* in pagemap: present or swapped */
#define ALLOCATOR_END 96                /* a global state holds its allocator before this */
#define FUNCTIONS_END 384               /* and its other C functions before this */
#define TRIES 16

struct hunt {
    struct lp_inspection *inspection;
    struct lp_memory *memory;
    int pagemap;
    uint64_t entries[MAP_PAGES];
    uint8_t bytes[RUN_PAGES * LP_PAGE + LP_MAIN_REACH];
};

static bool has_allocator(const struct hunt *search, uint64_t global) {
    for (uint64_t at = global; at < global + ALLOCATOR_END; at += 8) {
        const struct lp_mapping *mapping =
            lp_mapping_at(&search->inspection->maps, lp_peek(search->memory, at, 8));
        if (mapping && mapping->rights[2] == 'x') return true;
    }
    return false;
}

/* Among several Luas, a state is taken for that of its allocator or its panic function. */
static bool is_likely_owner(const struct hunt *search, uint64_t global,
                            const struct lp_found_runtime *runtime) {
    for (uint64_t at = global; at < global + FUNCTIONS_END; at += 8)
        if (lp_peek(search->memory, at, 8) - runtime->start < runtime->end - runtime->start)
            return true;
    return false;
}

/* A state that runs may change under any one try. */
static bool adopt(struct hunt *search, struct lp_found_runtime *runtime, uint64_t main,
                  uint64_t global) {
    struct lp_inspection *inspection = search->inspection;
    for (int try = 0; try < TRIES; try++) {
        struct lp_lua_layout layout = runtime->layout;
        if (try) lp_remote_look(inspection->remote, inspection->reader, NULL);
        layout.trust = LP_TRUST_NONE; /* the fit is also the test that this is a state */
        lp_lua_fit(&layout, search->memory, main, false);
        if (!layout.trust || lp_lua_global(&layout, search->memory, main) != global ||
            (runtime->layout.trust &&
             memcmp(layout.state, runtime->layout.state, sizeof layout.state) != 0) ||
            !lp_lua_is_open(&layout, search->memory, main))
            continue;
        if (!runtime->layout.trust) runtime->layout = layout;
        *LP_APPEND(inspection->mains) = (struct lp_found_state){
            main, global, .is_main = true,
            .allocator =
                lp_lua_allocator(lp_lua_global_at(&layout, search->memory, global), search->memory),
            .runtime = (uint8_t)(runtime - inspection->runtimes.items)};
        return true;
    }
    return false;
}

static void examine(struct hunt *search, const uint8_t *bytes, uint64_t address) {
    struct lp_inspection *inspection = search->inspection;
    bool has_signature = false;
    for (int likely = 1; likely >= 0 && (likely || has_signature); likely--)
        LP_EACH (runtime, inspection->runtimes) {
            uint64_t global = lp_lua_main_signature(runtime->layout.family, bytes, address);
            if (!global) continue;
            lp_remote_look(inspection->remote, inspection->reader, NULL);
            if (!has_allocator(search, global)) continue;
            has_signature = true;
            if (is_likely_owner(search, global, runtime) == likely &&
                adopt(search, runtime, address, global))
                return;
        }
}

/* `more` says that the page after the run is in use too. */
static void search_run(struct hunt *search, uint64_t start, size_t size, bool more) {
    size_t done = lp_copy_from(search->inspection->reader, start, search->bytes,
                               size + (more ? LP_MAIN_REACH : 0));
    lp_progress("searching its memory", -1);
    size = LP_MIN(size, done);
    memset(search->bytes + done, 0, size + LP_MAIN_REACH - done);
    for (size_t at = 0; at < size; at += 8)
        if (__builtin_expect(lp_lua_may_be_thread(search->bytes + at), 0))
            examine(search, search->bytes + at, start + at);
}

/* Where the kernel does not say which pages are in use, all are read. */
static void read_entries(struct hunt *search, uint64_t start, size_t count) {
    size_t size = count * sizeof *search->entries;
    if (sysconf(_SC_PAGESIZE) != LP_PAGE ||
        pread(search->pagemap, search->entries, size,
              (off_t)(start / LP_PAGE * sizeof *search->entries)) != (ssize_t)size)
        memset(search->entries, 0xff, size);
}

static void search_mapping(struct hunt *search, const struct lp_mapping *mapping) {
    for (uint64_t start = mapping->start; start < mapping->end; start += MAP_PAGES * LP_PAGE) {
        size_t count = LP_MIN(MAP_PAGES, (mapping->end - start) / LP_PAGE);
        read_entries(search, start, count);
        for (size_t first = 0, end = 0; first < count; first = LP_MAX(end, first + 1)) {
            end = first;
            while (end < count && end - first < RUN_PAGES && search->entries[end] & IN_USE) end++;
            if (end > first)
                search_run(search, start + first * LP_PAGE, (end - first) * LP_PAGE,
                           end == count || search->entries[end] & IN_USE);
        }
    }
}

static void search_mappings(struct hunt *search, char sharing) {
    LP_EACH (mapping, search->inspection->maps.all)
        if (mapping->rights[0] == 'r' && mapping->rights[1] == 'w' &&
            mapping->rights[3] == sharing && mapping->end - mapping->start <= MAX_MAPPING)
            search_mapping(search, mapping);
}

/* Shared memory can be vast, and hardly ever holds a Lua. */
void lp_find_mains(struct lp_inspection *inspection) {
    char path[32];
    struct hunt *search = lp_alloc(sizeof *search);
    snprintf(path, sizeof path, "/proc/%d/pagemap", inspection->reader);
    search->inspection = inspection;
    search->memory = &inspection->remote->memory;
    search->pagemap = open(path, O_RDONLY | O_CLOEXEC);
    search_mappings(search, 'p');
    if (!inspection->mains.count) search_mappings(search, 's');
    if (search->pagemap >= 0) close(search->pagemap);
    free(search);
}
