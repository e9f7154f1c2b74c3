#include "preload/lua/stacks.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/behaviour.h"
#include "src/lua/fit.h"
#include "src/lua/stack_key.h"
#include "src/lua/thread.h"

#define SURE_SIGHTS 7 /* of a site; also the mask of their count in its key */

LP_THREAD_LOCAL struct lp_state_trust lp_state_trust;

/* Describes `frame` and, if there is a walk, the frames that follow it. */
static unsigned describe(struct lp_description *task, struct lp_lua_frame frame,
                         struct lp_lua_walk *walk, uint64_t key) {
    if (frame.kind == LP_FRAME_END || !lp_describe_stack_begin()) return 0;
    while (frame.kind != LP_FRAME_END) {
        struct lp_lua_frame caller = {LP_FRAME_END, 0, 0, 0};
        if (walk) caller = lp_lua_next_frame(&task->layout, &task->probe.memory, task->state, walk);
        if (!lp_describe_frame(task, frame, caller)) return 0;
        frame = caller;
    }
    return lp_describe_stack_end(task, (struct lp_long_stack_end){lp_cache_vacancy(key)}, key);
}

/* Returns 0 if a frame is not a function. */
LP_INLINE uint64_t stack_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                             uint64_t state, struct lp_lua_walk walk) {
    return lp_lua_stack_key(layout, memory, &lp_closures, lp_first_key(LP_STACK_KEY, layout), state,
                            walk);
}

/* Where calls were inlined, so was lua_close, and no hook tells of the state's end. */
static void trust_found(struct lp_memory *memory, uint64_t tagged) {
    if (tagged != LP_LOAD(lp_self.slot->found_main) || lp_runtime_of(tagged)->misses_calls) return;
    lp_state_trust.closes = lp_runtimes.closes;
    lp_state_trust.frame_field =
        lp_lua_c_frame_field(LP_LOAD(lp_runtime_of(tagged)->layout), tagged & LP_ADDRESS_MASK);
    lp_state_trust.sure_found = lp_is_own_frame(memory, lp_state_trust.frame_field) ? tagged : 0;
}

void lp_stack_learn_from_call(struct lp_description *task, uint64_t tagged) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    const struct lp_lua_layout *shared = LP_LOAD(runtime->layout);
    if (memcmp(shared, &task->layout, sizeof *shared) != 0 || shared->trust != LP_TRUST_ALL) return;
    if (!lp_self.state) trust_found(&task->probe.memory, tagged);
    if (lp_lua_has_compiler(shared->family) && !LP_LOAD(runtime->reads_waits)) {
        runtime->jit = lp_jit_offsets_of(shared, &task->probe.memory, task->state);
        if (!runtime->jit.base) return;
    }
    LP_STORE(runtime->reads_waits, true);
}

/* Reads a stack through probes, and describes it if it is new. It is cached under `quick`, the key
 * that the fast path made, unless that is 0. */
static uint64_t check_stack(uint64_t tagged, uint64_t yielded, uint64_t quick) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    struct lp_description task;
    struct lp_memory *memory = &task.probe.memory;
    uint64_t key = 0;
    struct lp_lua_walk walk;
    if (lp_describe_start(&task, tagged, yielded, yielded)) {
        walk = yielded ? lp_lua_walk(&task.layout, memory, task.state, true)
                       : lp_lua_walk_in_call(&task.layout, memory, task.state);
        key = stack_key(&task.layout, memory, task.state, walk);
        if (yielded) lp_describe_note_walk(runtime, &task, key != 0, &runtime->reads_yields);
    }
    if (key && quick) key = quick;
    unsigned place = key ? lp_cache_find(key) : 0;
    if (key && !place)
        place =
            describe(&task, lp_lua_next_frame(&task.layout, memory, task.state, &walk), &walk, key);
    if (key && !yielded) lp_stack_learn_from_call(&task, tagged);
    return place;
}

static inline unsigned checked_stack(uint64_t tagged, bool yielded, uint64_t quick) {
    return (unsigned)lp_aside(tagged, yielded, quick, check_stack);
}

static LP_NOINLINE unsigned unusual_stack(uint64_t tagged) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    uint64_t state = tagged & LP_ADDRESS_MASK;
    uint64_t key = stack_key(layout, NULL, state, lp_lua_walk(layout, NULL, state, true));
    unsigned place = key ? lp_cache_find(key) : 0;
    return place ? place : checked_stack(tagged, true, 0);
}

LP_INLINE unsigned stack_of_key(uint64_t tagged, uint64_t key) {
    if (LP_UNLIKELY(!key)) return unusual_stack(tagged);
    unsigned place = lp_cache_find(key);
    return LP_LIKELY(place) ? place : checked_stack(tagged, true, key);
}

