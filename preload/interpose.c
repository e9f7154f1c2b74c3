/* interpose.c: an export catches every Lua in the process, even one loaded with RTLD_LOCAL or
 * told apart only by symbol versions. With several, each call goes to the one that the dynamic
 * linker would have chosen for its caller. */
#include "preload/interpose.h"

#include <unistd.h>

#include "preload/loader_lock.h"
#include "preload/lua_hooks.h"
#include "preload/patch.h"
#include "preload/thread.h"

#define CACHED_CALLERS 64

struct search {
    uint64_t caller;
    const char *name;
    struct lp_dynamic object; /* the caller's */
    /* If it names the function, the answer holds for its later calls. */
    const Elf64_Sym *reference;
    struct lp_runtime *best;
    int score;
};

static bool contains(const struct lp_image *image, uint64_t address) {
    return lp_image_bytes(image, address - image->bias, PF_X).size > 0;
}

/* In the linker's order: libraries loaded at start, then the caller and what it needs. A tail
 * call hides its caller, and most likely belongs to the Lua that is running. */
static int merit(const struct lp_runtime *runtime, struct lp_dynamic caller,
                 const Elf64_Sym *reference, const char *name) {
    struct lp_dynamic library = lp_dynamic_of(&runtime->image);
    const Elf64_Sym *definition = lp_dynamic_lookup(library, name);
    bool running = lp_self.state && lp_runtime_of(lp_self.state) == runtime;
    if (!definition) return 0;
    if (!reference) return library.entries == caller.entries ? 4 : running ? 3 : 2;
    const char *wanted = lp_dynamic_version(caller, reference);
    const char *offered = lp_dynamic_version(library, definition);
    if (wanted && offered && strcmp(wanted, offered) != 0) return 1;
    if (runtime->from_start) return 6;
    if (library.entries == caller.entries) return 5;
    return lp_dynamic_needs(caller, library) ? 4 : running ? 3 : 2;
}

/* The table lags behind the loader, so only a Lua that is on the loader's list may be read. */
static int consider(struct dl_phdr_info *info, size_t size, void *data) {
    struct search *search = data;
    struct lp_runtime *runtime = lp_runtime_with(info->dlpi_phdr);
    (void)size;
    int score = runtime && runtime->exported
                    ? merit(runtime, search->object, search->reference, search->name)
                    : 0;
    if (score <= search->score) return 0;
    search->score = score;
    search->best = runtime;
    return 0;
}

static int find_caller(struct dl_phdr_info *info, size_t size, void *data) {
    struct search *search = data;
    struct lp_image image = lp_loaded_image(info);
    (void)size;
    if (!contains(&image, search->caller)) return 0;
    search->object = lp_dynamic_of(&image);
    search->reference = lp_dynamic_reference(search->object, search->name);
    return 1;
}

static LP_NOINLINE struct lp_runtime *resolve(enum lp_api hook, uint64_t caller) {
    /* An entry is the caller, the low bits of `changes`, and the runtime's number. */
    static _Atomic uint64_t cache[CACHED_CALLERS];
    struct lp_runtime *first = &lp_runtimes.all[0];
    if (first->permanent && first->exported && contains(&first->image, caller) && first->real[hook])
        return first;
    if (!lp_runtimes.complete) lp_runtimes_refresh();
    _Atomic uint64_t *entry = &cache[lp_mix(caller, hook) % CACHED_CALLERS];
    uint64_t key = caller << 12 | (LP_LOAD(lp_runtimes.changes) & 0xfff), known = LP_LOAD(*entry);
    if (known / LP_MAX_RUNTIMES == key) return &lp_runtimes.all[known % LP_MAX_RUNTIMES];
    struct search search = {.caller = caller, .name = lp_api_names[hook]};
    lp_loader_walk_begin();
    dl_iterate_phdr(find_caller, &search);
    dl_iterate_phdr(consider, &search);
    lp_loader_walk_end();
    if (search.best && search.reference)
        LP_STORE(*entry, key * LP_MAX_RUNTIMES + (uint64_t)(search.best - lp_runtimes.all));
    return search.best;
}

/* Where a call goes that we do not handle: LuaJIT's resumes are seen deeper down. */
static LP_NOINLINE lp_lua_call *unhandled(const struct lp_runtime *runtime, enum lp_api hook) {
    if (!runtime || !runtime->real[hook]) return (lp_lua_call *)lp_real_find(lp_api_names[hook]);
    return (lp_lua_call *)(runtime->image.bias + runtime->api.address[hook]);
}

