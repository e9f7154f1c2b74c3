#include "preload/stacks.h"

#include <errno.h>

#include "preload/probe.h"
#include "preload/runtime.h"
#include "preload/writer.h"
#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/names.h"
#include "src/lua/running.h"

#define MAX_MISFITS 16 /* then the layout is given up */

enum key_kind { STACK_KEY = 1, BODY_KEY, FUNCTION_KEY, SOURCE_KEY };

/* One description in progress. */
struct task {
    struct lp_probe probe;
    struct lp_lua_layout layout;
    uint64_t state;
    bool broken; /* a record found no room */
};

static inline uint64_t first_key(enum key_kind kind, const struct lp_lua_layout *layout) {
    uint64_t loads = atomic_load_explicit(&lp_runtimes.loads, memory_order_relaxed);
    return lp_mix(loads << 8 | layout->trust << 4, kind);
}

/* A key may be at either of two neighbouring places. */
static inline unsigned first_place(uint64_t key) {
    return 2 + 2 * (unsigned)((key >> 32) * (LP_CACHE_PLACES / 2 - 1) >> 32);
}

static inline unsigned find(uint64_t key) {
    unsigned place = first_place(key);
    if (LP_UNLIKELY(!lp_self.cache)) return 0;
    return lp_self.cache[place] == key ? place : lp_self.cache[place + 1] == key ? place + 1 : 0;
}

static unsigned vacancy(uint64_t key) {
    unsigned place = first_place(key);
    if (!lp_self.cache[place] || !lp_self.cache[place + 1]) return place + !!lp_self.cache[place];
    return place + (unsigned)(lp_mix(++lp_self.evictions, key) >> 63);
}

/* A description counts as sent only once its last record is published. */
static unsigned settle(struct task *task, bool written, unsigned place, uint64_t key) {
    task->broken |= !written;
    if (task->broken) return 0;
    lp_self.cache[place] = key;
    return place;
}

static unsigned describe_source(struct task *task, uint64_t source) {
    uint64_t key = lp_mix(first_key(SOURCE_KEY, &task->layout), source);
    unsigned place = find(key);
    if (place) return place;
    struct lp_long_source *out = lp_write_reserve(sizeof *out + LP_MAX_SOURCE);
    place = vacancy(key);
    if (out) {
        struct lp_memory *memory = &task->probe.memory;
        uint64_t text = lp_lua_text(&task->layout, memory, source);
        size_t length = lp_peek_text(memory, text, (char *)(out + 1), LP_MAX_SOURCE);
        out->place = place;
        lp_write_commit(0, LP_LONG_SOURCE, sizeof *out + length + 1);
    }
    return settle(task, out != NULL, place, key);
}

static unsigned describe_lua_function(struct task *task, const struct lp_lua_function *function) {
    uint64_t key = lp_mix(first_key(FUNCTION_KEY, &task->layout), function->proto);
    unsigned place = find(key);
    if (place) return place;
    struct lp_long_function record = {.source = describe_source(task, function->source),
                                      .defined = function->defined,
                                      .shape = function->shape};
    if (task->broken) return 0;
    record.place = vacancy(key);
    return settle(task, lp_write_long(0, LP_LONG_FUNCTION, &record, sizeof record, ""),
                  record.place, key);
}

static unsigned describe_c_function(struct task *task, uint64_t function) {
    uint64_t key = lp_mix(lp_mix(LP_LOAD(lp_runtimes.changes), FUNCTION_KEY), function);
    unsigned place = find(key);
    if (place) return place;
    char name[LP_MAX_NAME];
    lp_lua_module_name(&task->layout, &task->probe.memory, task->state, function, name,
                       sizeof name);
    struct lp_long_function record = {.place = vacancy(key)};
    return settle(task, lp_write_long(0, LP_LONG_FUNCTION, &record, sizeof record, name),
                  record.place, key);
}

static bool describe_frame(struct task *task, struct lp_lua_frame frame,
                           struct lp_lua_frame caller) {
    struct lp_memory *memory = &task->probe.memory;
    struct lp_long_frame record = {0, 0};
    struct lp_lua_function function;
    char name[LP_MAX_NAME] = "";
    if (frame.kind == LP_FRAME_LUA) {
        if (!lp_lua_function(&task->layout, memory, frame.function, &function)) return false;
        record.function = describe_lua_function(task, &function);
        record.line =
            lp_lua_line(&task->layout, memory, &function, lp_lua_position(&function, frame.pc));
    } else if (frame.kind == LP_FRAME_C) {
        record.function = describe_c_function(task, frame.function);
    } else if (frame.kind != LP_FRAME_GAP) {
        return false;
    }
    if (record.function)
        lp_lua_call_site_name(&task->layout, memory, frame, caller, name, sizeof name);
    return !task->broken && lp_write_long(0, LP_LONG_FRAME, &record, sizeof record, name);
}