/* Each shape of stack has functions of its own, which save only the registers that they need. */
#define DEFINE_SHAPE(name, shape)                                                                  \
    static LP_NOINLINE unsigned name##_at_yield(uint64_t tagged,                                   \
                                                const struct lp_lua_layout *layout) {              \
        uint64_t seed = lp_first_key(LP_STACK_KEY, layout);                                        \
        return stack_of_key(tagged, lp_lua_key_at_yield(layout, shape, &lp_closures, seed,         \
                                                        tagged & LP_ADDRESS_MASK));                \
    }                                                                                              \
    static LP_NOINLINE uint64_t name##_key_in_call(uint64_t tagged,                                \
                                                   const struct lp_lua_layout *layout) {           \
        uint64_t seed = lp_first_key(LP_STACK_KEY, layout);                                        \
        return lp_lua_key_if_mapped(layout, shape, &lp_runtime_of(tagged)->jit, &lp_closures,      \
                                    seed, tagged & LP_ADDRESS_MASK);                               \
    }
DEFINE_SHAPE(links, LP_SHAPE_LINKS)
DEFINE_SHAPE(array, LP_SHAPE_ARRAY)
DEFINE_SHAPE(list, LP_SHAPE_LIST)

#define BY_SHAPE(function, tagged, layout)                                                         \
    (lp_lua_stack_shape(layout) == LP_SHAPE_LINKS   ? links_##function(tagged, layout)             \
     : lp_lua_stack_shape(layout) == LP_SHAPE_ARRAY ? array_##function(tagged, layout)             \
                                                    : list_##function(tagged, layout))

unsigned lp_stack_at_yield(uint64_t tagged_state) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    if (LP_UNLIKELY(!LP_LOAD(runtime->reads_yields))) return checked_stack(tagged_state, true, 0);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    return BY_SHAPE(at_yield, tagged_state, layout);
}

/* Lua leaves the frames of a failed coroutine as they were when the error was raised. */
static uint64_t check_failed_stack(uint64_t tagged, uint64_t b, uint64_t c) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    struct lp_description task;
    struct lp_memory *memory = &task.probe.memory;
    (void)b, (void)c;
    if (!lp_describe_start(&task, tagged, false, false)) return 0;
    struct lp_lua_walk walk = lp_lua_walk(&task.layout, memory, task.state, false);
    uint64_t key = stack_key(&task.layout, memory, task.state, walk);
    if (!key) return 0;
    if (task.layout.trust == LP_TRUST_ALL)
        lp_describe_note_walk(runtime, &task, true, &runtime->reads_failures);
    unsigned place = lp_cache_find(key);
    if (place) return place;
    return describe(&task, lp_lua_next_frame(&task.layout, memory, task.state, &walk), &walk, key);
}

unsigned lp_stack_at_failure(uint64_t tagged_state, bool is_whole) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged_state)->layout);
    uint64_t state = tagged_state & LP_ADDRESS_MASK;
    uint64_t key =
        is_whole ? stack_key(layout, NULL, state, lp_lua_walk(layout, NULL, state, false)) : 0;
    unsigned place = key ? lp_cache_find(key) : 0;
    return place ? place : (unsigned)lp_aside(tagged_state, 0, 0, check_failed_stack);
}

/* A large stack is unmapped while Lua moves it, and the allocator or a signal handler may then
 * block. We tell such a call by its site: the places in the C stack and in the Lua stack, and where
 * that lies. A stack moves only once, so a site at which it has often been read is not in the move.
 */
static inline uint64_t site_key(const struct lp_lua_layout *layout, uint64_t state,
                                const void *frame) {
    uint64_t key = lp_key_add_word(lp_key_add_word(LP_SITE_KEY, (uint64_t)frame), state);
    key = lp_key_add_word(key, lp_lua_reference(layout, NULL, state + layout->state[LP_L_STACK]));
    key = lp_key_add_word(key, lp_lua_reference(layout, NULL, state + layout->state[LP_L_LAST]));
    key = lp_key_add_word(key, lp_peek(NULL, state + layout->state[LP_L_CALL], 8));
    key = lp_key_add_word(key, lp_peek(NULL, state + layout->state[LP_L_TOP], 8));
    return key & ~(uint64_t)SURE_SIGHTS;
}

/* Returns whether the site is sure now. */
static inline bool count_sight(uint64_t site) {
    unsigned sights = SURE_SIGHTS - 1, place = 0;
    while (sights && !(place = lp_cache_find(site + sights))) sights--;
    lp_self.cache[place ? place : lp_cache_vacancy(site)] = site + sights + 1;
    return sights + 1 == SURE_SIGHTS;
}

