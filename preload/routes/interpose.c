/* interpose.c: an export catches every Lua in the process, even one loaded with RTLD_LOCAL or
 * told apart only by symbol versions. With several, each call goes to the one that the dynamic
 * linker would have chosen for its caller. That takes no lock of the loader, which a forked child
 * may find held for good. */
#include "preload/routes/interpose.h"

#include <unistd.h>

#include "preload/core/thread.h"
#include "preload/loader/callers.h"
#include "preload/loader/patch.h"
#include "preload/loader/real.h"
#include "preload/lua/hooks.h"
#include "preload/routes/discover.h"
#include "src/lua/behaviour.h"

#define CACHED_CALLERS 64
#define MOST_EXPORTS 256

/* How well a Lua suits a caller, worst first, as the dynamic linker would rank it. A tail call
 * hides its caller, and most likely belongs to the Lua that is running. */
enum merit { ABSENT, OTHER_VERSION, LOADED, RUNNING, NEEDED, OWN, FROM_START };

struct choice {
    struct lp_runtime *runtime;
    enum merit merit;
    bool holds; /* for the caller's later calls, since it names the function */
};

static bool contains(const struct lp_elf *elf, uint64_t address) {
    return lp_elf_bytes(elf, address - elf->bias, PF_X).size > 0;
}

static enum merit merit_of(const struct lp_runtime *runtime, enum lp_api hook,
                           struct lp_dynamic caller, const Elf64_Sym *reference) {
    if (!runtime->exported || !runtime->defines[hook]) return ABSENT;
    enum merit least = lp_self.state && lp_runtime_of(lp_self.state) == runtime ? RUNNING : LOADED;
    if (!reference) return runtime->entries == caller.entries ? OWN : least;
    uint64_t wanted = lp_dynamic_version(caller, reference), offered = runtime->versions[hook];
    if (wanted && offered && wanted != offered) return OTHER_VERSION;
    if (runtime->from_start) return FROM_START;
    if (runtime->entries == caller.entries) return OWN;
    return lp_dynamic_needs(caller, runtime->name) ? NEEDED : least;
}

static struct choice choose(enum lp_api hook, struct lp_dynamic caller) {
    const Elf64_Sym *reference = lp_dynamic_reference(caller, lp_api_names[hook]);
    struct choice best = {.holds = reference};
    for (struct lp_runtime *each = lp_runtimes.all; each < lp_runtimes.all + LP_MAX_RUNTIMES;
         each++) {
        enum merit merit = merit_of(each, hook, caller, reference);
        if (merit > best.merit ||
            (merit && merit == best.merit && each->order < best.runtime->order))
            best = (struct choice){each, merit, reference};
    }
    return best;
}

/* An entry is the caller, the low bits of `changes`, whether it outlasts any change, and the
 * runtime's number. */
static _Atomic uint64_t choices[CACHED_CALLERS];

static uint64_t key_of(uint64_t caller, bool is_final) {
    return caller << 12 | (is_final ? 0 : (LP_LOAD(lp_runtimes.changes) & 0x7ff) << 1 | 1);
}

static struct lp_runtime *recall(enum lp_api hook, uint64_t caller, uint64_t key) {
    uint64_t known = LP_LOAD(choices[lp_mix(caller, hook) % CACHED_CALLERS]);
    return known / LP_MAX_RUNTIMES == key ? &lp_runtimes.all[known % LP_MAX_RUNTIMES] : NULL;
}

static struct lp_runtime *remember(enum lp_api hook, uint64_t caller, uint64_t key,
                                   struct choice choice) {
    if (choice.runtime && choice.holds)
        LP_STORE(choices[lp_mix(caller, hook) % CACHED_CALLERS],
                 key * LP_MAX_RUNTIMES + (uint64_t)(choice.runtime - lp_runtimes.all));
    return choice.runtime;
}

/* A caller that came with the program, bound to a Lua that did too, keeps that Lua whatever is
 * loaded later. */
static struct lp_runtime *resolve_for_good(enum lp_api hook, uint64_t caller) {
    struct lp_dynamic object = lp_permanent_caller_at(caller);
    struct choice choice = object.entries ? choose(hook, object) : (struct choice){0};
    if (choice.merit != FROM_START || !choice.runtime->permanent) return NULL;
    return remember(hook, caller, key_of(caller, true), choice);
}

/* Only where the loader does not tell us of changes may its list have to be read again. */
static LP_NOINLINE struct lp_runtime *resolve(enum lp_api hook, uint64_t caller) {
    struct lp_runtime *first = &lp_runtimes.all[0], *found;
    if (first->permanent && first->exported && contains(&first->elf, caller) && first->real[hook])
        return first;
    if (!lp_runtimes.complete) {
        if ((found = recall(hook, caller, key_of(caller, true))) ||
            (found = resolve_for_good(hook, caller)))
            return found;
        lp_discover_refresh();
    }
    uint64_t key = key_of(caller, false);
    found = recall(hook, caller, key);
    return found ? found : remember(hook, caller, key, choose(hook, lp_caller_at(caller)));
}

