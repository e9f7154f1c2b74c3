#include "src/lua/running.h"

#include "src/lua/global.h"
#include "src/lua/traces.h"

#define GLOBAL_SIZE 512  /* holds `cur_L`, which `jit_base` follows */
#define MAX_ARGUMENTS 64 /* how far above a C or vararg function its callee is looked for */
#define MAX_CLIMB 20000

static uint64_t trace_base(const struct lp_lua_global *global, struct lp_memory *memory,
                           struct lp_jit_offsets *offsets, uint64_t state) {
    const struct lp_lua_layout *layout = global->layout;
    if (global->fields->trace_base) offsets->base = global->fields->trace_base;
    for (unsigned at = GLOBAL_SIZE; !offsets->base && at > global->fields->main_thread + 64u;
         at -= layout->reference)
        if (lp_lua_reference(layout, memory, global->address + at) == state)
            offsets->base = (uint16_t)(at + layout->reference);
    return offsets->base ? lp_lua_reference(layout, memory, global->address + offsets->base) : 0;
}

struct lp_jit_offsets lp_jit_offsets_of(const struct lp_lua_layout *layout,
                                        struct lp_memory *memory, uint64_t state) {
    struct lp_jit_offsets offsets = {0};
    struct lp_lua_global global =
        lp_lua_global_at(layout, memory, lp_lua_global(layout, memory, state));
    if (!global.fields) return offsets;
    trace_base(&global, memory, &offsets, state);
    offsets.vm_state = global.fields->vm_state;
    offsets.has_more_vm_states = global.fields->has_more_vm_states;
    offsets.current = global.fields->current ? global.fields->current
                                             : (uint16_t)(offsets.base - layout->reference);
    return offsets;
}

/* The pc after the trace's first instruction, if that is in the function at `frame`. A side trace
 * may start in an inlined callee, or have returned to a caller. */
static uint64_t trace_pc(const struct lp_lua_global *global, struct lp_memory *memory,
                         struct lp_jit_offsets *offsets, uint32_t number, uint64_t frame) {
    const struct lp_lua_layout *layout = global->layout;
    struct lp_traces traces = lp_traces_of(layout, memory, global->address, &offsets->traces);
    struct lp_trace trace;
    if (!lp_trace_numbered(&traces, number, &trace)) return 0;
    uint64_t closure = lp_jit_frame_object(layout, memory, frame);
    uint64_t code = lp_lua_reference(layout, memory, closure + layout->closure);
    return trace.start_proto == code - layout->proto[LP_P_CODE] ? trace.start_pc + 4 : 0;
}

/* A frame, and what it takes to recognise its callees. */
struct caller {
    uint64_t frame, closure;
    uint64_t code, code_size; /* 0 for a C function */
    uint64_t slots;
};

static struct caller caller_at(const struct lp_lua_layout *layout, struct lp_memory *memory,
                               uint64_t frame) {
    struct caller caller = {frame, lp_jit_frame_object(layout, memory, frame), 0, 0, MAX_ARGUMENTS};
    if (lp_jit_function(layout, memory, caller.closure).kind != LP_FRAME_LUA) return caller;
    caller.code = lp_lua_reference(layout, memory, caller.closure + layout->closure);
    uint64_t proto = caller.code - layout->proto[LP_P_CODE];
    caller.code_size = 4 * lp_peek(memory, proto + layout->proto[LP_P_CODE_SIZE], 4);
    bool copies_itself = lp_peek(memory, proto + layout->proto[LP_P_CHILD_COUNT], 1) & 2 &&
                         (lp_jit_link(layout, memory, frame) & LP_LINK_TYPE) != LP_LINK_VARARG;
    if (!copies_itself) caller.slots = lp_peek(memory, proto + layout->reference + 3, 1) + 4;
    return caller;
}

enum evidence { NO_FRAME, MAY_HAVE_RETURNED, STILL_RUNNING, SAME_CALL };

/* A return puts its first result, or nil, over the function. So a frame whose caller wants
 * results is still running, and one whose caller wants none stays as it was. */