static inline bool is_handled(const struct lp_runtime *runtime, enum lp_api hook) {
    return runtime && runtime->real[hook] && runtime->api.family &&
           (hook != LP_API_lua_resume || runtime->api.family != LP_LUA_JIT);
}

/* The arguments wait in memory, or the usual case would pay for saving registers too. */
#define DEFINE_EXPORT(name, handler)                                                               \
    LP_EXPORT lp_lua_call name;                                                                    \
    long name(uint64_t state, long b, long c, long d, long e, long f) {                            \
        struct lp_runtime *runtime = LP_LOAD(lp_runtimes.sole);                                    \
        if (LP_LIKELY(is_handled(runtime, LP_API_##name)))                                         \
            return lp_hook_##name(state | runtime->tag, b, c, d, e, f);                            \
        volatile long a2 = (long)state, b2 = b, c2 = c, d2 = d, e2 = e, f2 = f;                    \
        if (!runtime) runtime = resolve(LP_API_##name, (uint64_t)__builtin_return_address(0));     \
        bool handled = is_handled(runtime, LP_API_##name);                                         \
        uint64_t tag = handled ? runtime->tag : 0;                                                 \
        lp_lua_call *next = handled ? lp_hook_##name : unhandled(runtime, LP_API_##name);          \
        return next((uint64_t)a2 | tag, b2, c2, d2, e2, f2);                                       \
    }
LP_LUA_HOOKS(DEFINE_EXPORT)

static bool is_provided(enum lp_api hook) {
    for (int i = 0; i < LP_MAX_RUNTIMES; i++) {
        const struct lp_runtime *runtime = &lp_runtimes.all[i];
        if (runtime->exported &&
            lp_dynamic_lookup(lp_dynamic_of(&runtime->image), lp_api_names[hook]))
            return true;
    }
    return false;
}

static bool is_read_only(const struct lp_image *image, const void *address) {
    const Elf64_Phdr *constants = lp_image_segment(image, PT_GNU_RELRO);
    uint64_t start = constants ? image->bias + constants->p_vaddr : 0, at = (uint64_t)address;
    return constants && at >= start &&
           at < ((start + constants->p_memsz) & -(uint64_t)getpagesize());
}

static void clear_slot(const struct lp_image *image, uint64_t *slot) {
    if (!is_read_only(image, slot)) {
        if (lp_image_bytes(image, (uint64_t)slot - image->bias, PF_W).size) *slot = 0;
    } else if (lp_patch_unprotect(slot, sizeof *slot, true)) {
        *slot = 0;
        lp_patch_unprotect(slot, sizeof *slot, false);
    }
}

/* A weak reference asks whether this Lua has a function, and the loader has answered with ours. */
static int clear_weak_references(struct dl_phdr_info *info, size_t size, void *absent) {
    struct lp_image image = lp_loaded_image(info);
    size_t cursor = 0;
    (void)size;
    for (uint64_t *slot; (slot = lp_dynamic_next_weak_slot(lp_dynamic_of(&image), &cursor));)
        for (int hook = 0; hook < LP_API_HOOKS && *slot; hook++)
            if (*slot == ((const uint64_t *)absent)[hook]) clear_slot(&image, slot);
    return 0;
}

/* The loader passes over a symbol whose value is 0. The library is linked with its symbol table
 * on pages that hold no code. */
static bool withdraw(bool all) {
    const struct link_map *map = lp_dynamic_self();
    if (!map) return false;
    struct lp_dynamic self = {map->l_ld, map->l_addr};
    struct lp_symbols symbols = lp_dynamic_symbols(self);
    size_t size = symbols.count * sizeof *symbols.table;
    if (!lp_patch_unprotect(symbols.table, size, true)) return false;
    uint64_t absent[LP_API_HOOKS] = {0};
    for (int hook = 0; hook < LP_API_HOOKS; hook++) {
        Elf64_Sym *symbol = (Elf64_Sym *)lp_dynamic_lookup(self, lp_api_names[hook]);
        if (symbol && !is_provided(hook)) absent[hook] = self.bias + symbol->st_value;
        if (symbol && (all || absent[hook])) symbol->st_value = 0;
    }
    lp_patch_unprotect(symbols.table, size, false);
    dl_iterate_phdr(clear_weak_references, absent);
    return true;
}

void lp_interpose_trim(void) {
    if (lp_runtimes.watching) withdraw(false);
}

void lp_interpose_retire(void) {
    lp_runtimes_list();
    if (withdraw(true)) lp_runtimes_complete();
}