/* Describes `frame` and, if there is a walk, the frames that follow it. */
static unsigned describe(struct task *task, struct lp_lua_frame frame, struct lp_lua_walk *walk,
                         uint64_t key) {
    if (frame.kind == LP_FRAME_END || !lp_writer_cache()) return 0;
    lp_runtimes_announce();
    if (!lp_write_long(0, LP_LONG_STACK_BEGIN, NULL, 0, NULL)) return 0;
    while (frame.kind != LP_FRAME_END) {
        struct lp_lua_frame caller = {LP_FRAME_END, 0, 0, 0};
        if (walk) caller = lp_lua_next_frame(&task->layout, &task->probe.memory, task->state, walk);
        if (!describe_frame(task, frame, caller)) return 0;
        frame = caller;
    }
    struct lp_long_stack_end end = {vacancy(key)};
    return settle(task, lp_write_long(0, LP_LONG_STACK_END, &end, sizeof end, NULL), end.place,
                  key);
}

/* Keeps what a fit has learnt. Each level of trust is written once, by the first thread there. */
static bool note_fit(struct lp_runtime *runtime, const struct task *task, bool fits, bool whole) {
    unsigned trust = task->layout.trust;
    if (trust > LP_LOAD(runtime->layout)->trust &&
        !(atomic_fetch_or(&runtime->layouts_taken, 1u << trust) >> trust & 1)) {
        runtime->layouts[trust] = task->layout;
        LP_STORE(runtime->layout, &runtime->layouts[trust]);
    }
    if (!fits && whole && atomic_fetch_add(&runtime->misfits, 1) == 0) {
        struct lp_long_notice notice = {LP_NOTICE_LAYOUT};
        lp_write_long(0, LP_LONG_NOTICE, &notice, sizeof notice, NULL);
    }
    return fits;
}

/* `whole` says that the state is certainly consistent, so that a misfit is the layout's. */
static bool begin(struct task *task, uint64_t tagged, bool yielded, bool whole) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    *task =
        (struct task){lp_probe_new(), *LP_LOAD(runtime->layout), tagged & LP_ADDRESS_MASK, false};
    if (task->layout.trust == LP_TRUST_ALL) return true;
    if (LP_LOAD(runtime->misfits) >= MAX_MISFITS) return false;
    return note_fit(runtime, task,
                    lp_lua_fit(&task->layout, &task->probe.memory, task->state, yielded), whole);
}

/* A saved pc stands for its function and line. */
LP_INLINE uint64_t add_frame(uint64_t key, struct lp_lua_frame frame) {
    return lp_mix(key, frame.pc ? frame.pc : frame.function);
}

/* Returns 0 if a frame is not a function. */
LP_INLINE uint64_t stack_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                             uint64_t state, struct lp_lua_walk walk) {
    uint64_t key = first_key(STACK_KEY, layout);
    for (;;) {
        struct lp_lua_frame frame = lp_lua_next_frame(layout, memory, state, &walk);
        if (frame.kind == LP_FRAME_END) return key | 1;
        if (frame.kind == LP_FRAME_BAD) return 0;
        key = add_frame(key, frame);
    }
}

/* The first yielded stacks decide whether later ones may be read without a probe. */
static void note_yield(struct lp_runtime *runtime, const struct task *task, bool readable) {
    if (LP_LOAD(runtime->reads_yields) || !note_fit(runtime, task, readable, true)) return;
    if (memcmp(task->layout.call, LP_LOAD(runtime->layout)->call, sizeof task->layout.call) == 0)
        LP_STORE(runtime->reads_yields, true);
}

static LP_NOINLINE unsigned checked_stack(uint64_t tagged, bool yielded) {
    int saved = errno;
    struct task task;
    struct lp_memory *memory = &task.probe.memory;
    uint64_t key = 0;
    struct lp_lua_walk walk;
    if (begin(&task, tagged, yielded, yielded)) {
        walk = yielded ? lp_lua_walk(&task.layout, memory, task.state, true)
                       : lp_lua_walk_in_call(&task.layout, memory, task.state);
        key = stack_key(&task.layout, memory, task.state, walk);
        if (yielded) note_yield(lp_runtime_of(tagged), &task, key != 0);
    }
    unsigned place = key ? find(key) : 0;
    if (key && !place)
        place =
            describe(&task, lp_lua_next_frame(&task.layout, memory, task.state, &walk), &walk, key);
    errno = saved;
    return place;
}