static enum evidence callee_at(const struct lp_lua_layout *layout, struct lp_memory *memory,
                               const struct caller *caller, uint64_t frame) {
    uint64_t link = lp_jit_link(layout, memory, frame);
    bool from_lua = !(link & LP_LINK_NOT_LUA);
    if ((from_lua && link - 4 - caller->code >= caller->code_size) ||
        lp_jit_link_distance(layout, memory, link) != frame - caller->frame)
        return NO_FRAME;
    uint64_t closure = lp_jit_frame_object(layout, memory, frame);
    if (lp_jit_function(layout, memory, closure).kind == LP_FRAME_BAD) return NO_FRAME;
    if ((link & LP_LINK_TYPE) == LP_LINK_VARARG)
        return closure == caller->closure ? SAME_CALL : NO_FRAME;
    bool wants_results = from_lua && lp_peek(memory, link - 1, 1) != 1;
    return wants_results ? STILL_RUNNING : MAY_HAVE_RETURNED;
}

/* In `f(g())` the slot of f waits beside an old link, so of running frames the highest is the
 * one. Of the others it is the lowest, whose own slots hold what lies above. */
static uint64_t find_callee(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            uint64_t frame) {
    struct caller caller = caller_at(layout, memory, frame);
    enum evidence best = NO_FRAME;
    uint64_t found = 0;
    for (uint64_t at = frame + lp_jit_frame_size(layout); at <= frame + 8 * caller.slots; at += 8) {
        enum evidence evidence = callee_at(layout, memory, &caller, at);
        if (evidence == SAME_CALL || (evidence && !caller.code)) return at;
        if (evidence <= best && evidence != STILL_RUNNING) continue;
        best = evidence;
        found = at;
    }
    return found;
}

/* The deepest chain of frames whose links agree with each other, from the bottom of the stack. */
static uint64_t climb(const struct lp_lua_layout *layout, struct lp_memory *memory,
                      uint64_t bottom) {
    uint64_t frame = bottom;
    for (uint64_t depth = 0, callee;
         depth < MAX_CLIMB && (callee = find_callee(layout, memory, frame)); depth++)
        frame = callee;
    return frame;
}

static enum lp_jit_mode mode_of(int32_t vm) {
    if (vm > 0) return LP_JIT_COMPILED;
    return ~vm == LP_IN_INTERPRETER || ~vm == LP_IN_TRACE_EXIT ? LP_JIT_INTERPRETED
                                                               : LP_JIT_NEITHER;
}

struct lp_jit_position lp_jit_position(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       struct lp_jit_offsets *offsets, uint64_t state) {
    struct lp_jit_position position = {lp_lua_walk(layout, memory, state, false)};
    struct lp_lua_global global =
        lp_lua_global_at(layout, memory, lp_lua_global(layout, memory, state));
    int32_t vm = global.fields ? lp_jit_vm_state(memory, global.address + global.fields->vm_state,
                                                 global.fields->has_more_vm_states)
                               : ~LP_IN_INTERPRETER;
    uint64_t base = global.fields ? trace_base(&global, memory, offsets, state) : 0;
    if (lp_peek(memory, state + layout->state[LP_L_STATUS], 1) == LP_LUA_YIELD) return position;
    if (global.fields) position.mode = mode_of(vm);
    if (vm > 0 && base) {
        position.trace = (uint32_t)vm;
        position.walk = lp_jit_walk_from(layout, memory, state, base);
        position.walk.pc = trace_pc(&global, memory, offsets, (uint32_t)vm, position.walk.at);
    } else if (vm >= 0 || ~vm == LP_IN_INTERPRETER) {
        position.walk.at = climb(layout, memory, position.walk.bottom);
        position.estimated = true;
    } else if (~vm != LP_IN_C) {
        position.work = ~vm == LP_IN_COLLECTOR   ? LP_JIT_COLLECTS
                        : ~vm > LP_IN_TRACE_EXIT ? LP_JIT_COMPILES
                                                 : LP_JIT_RUNS_LUA;
        if (base) position.walk = lp_jit_walk_from(layout, memory, state, base);
    }
    return position;
}

struct lp_lua_walk lp_lua_walk_in_call(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       uint64_t state) {
    if (!lp_lua_is_jit(layout)) return lp_lua_walk(layout, memory, state, false);
    return lp_jit_position(layout, memory, &(struct lp_jit_offsets){0, 0}, state).walk;
}
