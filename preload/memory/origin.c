#include "preload/memory/origin.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "preload/lua/stacks.h"
#include "src/lua/allocating.h"
#include "src/lua/stack_key.h"
#include "src/lua/traces.h"

#define LEAST_INTERPRETER 3000 /* bytes; its helpers have up to 2,200, and it has 4,100 or more */
#define MOST_C_FRAMES 10       /* between Lua's interpreter and its allocator */

struct origin_request {
    const struct lp_hooked_call *caller;
    uint64_t tagged;
    uint64_t key; /* as the quick reading made it, or 0 */
    struct lp_origin_stack found;
};

/* PUC Lua makes tables and closures without saving its pc. */
static uint64_t running_pc(struct lp_runtime *runtime, const struct lp_allocating *at,
                           const struct lp_hooked_call *caller) {
    struct lp_machine_frame frame, outer;
    uint64_t pc = 0;
    lp_caller_frame(caller, &outer);
    for (int left = MOST_C_FRAMES; left && !pc; left--) {
        frame = outer;
        if (!lp_elf_unwind(&runtime->elf, &runtime->calls, &outer)) break;
        pc =
            lp_next_fetch(&runtime->fetches,
                          &(struct lp_fetch_question){&runtime->elf, &frame, outer.registers[LP_SP],
                                                      at->code, at->code_size, LEAST_INTERPRETER});
    }
    return pc;
}

/* The first return address that is not in LuaJIT's own code. */
static uint64_t address_in_trace(struct lp_runtime *runtime, const struct lp_hooked_call *caller) {
    struct lp_machine_frame frame;
    lp_caller_frame(caller, &frame);
    for (int left = MOST_C_FRAMES; left && lp_elf_unwind(&runtime->elf, &runtime->calls, &frame);)
        left--;
    return frame.return_address;
}

/* In a trace, the walk's pc is then an address of machine code, which serves only for a key.
 * Anywhere else, it stays the saved one unless the instruction saves none. */
static void find_pc(const struct origin_request *request, const struct lp_lua_layout *layout,
                    struct lp_memory *memory, struct lp_allocating *at) {
    struct lp_runtime *runtime = lp_runtime_of(request->tagged);
    if (!request->caller || !(at->trace || at->code)) return;
    uint64_t pc = at->trace ? address_in_trace(runtime, request->caller)
                            : running_pc(runtime, at, request->caller);
    if (pc && (at->trace || lp_lua_is_hasty(layout, memory, at, pc))) at->walk.pc = pc;
}

static uint64_t key_of(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                       const struct lp_allocating *at) {
    uint64_t seed = lp_key_add_word(lp_first_key(LP_STACK_KEY, layout), at->trace);
    return lp_lua_stack_key(layout, memory, &lp_closures, seed, state, at->walk);
}

static bool has_frames(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                       struct lp_lua_walk walk) {
    return lp_lua_next_frame(layout, memory, state, &walk).kind != LP_FRAME_END;
}

/* The frames that a trace has inlined. Moves the walk on to their callers. */
static void find_inlined(struct lp_description *task, struct lp_allocating *at,
                         struct lp_trace_place *place) {
    struct lp_memory *memory = &task->probe.memory;
    uint64_t address = at->walk.pc;
    uint16_t offset = 0;
    struct lp_trace trace;
    struct lp_traces traces = lp_traces_of(
        &task->layout, memory, lp_lua_global(&task->layout, memory, task->state), &offset);
    at->walk.pc = 0;
    if (!lp_trace_holding(&traces, address, at->trace, &trace) ||
        !lp_trace_allocation(&traces, &trace, address, place) ||
        !lp_trace_join(&traces, place, &at->walk))
        place->count = 0;
}

static struct lp_lua_frame next_frame(struct lp_description *task, struct lp_memory *memory,
                                      const struct lp_trace_place *inlined, unsigned number,
                                      struct lp_lua_walk *walk) {
    if (number < inlined->count) return inlined->frames[number];
    return lp_lua_next_frame(&task->layout, memory, task->state, walk);
}