/* Where a call goes that we do not handle: LuaJIT's resumes are seen deeper down. */
static LP_NOINLINE lp_lua_call *unhandled(const struct lp_runtime *runtime, enum lp_api hook) {
    if (!runtime || !runtime->real[hook]) return (lp_lua_call *)lp_real_find(lp_api_names[hook]);
    return (lp_lua_call *)(runtime->elf.bias + runtime->api.address[hook]);
}

static inline bool is_handled(const struct lp_runtime *runtime, enum lp_api hook) {
    return runtime && runtime->real[hook] && runtime->api.family &&
           (hook != LP_API_lua_resume || lp_lua_resumes_through_api(runtime->api.family));
}

/* The slow path keeps the arguments in volatile variables. Otherwise the compiler would save
 * registers for them on the fast path too. */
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

/* The addresses of our exports that stand in front of nothing. */
struct absent {
    size_t count;
    uint64_t addresses[MOST_EXPORTS];
};

static bool is_provided(enum lp_api hook) {
    for (int i = 0; i < LP_MAX_RUNTIMES; i++)
        if (lp_runtimes.all[i].exported && lp_runtimes.all[i].defines[hook]) return true;
    return false;
}

static bool is_read_only(const struct lp_elf *elf, const void *address) {
    const Elf64_Phdr *constants = lp_elf_segment(elf, PT_GNU_RELRO);
    uint64_t start = constants ? elf->bias + constants->p_vaddr : 0, at = (uint64_t)address;
    return constants && at >= start &&
           at < ((start + constants->p_memsz) & -(uint64_t)getpagesize());
}

static void clear_slot(const struct lp_elf *elf, uint64_t *slot) {
    if (!is_read_only(elf, slot)) {
        if (lp_elf_bytes(elf, (uint64_t)slot - elf->bias, PF_W).size) *slot = 0;
    } else if (lp_patch_unprotect(slot, sizeof *slot, true)) {
        *slot = 0;
        lp_patch_unprotect(slot, sizeof *slot, false);
    }
}

/* A weak reference asks whether there is such a function, and the loader has answered with ours. */
static int clear_weak_references(struct dl_phdr_info *info, size_t size, void *data) {
    const struct absent *absent = data;
    struct lp_elf elf = lp_loaded_elf(info);
    size_t cursor = 0;
    (void)size;
    for (uint64_t *slot; (slot = lp_dynamic_next_weak_slot(lp_dynamic_of(&elf), &cursor));)
        for (size_t i = 0; i < absent->count && *slot; i++)
            if (*slot == absent->addresses[i]) clear_slot(&elf, slot);
    return 0;
}

/* The loader passes over a symbol whose value is 0. */
static void withdraw_symbol(struct lp_dynamic self, const Elf64_Sym *symbol,
                            struct absent *absent) {
    if (absent && absent->count < MOST_EXPORTS)
        absent->addresses[absent->count++] = self.bias + symbol->st_value;
    ((Elf64_Sym *)symbol)->st_value = 0;
}

static void withdraw_lua(struct lp_dynamic self, bool all, struct absent *absent) {
    for (int hook = 0; hook < LP_API_HOOKS; hook++) {
        const Elf64_Sym *symbol = lp_dynamic_lookup(self, lp_api_names[hook]);
        bool is_absent = !is_provided(hook);
        if (symbol && (all || is_absent)) withdraw_symbol(self, symbol, is_absent ? absent : NULL);
    }
}

/* An older glibc lacks some calls, and has those of threads in a library of their own. */
static void withdraw_wrappers(struct lp_dynamic self, struct absent *absent) {
    struct lp_symbols symbols = lp_dynamic_symbols(self);
    struct lp_dynamic libc = lp_dynamic_libc();
    uint64_t bias;
    for (const Elf64_Sym *symbol = symbols.table; symbol < symbols.table + symbols.count;
         symbol++) {
        const char *name = symbols.names + symbol->st_name;
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            strncmp(name, "lua_", 4) != 0 && strncmp(name, "__asan", 6) != 0 &&
            !lp_dynamic_lookup(libc, name) && !lp_dynamic_next_definition(name, &bias))
            withdraw_symbol(self, symbol, absent);
    }
}

enum lua_exports { KEEP_ALL, KEEP_PROVIDED, KEEP_NONE };

/* The library is linked with its symbol table on pages that hold no code. */
static bool withdraw(enum lua_exports lua) {
    const struct link_map *map = lp_dynamic_self();
    if (!map) return false;
    struct lp_dynamic self = {map->l_ld, map->l_addr};
    struct lp_symbols symbols = lp_dynamic_symbols(self);
    size_t size = symbols.count * sizeof *symbols.table;
    if (!lp_patch_unprotect(symbols.table, size, true)) return false;
    struct absent absent = {0};
    if (lua != KEEP_ALL) withdraw_lua(self, lua == KEEP_NONE, &absent);
    withdraw_wrappers(self, &absent);
    lp_patch_unprotect(symbols.table, size, false);
    if (absent.count) dl_iterate_phdr(clear_weak_references, &absent);
    return true;
}

void lp_interpose_trim(void) {
    withdraw(lp_runtimes.watching ? KEEP_PROVIDED : KEEP_ALL);
}

void lp_interpose_retire(void) {
    lp_discover_list();
    if (withdraw(KEEP_NONE)) lp_discover_complete();
}