/* The key of a stack that is not deep, else 0. Constant arguments leave one lean loop for each. */
LP_INLINE uint64_t quick_key(const struct lp_lua_layout *actual, enum lp_lua_family family,
                             unsigned reference, uint64_t state) {
    struct lp_lua_layout layout = *actual;
    layout.family = family;
    layout.reference = (uint8_t)reference;
    struct lp_lua_walk walk = lp_lua_walk(&layout, NULL, state, true);
    uint64_t key = first_key(STACK_KEY, actual);
    walk.pc_is_enough = true;
    for (int depth = 0; depth < LP_INNER_FRAMES; depth++) {
        struct lp_lua_frame frame = family == LP_LUA_JIT ? lp_jit_step(&layout, NULL, &walk)
                                                         : lp_puc_step(&layout, NULL, &walk);
        if (frame.kind == LP_FRAME_END) return key | 1;
        if (frame.kind == LP_FRAME_BAD) break;
        key = add_frame(key, frame);
    }
    return 0;
}

static LP_NOINLINE unsigned unusual_stack(uint64_t tagged, const struct lp_lua_layout *layout) {
    uint64_t state = tagged & LP_ADDRESS_MASK;
    uint64_t key = stack_key(layout, NULL, state, lp_lua_walk(layout, NULL, state, true));
    unsigned place = key ? find(key) : 0;
    return place ? place : checked_stack(tagged, true);
}

unsigned lp_stack_at_yield(uint64_t tagged_state) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    if (LP_UNLIKELY(!LP_LOAD(runtime->reads_yields))) return checked_stack(tagged_state, true);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    uint64_t state = tagged_state & LP_ADDRESS_MASK, key = 0;
    if (LP_UNLIKELY(layout->reference != 8)) return unusual_stack(tagged_state, layout);
    if (layout->family == LP_LUA_JIT)
        key = quick_key(layout, LP_LUA_JIT, 8, state);
    else if (layout->family == LP_LUA_51)
        key = quick_key(layout, LP_LUA_51, 8, state);
    else /* from 5.2 on, only offsets differ */
        key = quick_key(layout, LP_LUA_54, 8, state);
    unsigned place = key ? find(key) : 0;
    return LP_LIKELY(place) ? place : unusual_stack(tagged_state, layout);
}

unsigned lp_stack_at_wait(uint64_t tagged_state) {
    return tagged_state ? checked_stack(tagged_state, false) : 0;
}

/* The slot of the function that a coroutine starts with, or 0 if LuaJIT has none. */
static uint64_t body_slot(const struct lp_lua_layout *layout, uint64_t state, long arguments) {
    if (layout->family != LP_LUA_JIT)
        return lp_peek(NULL, state + layout->state[LP_L_TOP], 8) -
               (uint64_t)(arguments + 1) * LP_VALUE_SIZE;
    uint64_t slot = (uint64_t)arguments - lp_jit_frame_size(layout);
    return slot >= lp_peek(NULL, state + layout->state[LP_L_CALL], 8) ? slot : 0;
}

static uint64_t body_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                         struct lp_lua_frame body) {
    uint64_t code = body.function; /* closures of one prototype are one body */
    if (body.kind == LP_FRAME_LUA) code = lp_lua_reference(layout, memory, code + layout->closure);
    return lp_mix(first_key(BODY_KEY, layout), code);
}

static LP_NOINLINE unsigned checked_body(uint64_t tagged, uint64_t slot) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    struct task task;
    struct lp_memory *memory = &task.probe.memory;
    if (!begin(&task, tagged, false, true)) return 0;
    struct lp_lua_frame body = lp_lua_function_in(&task.layout, memory, slot);
    if (body.kind == LP_FRAME_BAD) return 0;
    if (body.kind == LP_FRAME_LUA) {
        if (!note_fit(runtime, &task, lp_lua_fit_function(&task.layout, memory, body.function),
                      true))
            return 0;
        LP_STORE(runtime->reads_bodies, true);
    }
    uint64_t key = body_key(&task.layout, memory, body);
    unsigned place = find(key);
    return place ? place : describe(&task, body, NULL, key);
}

bool lp_stack_of_body(uint64_t tagged_state, long arguments, struct lp_long_start *start) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    int saved = errno;
    if (!LP_LOAD(runtime->layout)->trust) {
        struct task task;
        begin(&task, tagged_state, false, true);
    }
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    uint64_t slot = layout->trust ? body_slot(layout, start->state, arguments) : 0;
    if (slot) {
        start->global = lp_lua_global(layout, NULL, start->state);
        start->body = 0;
        if (LP_LIKELY(LP_LOAD(runtime->reads_bodies)))
            start->body = find(body_key(layout, NULL, lp_lua_function_in(layout, NULL, slot)));
        if (!start->body) start->body = checked_body(tagged_state, slot);
    }
    errno = saved;
    return slot || !layout->trust;
}