LP_INLINE unsigned stack_in_call(uint64_t tagged) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    uint64_t key = BY_SHAPE(key_in_call, tagged, layout);
    unsigned place = key ? lp_cache_find(key) : 0;
    return place ? place : checked_stack(tagged, false, key);
}

/* A handler on the alternate signal stack has the same site whatever it interrupts, so that never
 * becomes sure. */
static LP_NOINLINE unsigned stack_at_new_site(uint64_t tagged, uint64_t site) {
    unsigned place = checked_stack(tagged, false, 0);
    return place && lp_is_off_signal_stack() && count_sight(site) ? stack_in_call(tagged) : place;
}

LP_INLINE unsigned stack_of(uint64_t tagged, bool is_sure, bool trusts_sites) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    if (!is_sure || !LP_LOAD(runtime->reads_waits)) return checked_stack(tagged, false, 0);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    if (LP_UNLIKELY(!lp_lua_has_small_stack(layout, tagged & LP_ADDRESS_MASK))) {
        if (!trusts_sites) return checked_stack(tagged, false, 0);
        uint64_t site = site_key(layout, tagged & LP_ADDRESS_MASK, lp_stack_pointer());
        if (!lp_cache_find(site + SURE_SIGHTS)) return stack_at_new_site(tagged, site);
    }
    return stack_in_call(tagged);
}

static LP_NOINLINE unsigned last_stack(bool trusts_sites) {
    bool is_sure;
    uint64_t tagged = lp_last_state(&is_sure);
    return tagged ? stack_of(tagged, is_sure, trusts_sites) : 0;
}

/* It is apart so that the test and the reading do not take of the caller's stack at once. */
static LP_NOINLINE unsigned last_stack_if_running(bool trusts_sites) {
    bool is_sure;
    return lp_running_state(&is_sure) ? last_stack(trusts_sites) : 0;
}

LP_INLINE unsigned running_stack(bool trusts_sites) {
    return lp_may_have_switched() ? last_stack_if_running(trusts_sites) : last_stack(trusts_sites);
}

unsigned lp_stack_at_switch(uint64_t tagged_state) {
    return stack_of(tagged_state, tagged_state != lp_state_trust.unsure && !lp_self.switches_stacks,
                    true);
}

unsigned lp_stack_at_wait(void) {
    return running_stack(false);
}

unsigned lp_stack_at_blocking_call(void) {
    return running_stack(true);
}

static uint64_t body_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                         struct lp_lua_frame body) {
    return lp_mix(lp_first_key(LP_BODY_KEY, layout), lp_function_key(layout, memory, body));
}

static uint64_t fit_state(uint64_t tagged, uint64_t b, uint64_t c) {
    struct lp_description task;
    (void)b, (void)c;
    return lp_describe_start(&task, tagged, false, true);
}

static uint64_t check_body(uint64_t tagged, uint64_t slot, uint64_t c) {
    (void)c;
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    struct lp_description task;
    struct lp_memory *memory = &task.probe.memory;
    if (!lp_describe_start(&task, tagged, false, true)) return 0;
    struct lp_lua_frame body = lp_lua_function_in(&task.layout, memory, slot);
    if (body.kind == LP_FRAME_BAD) return 0;
    if (body.kind == LP_FRAME_LUA) {
        if (!lp_describe_note_fit(runtime, &task,
                                  lp_lua_fit_function(&task.layout, memory, body.function), true))
            return 0;
        if (LP_LOAD(runtime->layout)->trust >= task.layout.trust)
            LP_STORE(runtime->reads_bodies, true);
    }
    uint64_t key = body_key(&task.layout, memory, body);
    unsigned place = lp_cache_find(key);
    return place ? place : describe(&task, body, NULL, key);
}

bool lp_stack_of_body(uint64_t tagged_state, long arguments, struct lp_long_start *start) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    if (!LP_LOAD(runtime->layout)->trust) lp_aside(tagged_state, 0, 0, fit_state);
    bool reads_bodies = LP_LOAD(runtime->reads_bodies);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    uint64_t slot = layout->trust ? lp_lua_body_slot(layout, start->state, arguments) : 0;
    if (slot) {
        start->global = lp_lua_global(layout, NULL, start->state);
        start->body = 0;
        if (LP_LIKELY(reads_bodies))
            start->body =
                lp_cache_find(body_key(layout, NULL, lp_lua_function_in(layout, NULL, slot)));
        if (!start->body) start->body = lp_aside(tagged_state, slot, 0, check_body);
    }
    return slot || !layout->trust;
}
