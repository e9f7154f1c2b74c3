/* errors.c: sees a protected call fail, so that the zones begun within it can be closed.
 *
 * In a coroutine lua_pcallk does not return an error, but passes it to its continuation. So ours
 * stands in for that, with the call's beginning in the spare bits of its context. 5.2's context has
 * none, and LuaJIT's own pcall passes no hook: there the launcher goes by the stacks.
 */
#include "preload/api/link.h"
#include "preload/core/writer.h"

#define CONTINUATIONS 16
#define CONTEXT_BITS 12

typedef int continuation(uint64_t state, int status, uint64_t context);

static continuation *_Atomic continuations[CONTINUATIONS];

static LP_NOINLINE void note_result(int status, uint64_t began) {
    if (status <= LP_LUA_YIELD || !lp_thread_ready() || !lp_writer_begin()) return;
    lp_write_short(lp_now(), LP_RECORD_CAUGHT, 0, began);
    lp_writer_end();
}

static int go_on(uint64_t state, int status, uint64_t context) {
    note_result(status, context >> 16);
    continuation *own = LP_LOAD(continuations[(context >> CONTEXT_BITS) % CONTINUATIONS]);
    return own(state, status, context % (1 << CONTEXT_BITS));
}

/* Returns CONTINUATIONS if there is no room. */
static uint64_t number_of(continuation *function) {
    uint64_t number = 0;
    for (; number < CONTINUATIONS; number++) {
        continuation *known = LP_LOAD(continuations[number]);
        if (!known && atomic_compare_exchange_strong(&continuations[number], &known, function))
            break;
        if (known == function) break;
    }
    return number;
}

long lp_api_protected_call(enum lp_api hook, uint64_t tagged_state, long b, long c, long d, long e,
                           long f) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    uint64_t began = lp_short_stamp(lp_now());
    bool has_context = hook == LP_API_lua_pcallk && runtime->api.family >= LP_LUA_53 &&
                       runtime->api.family != LP_LUA_JIT;
    uint64_t number = has_context && f && !((uint64_t)e >> CONTEXT_BITS)
                          ? number_of((continuation *)f)
                          : CONTINUATIONS;
    if (number < CONTINUATIONS) {
        e = (long)(began << 16 | number << CONTEXT_BITS | (uint64_t)e);
        f = (long)go_on;
    }
    long result = runtime->real[hook](tagged_state & LP_ADDRESS_MASK, b, c, d, e, f);
    note_result((int)result, began);
    return result;
}
