/* running.h: where a LuaJIT state is while it runs.
 *
 * Its interpreter and its compiled traces keep their position in registers, so the state's own
 * `base` holds only while it is in C. `memory` is checked, never NULL.
 */
#ifndef LP_LUA_RUNNING_H
#define LP_LUA_RUNNING_H

#include "src/arch/processor.h"
#include "src/lua/walk.h"

/* Offsets from the global state, learnt on the way. Start them at 0. */
struct lp_jit_offsets {
    uint16_t base, traces;
    uint16_t vm_state, current; /* these three only from lp_jit_offsets_of */
    bool has_more_vm_states;
};

/* The VM's state is the number of the running trace, or one of these complemented. */
enum { LP_IN_INTERPRETER, LP_IN_C, LP_IN_COLLECTOR, LP_IN_TRACE_EXIT };

#define LP_SOME_TRACE 65536 /* stands for the number of a trace that does not tell it */

/* Tarantool's LuaJIT has two more states after the interpreter's, which are parts of that. */
LP_INLINE int32_t lp_jit_vm_state(struct lp_memory *memory, uint64_t address, bool has_more) {
    int32_t vm = lp_peek_int(memory, address);
    if (!LP_LUAJIT_NAMES_TRACE && !vm) return LP_SOME_TRACE;
    if (!has_more || vm >= 0) return vm;
    return ~vm <= 2 ? ~LP_IN_INTERPRETER : vm + 2;
}

/* Those of `base` and of the VM's state, from a state that is running. `base` is 0 if unknown. */
struct lp_jit_offsets lp_jit_offsets_of(const struct lp_lua_layout *layout,
                                        struct lp_memory *memory, uint64_t state);

/* The base of the innermost frame of a state of this process, if its thread is in a call to C; else
 * 0. `trace` is the compiled trace that made the call, or 0. */
LP_INLINE uint64_t lp_jit_base_in_call(const struct lp_lua_layout *layout,
                                       struct lp_jit_offsets offsets, uint64_t state,
                                       uint32_t *trace) {
    uint64_t global = lp_lua_global(layout, NULL, state);
    int32_t vm = lp_jit_vm_state(NULL, global + offsets.vm_state, offsets.has_more_vm_states);
    *trace = vm > 0 ? (uint32_t)vm : 0;
    if (~vm == LP_IN_C) return lp_peek(NULL, state + layout->state[LP_L_CALL], 8);
    bool runs_it = lp_lua_reference(layout, NULL, global + offsets.current) == state;
    return vm > 0 && runs_it ? lp_lua_reference(layout, NULL, global + offsets.base) : 0;
}

enum lp_jit_work { LP_JIT_RUNS_LUA, LP_JIT_COLLECTS, LP_JIT_COMPILES };

/* Compiled code includes the C that a trace calls. C functions that the interpreter calls, the
 * collector and the compiler are neither. */
enum lp_jit_mode { LP_JIT_NEITHER, LP_JIT_COMPILED, LP_JIT_INTERPRETED };

struct lp_jit_position {
    struct lp_lua_walk walk;
    enum lp_jit_work work;
    bool estimated; /* the innermost frame may have returned already */
    enum lp_jit_mode mode;
    uint32_t trace; /* the number of the one that runs, at whose base `walk` starts; or 0 */
};

struct lp_jit_position lp_jit_position(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       struct lp_jit_offsets *offsets, uint64_t state);

/* The walk of a state whose thread is inside a call to C, which a compiled trace may have made. */
struct lp_lua_walk lp_lua_walk_in_call(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       uint64_t state);

#endif
