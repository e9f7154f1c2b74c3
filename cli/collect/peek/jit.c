#include "cli/collect/peek/jit.h"

#include "src/lua/traces.h"

#define INTERVAL (15 * LP_MS)
#define LONGEST_INTERVAL (250 * LP_MS)
#define BUDGET 200 /* up to that, the looks take one part in this many of the time */
#define TRACES_IN_A_LOOK 16
#define FRAMES_IN_A_LOOK 4
#define STAND_IN 8 /* an address at which nothing is mapped */

struct jit_look {
    struct lp_memory memory; /* the target's, with a closure of `code` at STAND_IN */
    uint64_t code;
    struct lp_jit_watch *watch;
    struct lp_peek *peek;
    struct lp_track *track;
    struct lp_watched_heap *heap;
    struct lp_remote_runtime *runtime;
    struct lp_bytecode function;
};

/* LuaJIT's signs lead only to bytecode, and all that describes a function starts at a closure. */
static bool read_with_stand_in(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    const struct jit_look *look = (const struct jit_look *)memory;
    struct lp_memory *real = &look->peek->remote.memory;
    if (address != STAND_IN + (uint64_t)look->runtime->layout.closure || size > sizeof look->code)
        return real->read(real, address, out, size);
    memcpy(out, &look->code, size);
    return true;
}

static bool open_function(struct jit_look *look, uint64_t code) {
    const struct lp_lua_layout *layout = &look->runtime->layout;
    look->code = code;
    look->function = (struct lp_bytecode){layout, &look->memory};
    return code && lp_lua_function(layout, &look->memory, STAND_IN, &look->function.function);
}

/* The second is counted apart for each address, which spreads the work. */
static bool is_news(const struct jit_look *look, uint64_t address, uint64_t what) {
    uint64_t key = lp_mix(lp_mix(look->track->image->shared.token, address), what);
    uint64_t *told = &look->watch->told[(key >> 32) % LP_JIT_TOLD];
    uint64_t hash = lp_mix(key, (look->peek->intake->now + key % LP_SECOND) / LP_SECOND);
    if (*told == hash) return false;
    *told = hash;
    return true;
}

static void push(const struct jit_look *look, struct lp_event event) {
    event.time = lp_time_now(&look->peek->intake->timebase);
    lp_track_push(look->track, LP_QUEUE_OBSERVED, lp_event_item(event));
}

static void tell_abort(struct jit_look *look, struct lp_abort abort) {
    struct lp_lua_view view =
        lp_view_of(look->peek, look->track, (uint64_t)look->heap->runtime << LP_RUNTIME_SHIFT);
    struct lp_stack_reading reading = {
        .frames = {{LP_FRAME_LUA, STAND_IN, look->code + 4 * (abort.culprit + UINT64_C(1))}},
        .count = 1};
    view.memory = &look->memory;
    uint32_t stack = lp_stack_describe(&view, &reading);
    if (stack)
        push(look, (struct lp_event){.kind = LP_EVENT_JIT_ABORT,
                                     .stack = stack,
                                     .value = abort.reason,
                                     .extra = abort.start});
}

static void look_at_penalties(struct jit_look *look) {
    const struct lp_lua_layout *layout = &look->runtime->layout;
    struct lp_penalty penalties[LP_PENALTIES];
    struct lp_abort abort;
    if (!lp_jit_penalties(layout, &look->memory, look->heap->address, &look->runtime->compiler,
                          penalties))
        return;
    for (const struct lp_penalty *each = penalties; each < penalties + LP_PENALTIES; each++) {
        if (!each->pc) continue;
        uint64_t op = lp_peek(&look->memory, each->pc, 1);
        if (is_news(look, each->pc, op << 16 | each->error) &&
            open_function(look, lp_jit_code_around(layout, &look->memory, each->pc)) &&
            lp_abort_of_penalty(&look->function, *each, &abort))
            tell_abort(look, abort);
    }
}

/* The cache forgets, so the functions that are being interpreted are asked too. */
static void look_at_stack(struct jit_look *look) {
    const struct lp_lua_layout *layout = &look->runtime->layout;
    struct lp_jit_offsets *offsets = &look->runtime->jit;
    struct lp_memory *memory = &look->memory;
    struct lp_abort abort = {LP_ABORT_ALL_OFF, 0, 0};
    uint64_t global = look->heap->address;
    uint64_t state = lp_lua_reference(layout, memory, global + offsets->base - layout->reference);
    if (!offsets->base || lp_lua_global(layout, memory, state) != global) return;
    bool is_off = lp_jit_is_off(memory, global, &look->runtime->compiler);
    struct lp_lua_walk walk = lp_jit_position(layout, memory, offsets, state).walk;
    for (int i = 0; i < FRAMES_IN_A_LOOK; i++) {
        struct lp_lua_frame frame = lp_lua_next_frame(layout, memory, state, &walk);
        if (frame.kind != LP_FRAME_LUA) continue;
        uint64_t code = lp_lua_reference(layout, memory, frame.function + layout->closure);
        if (!open_function(look, code) ||
            !is_news(look, code, lp_proto_count(&look->function, LP_P_CHILD_COUNT) & UINT8_MAX))
            continue;
        if (is_off) tell_abort(look, abort);
        for (uint32_t at = 0; !is_off && lp_abort_of_blacklist(&look->function, at, &abort);
             at = abort.start + 1)
            tell_abort(look, abort);
    }
}

