#include "preload/lua/stacks.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/fit.h"
#include "src/lua/running.h"

#define QUICK_JIT_BYTES 8192 /* of stack */
#define SMALL_STACK 100000   /* bytes, which no allocator gives a mapping of their own */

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

/* Leaner than lp_mix: only a key's high bits choose its place. */
LP_INLINE uint64_t add_word(uint64_t key, uint64_t word) {
    return ((key << 32 | key >> 32) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* A saved pc stands for its function and line. */
LP_INLINE uint64_t add_frame(const struct lp_lua_layout *layout, struct lp_memory *memory,
                             uint64_t key, struct lp_lua_frame frame) {
    return add_word(key, frame.pc ? frame.pc : lp_lua_c_key(layout, memory, &lp_closures, frame));
}

/* Returns 0 if a frame is not a function. */
LP_INLINE uint64_t stack_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                             uint64_t state, struct lp_lua_walk walk) {
    uint64_t key = lp_first_key(LP_STACK_KEY, layout);
    for (;;) {
        struct lp_lua_frame frame = lp_lua_next_frame(layout, memory, state, &walk);
        if (frame.kind == LP_FRAME_END) return key | 1;
        if (frame.kind == LP_FRAME_BAD) return 0;
        key = add_frame(layout, memory, key, frame);
    }
}

/* A stack has been read in a call, so the next may be read without probes. */
static void learn_from_wait(struct lp_runtime *runtime, struct lp_description *task,
                            uint64_t tagged) {
    const struct lp_lua_layout *shared = LP_LOAD(runtime->layout);
    if (memcmp(shared, &task->layout, sizeof *shared) != 0 || shared->trust != LP_TRUST_ALL) return;
    if (!lp_self.state) lp_self.sure_found_state = tagged;
    if (shared->family == LP_LUA_JIT && !LP_LOAD(runtime->reads_waits)) {
        runtime->jit = lp_jit_offsets_of(shared, &task->probe.memory, task->state);
        if (!runtime->jit.base) return;
    }
    LP_STORE(runtime->reads_waits, true);
}

/* `quick` is the key to keep the stack under, or 0. */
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
    if (key && !yielded) learn_from_wait(runtime, &task, tagged);
    return place;
}

static inline unsigned checked_stack(uint64_t tagged, bool yielded, uint64_t quick) {
    return (unsigned)lp_aside(tagged, yielded, quick, check_stack);
}

/* This and the next give a key for a stack that is not deep, else 0. A constant `family` leaves one
 * lean loop for each. */
LP_INLINE uint64_t quick_puc_key(const struct lp_lua_layout *actual, enum lp_lua_family family,
                                 uint64_t state, bool yielded) {
    struct lp_lua_layout layout = *actual;
    layout.family = family;
    struct lp_lua_walk walk = lp_lua_walk(&layout, NULL, state, yielded);
    /* The first step is apart, so that the loop knows nothing of what is special about it. */
    struct lp_lua_frame frame = lp_puc_step(&layout, NULL, &walk);
    uint64_t key = lp_first_key(LP_STACK_KEY, actual);
    if (LP_UNLIKELY(frame.kind == LP_FRAME_END || frame.kind == LP_FRAME_BAD)) return 0;
    key = add_frame(&layout, NULL, key, frame);
    for (int left = LP_INNER_FRAMES - 1; left; left--) {
        frame = lp_puc_step(&layout, NULL, &walk);
        if (LP_LIKELY(frame.kind == LP_FRAME_LUA)) /* a caller always has a pc */
            key = add_word(key, frame.pc);
        else if (frame.kind == LP_FRAME_C)
            key = add_frame(&layout, NULL, key, frame);
        else
            return frame.kind == LP_FRAME_END ? key | 1 : 0;
    }
    return 0;
}