static unsigned describe(struct lp_description *task, struct lp_memory *memory,
                         struct lp_allocating at, uint64_t key) {
    struct lp_trace_place inlined = {.count = 0};
    if (at.trace) find_inlined(task, &at, &inlined);
    if (!lp_describe_stack_begin()) return 0;
    struct lp_lua_frame frame = next_frame(task, memory, &inlined, 0, &at.walk);
    for (unsigned number = 1; frame.kind != LP_FRAME_END; number++) {
        struct lp_lua_frame caller = next_frame(task, memory, &inlined, number, &at.walk);
        if (!lp_describe_frame(task, frame, caller)) return 0;
        frame = caller;
    }
    return lp_describe_stack_end(task, (struct lp_long_stack_end){lp_cache_vacancy(key)}, key);
}

static void note_global(struct origin_request *request, const struct lp_lua_layout *layout,
                        struct lp_memory *memory) {
    uint64_t global = lp_lua_global(layout, memory, request->tagged & LP_ADDRESS_MASK);
    if (!global || global > LP_ADDRESS_MASK) return;
    request->found.global = global | (request->tagged & ~LP_ADDRESS_MASK);
    request->found.allocator = lp_allocator_of(memory, request->found.global);
}

static uint64_t read_through_probes(uint64_t address, uint64_t b, uint64_t c) {
    struct origin_request *request = (struct origin_request *)address;
    struct lp_description task;
    (void)b, (void)c;
    if (!lp_describe_start(&task, request->tagged, false, false)) return 0;
    const struct lp_lua_layout *layout = &task.layout;
    struct lp_moving_stack moving = lp_lua_moving_stack(layout, &task.probe.memory, task.state);
    struct lp_memory *memory = &moving.memory;
    struct lp_jit_offsets offsets = lp_runtime_of(request->tagged)->jit;
    if (!lp_lua_has_state_type(layout, memory, task.state)) return 0;
    if (lp_lua_is_jit(layout) && !offsets.base)
        offsets = lp_jit_offsets_of(layout, memory, task.state);
    struct lp_allocating at = lp_lua_allocating(layout, memory, offsets, task.state);
    note_global(request, layout, &task.probe.memory);
    request->found.is_outside_lua = !has_frames(layout, memory, task.state, at.walk);
    if (request->found.is_outside_lua) return 0;
    find_pc(request, layout, memory, &at);
    uint64_t key = key_of(layout, memory, task.state, &at);
    if (!key) return 0;
    if (request->key) key = request->key;
    request->found.place = lp_cache_find(key);
    if (!request->found.place) request->found.place = describe(&task, memory, at, key);
    lp_stack_learn_from_call(&task, request->tagged);
    return 0;
}

/* Returns whether that has settled it. */
static bool read_directly(struct origin_request *request) {
    const struct lp_runtime *runtime = lp_runtime_of(request->tagged);
    if (!LP_LOAD(runtime->reads_waits)) return false;
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    uint64_t state = request->tagged & LP_ADDRESS_MASK;
    if (!lp_lua_is_steady(layout, state)) return false;
    struct lp_allocating at = lp_lua_allocating(layout, NULL, runtime->jit, state);
    if (!at.is_sound) return false;
    note_global(request, layout, NULL);
    request->found.is_outside_lua = !has_frames(layout, NULL, state, at.walk);
    if (request->found.is_outside_lua) return true;
    find_pc(request, layout, NULL, &at);
    request->key = key_of(layout, NULL, state, &at);
    return request->key && (request->found.place = lp_cache_find(request->key));
}

struct lp_origin_stack lp_origin_of(const struct lp_hooked_call *caller) {
    bool is_sure;
    struct origin_request request = {caller, lp_running_state(&is_sure)};
    if (!request.tagged)
        return (struct lp_origin_stack){.is_outside_lua = LP_LOAD(lp_switches_are_hooked) ||
                                                          !lp_may_have_switched()};
    if (!is_sure || !read_directly(&request))
        lp_aside((uint64_t)&request, 0, 0, read_through_probes);
    return request.found;
}
