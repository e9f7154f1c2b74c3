/* heap_thread.c: the values on a thread's stack, with the names of those that are locals. */
#include "src/lua/bytecode.h"
#include "src/lua/heap_reading.h"
#include "src/lua/thread.h"

#define MAX_REGISTERS 256
#define CHUNK_SLOTS 64
#define MAX_CALLS (1 << 20)

struct register_names {
    uint64_t of_register[MAX_REGISTERS]; /* the address of a text, or 0 */
    unsigned count;
};

static void name_at_position(const struct lp_bytecode *code, int32_t position,
                             struct register_names *names) {
    struct lp_local local = {0};
    while (names->count < MAX_REGISTERS && lp_next_local(code, &local) && local.first <= position)
        if (position < local.end) names->of_register[names->count++] = local.name;
}

/* Where the position is unknown, a register has a name if only one local ever lives in it. */
static void name_anywhere(const struct lp_bytecode *code, struct register_names *names) {
    struct lp_local local = {0};
    int64_t ends[MAX_REGISTERS];
    for (unsigned depth = 0; lp_next_local(code, &local); ends[depth++] = local.end) {
        while (depth && ends[depth - 1] <= local.first) depth--;
        if (depth == MAX_REGISTERS) return;
        names->of_register[depth] = depth == names->count ? local.name : 0;
        if (depth == names->count) names->count++;
    }
}

static void name_registers(const struct lp_object_reading *reading, struct lp_lua_frame frame,
                           struct register_names *names) {
    struct lp_bytecode code = {&reading->heap->layout, reading->memory};
    names->count = 0;
    if (frame.kind != LP_FRAME_LUA || !reading->heap->wants_names ||
        !lp_lua_function(code.layout, code.memory, frame.function, &code.function))
        return;
    int32_t position = lp_lua_position(&code.function, frame.pc);
    if (position >= 0)
        name_at_position(&code, position, names);
    else
        name_anywhere(&code, names);
}

/* The compiler's own variables have names such as "(for state)". */
static struct lp_heap_step step_of(const struct lp_object_reading *reading,
                                   const struct register_names *names, uint64_t number) {
    uint64_t name = number < names->count ? names->of_register[number] : 0;
    if (!name || lp_peek(reading->memory, name, 1) == '(') return lp_heap_step(LP_VIA_SLOT, 0);
    return lp_heap_step(LP_VIA_LOCAL, name);
}

/* A frame may have slots that were never written, so one that holds no value proves nothing. */
static bool visit_slots(const struct lp_object_reading *reading, uint64_t base, uint64_t end,
                        const struct register_names *names) {
    uint64_t size = lp_lua_value_size(&reading->heap->layout), count = (end - base) / size;
    uint8_t slots[CHUNK_SLOTS * LP_VALUE_SIZE];
    for (uint64_t first = 0; first < count; first += CHUNK_SLOTS) {
        uint64_t part = count - first < CHUNK_SLOTS ? count - first : CHUNK_SLOTS;
        if (!reading->memory->read(reading->memory, base + first * size, slots, part * size))
            return false;
        for (uint64_t i = 0; i < part; i++) {
            struct lp_value value = lp_value_in(reading->heap, slots + i * size);
            if (value.class == LP_VALUE_OBJECT)
                lp_visit_value(reading, value, step_of(reading, names, first + i));
        }
    }
    return true;
}

/* The first register of a Lua function's frame. */
static uint64_t puc_base(const struct lp_object_reading *reading, uint64_t call) {
    const struct lp_lua_layout *layout = &reading->heap->layout;
    unsigned distance = reading->heap->objects.thread.base;
    if (distance) return lp_peek(reading->memory, call + layout->call[LP_CI_PC] - distance, 8);
    return lp_peek(reading->memory, call + layout->call[LP_CI_FUNC], 8) + LP_VALUE_SIZE;
}

/* While a Lua function runs, the state's `top` may lie below its registers. */
static bool visit_puc_stack(const struct lp_object_reading *reading, uint64_t stack, uint64_t top,
                            uint64_t end) {
    const struct lp_lua_layout *layout = &reading->heap->layout;
    struct lp_memory *memory = reading->memory;
    uint64_t status = lp_peek(memory, reading->address + layout->state[LP_L_STATUS], 1);
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, reading->address, status == LP_LUA_YIELD);
    struct register_names names;
    for (uint64_t depth = 0; depth < (end - stack) / LP_VALUE_SIZE; depth++) {
        struct lp_lua_frame frame = lp_puc_step(layout, memory, &walk);
        if (frame.kind == LP_FRAME_END) break;
        if (frame.kind != LP_FRAME_LUA) continue;
        uint64_t base = puc_base(reading, frame.call);
        uint64_t frame_top = lp_peek(memory, frame.call + layout->call[LP_CI_FUNC] + 8, 8);
        if (!depth && frame_top > top && frame_top <= end) top = frame_top;
        if (base < stack || base > top || (base - stack) % LP_VALUE_SIZE) break;
        name_registers(reading, frame, &names);
        if (!visit_slots(reading, base, top, &names)) return false;
        top = base;
    }
    names.count = 0;
    return visit_slots(reading, stack, top, &names);
}