/* Only a flush frees machine code. A trace that Lua collects leaves its own behind. */
static bool was_flushed(struct jit_look *look, const struct lp_traces *traces) {
    const struct lp_trace_witness *witness = &look->heap->witness;
    struct lp_trace trace;
    return witness->key && (lp_peek(&look->memory, witness->code, 8) != witness->first_bytes ||
                            lp_trace_holding(traces, witness->code, 0, &trace));
}

/* Closing a state frees its machine code too, so a flush counts once there is a new trace. */
static void look_for_flush(struct jit_look *look, const struct lp_traces *traces) {
    struct lp_trace_witness *witness = &look->heap->witness;
    struct lp_trace trace;
    uint32_t number = 1;
    if (lp_trace_numbered(traces, witness->number, &trace) && lp_trace_key(&trace) == witness->key)
        return;
    while (number < traces->size && !lp_trace_numbered(traces, number, &trace)) number++;
    if (number >= traces->size) return;
    if (was_flushed(look, traces)) push(look, (struct lp_event){.kind = LP_EVENT_JIT_FLUSH});
    *witness = (struct lp_trace_witness){lp_trace_key(&trace), trace.code,
                                         lp_peek(&look->memory, trace.code, 8), number};
}

/* Goes round the table, a few traces in each look. */
static void look_at_branches(struct jit_look *look, const struct lp_traces *traces) {
    const struct lp_lua_layout *layout = traces->layout;
    struct lp_trace trace;
    struct lp_abort abort;
    for (uint32_t tried = 0, seen = 0; tried < traces->size && seen < TRACES_IN_A_LOOK; tried++) {
        look->heap->next_trace = (look->heap->next_trace + 1) % traces->size;
        if (!lp_trace_numbered(traces, look->heap->next_trace, &trace)) continue;
        seen++;
        if (trace.only_leaves && is_news(look, trace.start_pc, trace.address) &&
            open_function(look, trace.start_proto + layout->proto[LP_P_CODE]) &&
            lp_abort_of_branch(&look->function, trace.start_pc, &abort))
            tell_abort(look, abort);
    }
}

static void look_at_heap(struct jit_look *look) {
    struct lp_remote_runtime *runtime = look->runtime;
    lp_remote_look(&look->peek->remote, look->track->tid, NULL);
    look_at_penalties(look);
    look_at_stack(look);
    struct lp_traces traces =
        lp_traces_of(&runtime->layout, &look->memory, look->heap->address, &runtime->jit.traces);
    look_for_flush(look, &traces);
    look_at_branches(look, &traces);
}

static bool look_at_image(struct lp_jit_watch *watch, struct lp_peek *peek,
                          struct lp_track *track) {
    bool has_looked = false;
    LP_EACH (heap, track->image->heaps) {
        struct lp_remote_runtime *runtime = &track->image->runtimes[heap->runtime];
        if (heap->looked_at <= heap->compiler_seen_at || !lp_lua_is_jit(&runtime->layout) ||
            runtime->layout.trust < LP_TRUST_FUNCTIONS)
            continue;
        heap->compiler_seen_at = heap->looked_at;
        look_at_heap(
            &(struct jit_look){{read_with_stand_in}, 0, watch, peek, track, heap, runtime});
        has_looked = true;
    }
    return has_looked;
}

void lp_jit_look(struct lp_jit_watch *watch, struct lp_peek *peek) {
    uint64_t now = peek->intake->now, last = watch->looked_at;
    if (now < watch->next_look) return;
    uint64_t began = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool has_looked = false;
    LP_EACH (each, peek->intake->tracks) {
        struct lp_track *track = *each;
        if (track->image && track->may_read && !track->gone_at && track->sampled_at >= last)
            has_looked |= look_at_image(watch, peek, track);
    }
    uint64_t spent = has_looked ? lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began : 0;
    watch->looked_at = now;
    watch->next_look = now + LP_MAX(INTERVAL, LP_MIN(BUDGET * spent, LONGEST_INTERVAL));
}
