/* runtime.h: the Luas in this process.
 *
 * The table changes only under the loader's lock. Hooks read their own entry without it, since a
 * library cannot be unloaded while its code is being called. Our exports choose among all entries
 * without it, and so go by copies, never by the memory of a library.
 */
#ifndef LP_PRELOAD_LUA_RUNTIME_H
#define LP_PRELOAD_LUA_RUNTIME_H

#include "preload/core/guest.h"
#include "src/code/fetches.h"
#include "src/elf/unwind.h"
#include "src/lua/collector.h"
#include "src/lua/running.h"
#include "src/wire/pool.h"
#include "src/wire/records.h"

/* Every hooked function takes a lua_State first, and integers or pointers after it. Passing six
 * registers on suits them all, in every version. */
typedef long lp_lua_call(uint64_t state, long b, long c, long d, long e, long f);

/* The most threads that may publish a layout of the same trust at once. */
#define LP_LAYOUT_COPIES 16

#define LP_MAX_MISFITS 16 /* then the layout is given up */

struct lp_runtime {
    lp_lua_call *real[LP_API_PATCHES]; /* the functions themselves, past any patch */
    int (*status)(uint64_t state);
    const struct lp_lua_layout *_Atomic layout; /* its trust only rises */
    _Atomic uint32_t misfits;
    /* Each is set once `layout` has read such a stack, after which those need no probes. Load these
     * before `layout`. */
    _Atomic bool reads_yields, reads_bodies, reads_hooked, reads_waits, reads_failures;
    struct lp_jit_offsets jit; /* set before `reads_waits` */
    _Atomic uint32_t jit_mode; /* the offset of LuaJIT's dispatch mode in its global state, or 0 */
    struct lp_collector_form collector; /* set before `reads_collector` */
    _Atomic bool reads_collector;
    _Atomic uint32_t collector_looks;
    _Atomic uint64_t default_allocator; /* of luaL_newstate, where that is hooked; or 0 */

    struct lp_elf elf; /* without segments, the entry is free */
    struct lp_lua_api api;
    char path[LP_MAX_TARGET]; /* the loader frees its own before we learn of an unloading */
    uint64_t fingerprint;     /* tells it from another library loaded at the same address */
    uint64_t tag;             /* the runtime's number, as tagged states carry it */
    void *trampolines;
    enum lp_route route;
    const char *declined;                                  /* why the route is none */
    char unfound[sizeof((struct lp_answer *)0)->declined]; /* why its functions are unknown, or
                                                              empty */
    /* What it exports. Its name and versions are hashes, as dynamic.h gives them. */
    const Elf64_Dyn *entries;
    uint64_t name, versions[LP_API_HOOKS];
    uint64_t order; /* of loading */
    bool defines[LP_API_HOOKS];
    _Atomic bool exported; /* set after those */
    bool from_start, permanent, present;
    bool has_tagged_pointers; /* so it is left alone, as if of no known family */
    bool misses_collector, misses_calls;
    bool misses_loads;   /* its lua_load is not hooked */
    _Atomic bool hooked; /* set last: any thread may then announce it */

    /* What `layout` points to, by trust. Each is written once. */
    _Atomic uint32_t layouts_taken[LP_TRUST_ALL + 1];
    struct lp_lua_layout layouts[LP_TRUST_ALL + 1][LP_LAYOUT_COPIES];
    struct lp_known_calls calls; /* within its code */
    struct lp_known_fetches fetches;
};

struct lp_runtimes {
    struct lp_runtime all[LP_MAX_RUNTIMES];
    struct lp_runtime *_Atomic sole; /* set while exactly one can be the target of our exports */
    _Atomic uint64_t loads;  /* rises whenever code may have been loaded, by Lua or by the loader */
    _Atomic uint32_t closes; /* rises whenever a state is about to be closed */
    _Atomic uint32_t changes; /* rises whenever the loader's list changes */
    bool complete;            /* every Lua that our exports can stand for is in the table */
    bool watching;            /* the loader tells us of each change */
};

extern LP_HIDDEN struct lp_runtimes lp_runtimes;

static inline struct lp_runtime *lp_runtime_of(uint64_t tagged_state) {
    return &lp_runtimes.all[tagged_state >> LP_RUNTIME_SHIFT];
}

/* The allocator of a tagged global state, or 0 if it is unknown. `memory` may be NULL only for one
 * that is surely alive. */
static inline uint64_t lp_allocator_of(struct lp_memory *memory, uint64_t global) {
    const struct lp_runtime *runtime = lp_runtime_of(global);
    if (!LP_LOAD(runtime->reads_collector)) return 0;
    return lp_lua_allocator(
        (struct lp_lua_global){NULL, global & LP_ADDRESS_MASK, runtime->collector.fields}, memory);
}

/* One of the functions that are called and not hooked. It must be there. */
#define LP_LUA_CALL(runtime, name, type)                                                           \
    ((type)((runtime)->elf.bias + (runtime)->api.address[LP_API_##name]))

/* Tells the launcher of each runtime that it does not know. Within a write, and outside one. */
void lp_runtimes_announce(void);
void lp_runtimes_announce_now(void);

#endif
