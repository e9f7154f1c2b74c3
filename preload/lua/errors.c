/* In a coroutine, lua_pcallk does not return an error, but passes it to the caller's continuation.
 * So we pass a continuation of our own, and pack three things into its context: the stamp at which
 * the call began, the number of the caller's continuation, and the caller's context. Where that
 * cannot be done (lp_lua_hides_caught_errors), the launcher closes zones by their Lua stacks.
 */
#include "preload/lua/errors.h"

#include "preload/core/thread.h"
#include "src/lua/behaviour.h"

#define CONTINUATIONS 16
#define CONTEXT_BITS 12

typedef int continuation(uint64_t state, int status, uint64_t context);

_Atomic bool lp_errors_are_watched;
LP_THREAD_LOCAL uint64_t lp_failed_state;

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

long lp_errors_protected_call(enum lp_api hook, uint64_t tagged_state, long b, long c, long d,
                              long e, long f) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    uint64_t began = lp_short_stamp(lp_now());
    bool has_context = hook == LP_API_lua_pcallk && lp_lua_has_wide_context(runtime->api.family);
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
