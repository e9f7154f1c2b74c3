/* traces.h: from an address in LuaJIT's compiled code to the Lua frames that run there.
 *
 * A trace is the machine code of one path through the bytecode. The functions that it calls are
 * inlined, and have no frame on the Lua stack. To get a whole stack:
 *
 *     lp_trace_holding(...)      which trace is it?
 *     lp_trace_place(...)        its frames there; these depend only on the trace and the address
 *     lp_trace_join(...)         steps a walk of the real stack past the frame that both have
 *     lp_lua_next_frame(...)     the callers
 *
 * All of it ends on any input, and takes about 6 KB of stack. `memory` is checked, never NULL.
 */
#ifndef LP_LUA_TRACES_H
#define LP_LUA_TRACES_H

#include "src/lua/trace_ir.h"

#define LP_MAX_INLINED 16

struct lp_trace_place {
    /* Innermost first. The last is the frame at the trace's base, whose function may be 0 until
     * lp_trace_join. Where a trace calls any closure of one prototype, `function` is a stand-in
     * that serves only lp_lua_function. A compiled builtin has no frame, apart from pcall. */
    struct lp_lua_frame frames[LP_MAX_INLINED];
    unsigned count;
    bool exact;         /* else the innermost frames, or the line, are an estimate */
    bool replaces_base; /* by a tail call, which the real stack does not show yet */
};

/* The traces of a global state. `offset` keeps where their table is between calls: start it at 0,
 * or pass the `traces` of a struct lp_jit_offsets. */
struct lp_traces lp_traces_of(const struct lp_lua_layout *layout, struct lp_memory *memory,
                              uint64_t global, uint16_t *offset);

static inline bool lp_trace_holds(const struct lp_trace *trace, uint64_t address) {
    return address - trace->code < trace->code_size;
}

/* Tries the number `likely` first, such as the VM's state. Then it reads every trace, so ask only
 * about addresses that are in no ELF. lp_trace_numbered and lp_trace_holds are the cheap way. */
bool lp_trace_holding(const struct lp_traces *traces, uint64_t address, uint32_t likely,
                      struct lp_trace *trace);

/* The frames of the instruction that ends at `address`: a return address, or a sampled pc, since a
 * timer stops a thread after the instruction that took the time. This takes some microseconds, so
 * keep the result by the address and lp_trace_key. Returns false in doubt. */
bool lp_trace_place(const struct lp_traces *traces, const struct lp_trace *trace, uint64_t address,
                    struct lp_trace_place *place);

/* The same for the return address of a call that allocates. The innermost frame is at a bytecode
 * that can: a constructor, a concatenation, a store in a table, or a call of a builtin. */
bool lp_trace_allocation(const struct lp_traces *traces, const struct lp_trace *trace,
                         uint64_t address, struct lp_trace_place *place);

/* An estimate for when only the trace is known. Over many values of `random`, each place comes up
 * in proportion to the usual cost of its instructions. */
bool lp_trace_guess(const struct lp_traces *traces, const struct lp_trace *trace, uint32_t random,
                    struct lp_trace_place *place);

/* Tells apart the traces that one address has held, since a flush frees all machine code. */
static inline uint64_t lp_trace_key(const struct lp_trace *trace) {
    return lp_mix(lp_mix(trace->address, trace->start_pc), trace->code + trace->code_size);
}

/* `walk` starts at the base of the running trace, as lp_jit_position gives it. Moves it on to the
 * callers of `place`, and counts the frames of `place` towards LP_MAX_FRAMES. Returns false, and
 * changes nothing, if the stack is no longer in that function. */
bool lp_trace_join(const struct lp_traces *traces, struct lp_trace_place *place,
                   struct lp_lua_walk *walk);

#endif
