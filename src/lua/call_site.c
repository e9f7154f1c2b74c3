/* call_site.c: names a callee from its caller's bytecode.
 *
 * A call takes its function from a register, and its arguments only use higher ones. So the last
 * instruction before the call that sets that register is the one that fetched the function.
 * For a computed callee, as in `(a or b)()`, that is the last alternative.
 */
#include "src/lua/bytecode.h"
#include "src/lua/names.h"

#define MAX_LOOK_BACK 512

static uint64_t local_in(const struct lp_bytecode *code, uint32_t slot, int32_t position) {
    struct lp_local local = {0};
    while (lp_next_local(code, &local) && local.first <= position)
        if (position < local.end && slot-- == 0) return local.name;
    return 0;
}

static uint64_t callee_name(const struct lp_bytecode *code, int32_t position) {
    struct lp_instruction call = lp_instruction_at(code, position);
    if (call.action != LP_DOES_CALL) return 0;
    for (int32_t at = position - 1; at >= 0 && position - at <= MAX_LOOK_BACK; at--) {
        struct lp_instruction fetch = lp_instruction_at(code, at);
        if (fetch.action == LP_SETS_NOTHING || fetch.target != call.target) continue;
        if (fetch.action == LP_GETS_LOCAL) return local_in(code, fetch.operand, at);
        if (fetch.action == LP_GETS_UPVALUE) return lp_upvalue_name(code, fetch.operand);
        return fetch.action == LP_GETS_FIELD ? lp_constant_text(code, fetch.operand) : 0;
    }
    return 0;
}

void lp_lua_call_site_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           struct lp_lua_frame callee, struct lp_lua_frame caller, char *out,
                           size_t size) {
    struct lp_bytecode code = {.layout = layout, .memory = memory};
    out[0] = '\0';
    if (caller.kind != LP_FRAME_LUA) return;
    /* After a tail call the site names a function that has gone. LuaJIT keeps no such mark. */
    if (callee.call && callee.kind == LP_FRAME_LUA &&
        lp_peek(memory, callee.call + layout->call[LP_CI_TAIL], 4) & layout->tail_mask)
        return;
    if (!lp_lua_function(layout, memory, caller.function, &code.function)) return;
    int32_t position = lp_lua_position(&code.function, caller.pc);
    if (position >= 0) lp_peek_text(memory, callee_name(&code, position), out, size);
}
