#include "src/lua/allocating.h"

#include "src/arch/processor.h"
#include "src/lua/thread.h"

#define MOST_OPERANDS 256 /* bytes that may follow an instruction as a part of it */

static void note_code(const struct lp_lua_layout *layout, struct lp_memory *memory,
                      struct lp_allocating *found) {
    struct lp_lua_walk walk = found->walk;
    struct lp_lua_frame frame = lp_lua_is_jit(layout) ? lp_jit_step(layout, memory, &walk)
                                                      : lp_puc_step(layout, memory, &walk);
    if (frame.kind != LP_FRAME_LUA) return;
    uint64_t proto = found->code =
        lp_lua_reference(layout, memory, frame.function + layout->closure);
    if (lp_lua_is_jit(layout))
        proto -= layout->proto[LP_P_CODE];
    else
        found->code = lp_peek(memory, proto + layout->proto[LP_P_CODE], 8);
    found->code_size = 4 * lp_peek(memory, proto + layout->proto[LP_P_CODE_SIZE], 4);
}

static void take_saved_pc(const struct lp_lua_layout *layout, struct lp_memory *memory,
                          uint64_t state, struct lp_allocating *found) {
    uint64_t frame = lp_lua_c_frame(layout, memory, state);
    uint64_t saved = frame + LP_LUAJIT_SAVED_PC(layout->reference == 8);
    uint64_t pc = frame ? lp_lua_reference(layout, memory, saved) : 0;
    note_code(layout, memory, found);
    if (pc - found->code - 1 < found->code_size) found->walk.pc = pc;
    found->code = found->code_size = 0;
}

static struct lp_allocating in_jit(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                   struct lp_jit_offsets offsets, uint64_t state) {
    struct lp_allocating found = {lp_lua_walk(layout, memory, state, false)};
    uint64_t global = lp_lua_global(layout, memory, state), base = global + offsets.base;
    if (!offsets.base) return found;
    int32_t vm = lp_jit_vm_state(memory, global + offsets.vm_state, offsets.has_more_vm_states);
    bool runs_it = lp_lua_reference(layout, memory, global + offsets.current) == state;
    found.is_sound = ~vm == LP_IN_C || (runs_it && (vm > 0 || ~vm == LP_IN_INTERPRETER));
    if (runs_it && vm > 0) {
        found.walk =
            lp_jit_walk_from(layout, memory, state, lp_lua_reference(layout, memory, base));
        found.trace = (uint32_t)vm;
    } else if (found.is_sound || memory) {
        take_saved_pc(layout, memory, state, &found);
    }
    return found;
}

struct lp_allocating lp_lua_allocating(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       struct lp_jit_offsets offsets, uint64_t state) {
    if (lp_lua_is_jit(layout)) return in_jit(layout, memory, offsets, state);
    struct lp_allocating found = {lp_lua_walk(layout, memory, state, false), .is_sound = true};
    if (!lp_lua_traits_of(layout)->stores_every_pc) note_code(layout, memory, &found);
    return found;
}

bool lp_lua_is_hasty(const struct lp_lua_layout *layout, struct lp_memory *memory,
                     const struct lp_allocating *at, uint64_t pc) {
    const struct lp_puc_opcodes *opcodes = &lp_lua_traits_of(layout)->opcodes;
    for (uint64_t place = pc - 4; pc - place <= MOST_OPERANDS && place >= at->code; place -= 4) {
        uint64_t op = lp_peek(memory, place, 4) & ((1u << opcodes->bits) - 1);
        if (op && (op == opcodes->hasty[0] || op == opcodes->hasty[1] || op == opcodes->hasty[2]))
            return true;
        /* In 5.1, a MOVE or a GETUPVAL follows a CLOSURE for each upvalue. */
        if (op != opcodes->extra_argument && !(opcodes->hasty[2] && op == opcodes->get_upvalue))
            break;
    }
    return false;
}

static bool read_moving(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    struct lp_moving_stack *stack = (struct lp_moving_stack *)memory;
    return stack->inner->read(stack->inner,
                              address < stack->size ? stack->start + address : address, out, size);
}

struct lp_moving_stack lp_lua_moving_stack(const struct lp_lua_layout *layout,
                                           struct lp_memory *memory, uint64_t state) {
    uint64_t start = lp_lua_reference(layout, memory, state + layout->state[LP_L_STACK]);
    uint64_t top = lp_peek(memory, state + layout->state[LP_L_TOP], 8);
    return (struct lp_moving_stack){
        {read_moving}, memory, start, top < start ? top + LP_VALUE_SIZE : 0};
}