/* While LuaJIT runs Lua code it does not store `top`, so any slot may be in use. */
static struct lp_lua_walk jit_walk(const struct lp_object_reading *reading, uint64_t *top,
                                   uint64_t end) {
    struct lp_lua_heap *heap = reading->heap;
    uint64_t state = reading->address;
    struct lp_lua_walk stored = lp_lua_walk(&heap->layout, reading->memory, state, false);
    if (!lp_lua_is_active(&heap->layout, reading->memory, state) ||
        lp_jit_current(&heap->layout, reading->memory, state) != state)
        return stored;
    struct lp_jit_position position =
        lp_jit_position(&heap->layout, reading->memory, &heap->jit, state);
    struct lp_lua_walk scout = position.walk;
    if (position.estimated || position.walk.at != stored.at ||
        lp_jit_step(&heap->layout, reading->memory, &scout).kind != LP_FRAME_C)
        *top = end;
    return position.walk;
}

/* Without GC64 a frame's function shares a slot with its link, and does not look like a value. */
static bool visit_jit_stack(const struct lp_object_reading *reading, uint64_t stack, uint64_t top,
                            uint64_t end) {
    const struct lp_lua_layout *layout = &reading->heap->layout;
    struct lp_lua_walk walk = jit_walk(reading, &top, end);
    struct register_names names;
    for (uint64_t base; (base = walk.at + 8) >= stack && base <= top; top = base) {
        struct lp_lua_frame frame = lp_jit_step(layout, reading->memory, &walk);
        if (frame.kind == LP_FRAME_END || frame.kind == LP_FRAME_BAD) break;
        lp_visit(reading, LP_OBJECT_FUNCTION,
                 frame.kind == LP_FRAME_LUA ? frame.function : frame.closure,
                 lp_heap_step(LP_VIA_SLOT, 0));
        name_registers(reading, frame, &names);
        if (!visit_slots(reading, base, top, &names)) return false;
    }
    names.count = 0;
    return visit_slots(reading, stack, top, &names);
}

/* PUC Lua keeps the records of calls that have returned, to use them again. */
static bool take_calls(struct lp_object_reading *reading, uint64_t stack_field) {
    const struct lp_lua_layout *layout = &reading->heap->layout;
    uint64_t size = reading->heap->objects.thread.call_size;
    if (lp_lua_has_call_array(layout)) {
        uint64_t first = lp_peek(reading->memory, stack_field + LP_51_BASE_CALL, 8);
        return lp_take_bytes(reading, lp_peek(reading->memory, stack_field + 8, 8) - first + size);
    }
    uint64_t call = reading->address + layout->first_call;
    for (unsigned count = 0; count < MAX_CALLS; count++) {
        uint64_t next = lp_peek(reading->memory, call + layout->call[LP_CI_NEXT], 8);
        if (!next || lp_peek(reading->memory, next + layout->call[LP_CI_PREVIOUS], 8) != call)
            break;
        if (!lp_take_bytes(reading, size)) return false;
        call = next;
    }
    return true;
}

bool lp_read_thread(struct lp_object_reading *reading) {
    const struct lp_lua_heap *heap = reading->heap;
    const struct lp_lua_layout *layout = &heap->layout;
    uint64_t state = reading->address, stack_field = state + layout->state[LP_L_STACK];
    uint64_t stack = lp_reference_at(reading, stack_field);
    uint64_t top = lp_peek(reading->memory, state + layout->state[LP_L_TOP], 8);
    uint64_t end = lp_reference_at(reading, state + layout->state[LP_L_LAST]) +
                   heap->objects.thread.spare_slots * lp_lua_value_size(layout);
    if (lp_lua_global(layout, reading->memory, state) != heap->global || top < stack || top > end ||
        !lp_take_bytes(reading, end - stack) ||
        !lp_take_bytes(reading, heap->objects.thread.size) ||
        (!lp_heap_is_jit(heap) && !take_calls(reading, stack_field)))
        return false;
    if (!reading->visitor) return true;
    if (heap->objects.thread.environment)
        lp_visit(reading, LP_OBJECT_TABLE,
                 lp_reference_at(reading, stack_field + heap->objects.thread.environment),
                 lp_heap_step(LP_VIA_ENVIRONMENT, 0));
    return (lp_heap_is_jit(heap) ? visit_jit_stack : visit_puc_stack)(reading, stack, top, end);
}