/* A link that is a pc tells the frame below. Only a frame with none above it is looked into. */
LP_INLINE uint64_t quick_jit_key(const struct lp_lua_layout *actual, uint64_t state,
                                 uint64_t base) {
    const struct lp_lua_layout layout = {LP_LUA_JIT, .reference = 8, .closure = actual->closure};
    uint64_t bottom = lp_peek(NULL, state + actual->state[LP_L_STACK], 8) + 8;
    uint64_t at = base - 8;
    uint64_t key = lp_first_key(LP_STACK_KEY, actual), type = LP_LINK_TYPE;
    if (at - bottom > QUICK_JIT_BYTES) return 0;
    while (at > bottom) {
        if (type != LP_LINK_VARARG && type != LP_LINK_CONTINUATION)
            key = add_frame(&layout, NULL, key,
                            lp_jit_function(&layout, NULL, lp_jit_frame_object(&layout, NULL, at)));
        uint64_t link = lp_jit_link(&layout, NULL, at);
        for (; !(link & LP_LINK_NOT_LUA); link = lp_jit_link(&layout, NULL, at)) {
            if (!link) return 0;
            key = add_word(key, link);
            if ((at -= lp_jit_link_distance(&layout, NULL, link)) <= bottom) return 0;
        }
        type = link & LP_LINK_TYPE;
        if (link == type) return 0;
        if (type == LP_LINK_CONTINUATION)
            key = add_word(key, lp_jit_link(&layout, NULL, at - lp_jit_frame_size(&layout)));
        at -= link - type;
    }
    return key | 1;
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

/* Each of these three is a function, so that it saves only the registers that it needs. */
static LP_NOINLINE unsigned jit_stack(uint64_t tagged, const struct lp_lua_layout *layout) {
    if (LP_UNLIKELY(layout->reference != 8)) return unusual_stack(tagged);
    uint64_t state = tagged & LP_ADDRESS_MASK;
    return stack_of_key(
        tagged, quick_jit_key(layout, state, lp_peek(NULL, state + layout->state[LP_L_CALL], 8)));
}

static LP_NOINLINE unsigned old_puc_stack(uint64_t tagged, const struct lp_lua_layout *layout) {
    return stack_of_key(tagged, quick_puc_key(layout, LP_LUA_51, tagged & LP_ADDRESS_MASK, true));
}

/* From 5.2 on, only offsets differ. */
static LP_NOINLINE unsigned puc_stack(uint64_t tagged, const struct lp_lua_layout *layout) {
    return stack_of_key(tagged, quick_puc_key(layout, LP_LUA_54, tagged & LP_ADDRESS_MASK, true));
}

unsigned lp_stack_at_yield(uint64_t tagged_state) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    if (LP_UNLIKELY(!LP_LOAD(runtime->reads_yields))) return checked_stack(tagged_state, true, 0);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    if (layout->family == LP_LUA_JIT) return jit_stack(tagged_state, layout);
    return layout->family == LP_LUA_51 ? old_puc_stack(tagged_state, layout)
                                       : puc_stack(tagged_state, layout);
}

/* A wait may come from a signal handler, or from the allocator while Lua moves its stack. The old
 * one is then still readable if it is small, and the frames may hold offsets for a moment. */
LP_INLINE bool is_steady(const struct lp_lua_layout *layout, uint64_t state) {
    uint64_t first = lp_lua_reference(layout, NULL, state + layout->state[LP_L_STACK]);
    uint64_t last = lp_lua_reference(layout, NULL, state + layout->state[LP_L_LAST]);
    uint64_t at = lp_peek(NULL, state + layout->state[LP_L_CALL], 8);
    if (lp_lua_object_type(layout, NULL, state) !=
            (layout->family == LP_LUA_JIT ? LP_JIT_THREAD : LP_T_THREAD) ||
        lp_peek(NULL, state + layout->state[LP_L_STATUS], 1) || last - first > SMALL_STACK)
        return false;
    if (layout->family != LP_LUA_JIT) at = lp_peek(NULL, at + layout->call[LP_CI_FUNC], 8);
    return at - first <= last - first;
}

/* These two give a key without a system call, or 0 where that would not be safe. */
static LP_NOINLINE uint64_t puc_wait_key(const struct lp_lua_layout *layout, uint64_t state) {
    if (!is_steady(layout, state)) return 0;
    return layout->family == LP_LUA_51 ? quick_puc_key(layout, LP_LUA_51, state, false)
                                       : quick_puc_key(layout, LP_LUA_54, state, false);
}

static LP_NOINLINE uint64_t jit_wait_key(const struct lp_runtime *runtime,
                                         const struct lp_lua_layout *layout, uint64_t state) {
    if (layout->reference != 8 || !is_steady(layout, state)) return 0;
    uint32_t trace;
    uint64_t base = lp_jit_base_in_call(layout, runtime->jit, state, &trace);
    uint64_t key = base ? quick_jit_key(layout, state, base) : 0;
    return key ? add_word(key, trace) | 1 : 0;
}

/* The launcher's word is probed once, like any state that may be gone. */
unsigned lp_stack_at_wait(void) {
    uint64_t tagged = lp_self.state, key = 0;
    bool is_sure = tagged != lp_self.unsure_state && !lp_self.switches_stacks;
    if (!tagged) {
        tagged = LP_LOAD(lp_self.slot->found_state);
        is_sure = tagged == lp_self.sure_found_state;
        if (!tagged || tagged >> LP_RUNTIME_SHIFT >= LP_MAX_RUNTIMES ||
            !lp_runtime_of(tagged)->route)
            return 0;
    }
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    if (is_sure && LP_LOAD(runtime->reads_waits)) {
        const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
        key = layout->family == LP_LUA_JIT ? jit_wait_key(runtime, layout, tagged & LP_ADDRESS_MASK)
                                           : puc_wait_key(layout, tagged & LP_ADDRESS_MASK);
    }
    unsigned place = key ? lp_cache_find(key) : 0;
    return place ? place : checked_stack(tagged, false, key);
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
    uint64_t slot = layout->trust ? body_slot(layout, start->state, arguments) : 0;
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
