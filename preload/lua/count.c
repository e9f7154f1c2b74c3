#include "preload/lua/count.h"

#include <errno.h>

#include "preload/core/probe.h"
#include "preload/core/thread.h"
#include "preload/lua/count_disguise.h"
#include "preload/lua/count_stacks.h"
#include "preload/lua/runtime.h"
#include "src/lua/behaviour.h"
#include "src/lua/live_state.h"

/* These masks and events of debug hooks are the same in every Lua. */
#define MASK_CALL 1
#define MASK_RETURN 2
#define MASK_COUNT 8
#define EVENT_CALL 0
#define EVENT_RETURN 1
#define EVENT_COUNT 3
#define EVENT_TAIL_CALL 4

#define MOST_UNSENT 65536 /* what a killed program's coroutine may lack */

/* LuaJIT keeps its dispatch mode just after its mask of hooks, this near the start of its global
 * state. The bits of that mode moved in 2021. Only the old form has OLD_JIT_HOOKS_CALLS, which our
 * hook sets. */
#define JIT_MODE_REACH 320
#define JIT_IS_ON 0x10
#define OLD_JIT_IS_ON 0x01
#define OLD_JIT_HOOKS_CALLS 0x08
#define JIT_GRACE 50 /* instructions, to reach a jit.off(); no loop is hot so soon */

/* `record` is a lua_Debug, whose first field is the event. */
typedef void lua_hook(uint64_t state, int *record);
typedef void set_hook(uint64_t state, lua_hook *hook, int mask, int count);
typedef lua_hook *get_hook(uint64_t state);
typedef int lua_function(uint64_t state);

static LP_THREAD_LOCAL struct counting {
    _Atomic uint64_t *counters; /* in the pool; one for each place of the cache */
    uint64_t call, code;        /* the call and the function that ran the last instruction */
    uint32_t place;             /* of that instruction's stack */
    uint32_t unsent;            /* instructions since the last record */
    uint32_t with_jit;          /* instructions seen while LuaJIT's compiler was on */
} own;

void lp_count_forget_thread(void) {
    own = (struct counting){0};
}

static void send(void) {
    if (!own.unsent || !lp_writer_begin()) return;
    lp_write_short(lp_now(), LP_RECORD_COUNTED, 0, own.unsent);
    own.unsent = 0;
    lp_writer_end();
}

static void disguise_in_jit(uint64_t tagged);
static bool has_our_hook(uint64_t tagged);

/* Within a write. */
static bool have_counters(void) {
    if (!own.counters) own.counters = lp_writer_scratch(&lp_self.slot->count_chunk);
    if (!own.counters) lp_writer_lose(lp_now());
    return own.counters;
}

static LP_NOINLINE bool find_counter(uint64_t tagged) {
    if (!lp_writer_begin()) return false;
    if (have_counters()) own.place = lp_counted_stack(tagged, own.counters);
    lp_writer_end();
    if (!lp_lua_hooks_c_returns(lp_runtime_of(tagged)->api.family)) disguise_in_jit(tagged);
    return own.counters;
}

/* Whether the instruction is in the same call of the same function as the one before. */
static inline bool is_same_frame(const struct lp_runtime *runtime, uint64_t state) {
    if (LP_UNLIKELY(!LP_LOAD(runtime->reads_hooked))) return false;
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    uint64_t call = lp_peek(NULL, state + layout->state[LP_L_CALL], 8);
    uint64_t closure = lp_lua_closure_of_call(layout, call);
    uint64_t code = lp_lua_reference(layout, NULL, closure + layout->closure);
    bool same = call == own.call && code == own.code;
    own.call = call;
    own.code = code;
    return same && own.counters;
}

static bool is_compiler_on(uint64_t mode) {
    return mode & (mode & OLD_JIT_HOOKS_CALLS ? OLD_JIT_IS_ON : JIT_IS_ON);
}

static LP_NOINLINE void watch_jit(const struct lp_runtime *runtime, uint64_t state) {
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    uint32_t mode = LP_LOAD(runtime->jit_mode);
    if (!mode || !layout->trust)
        lp_thread_notice(LP_NOTICE_UNCOUNTED);
    else if (is_compiler_on(lp_peek(NULL, lp_lua_global(layout, NULL, state) + mode, 1)) &&
             ++own.with_jit > JIT_GRACE)
        lp_thread_notice(LP_NOTICE_COMPILED);
}

/* After the recording, each state loses its hook at its next instruction. */
static LP_NOINLINE void on_instruction(uint64_t state, const struct lp_runtime *runtime) {
    if (LP_UNLIKELY(!lp_thread_ready() || !lp_session.counts)) {
        if (!LP_LOAD(lp_session.recording) || !lp_session.counts)
            LP_LUA_CALL(runtime, lua_sethook, set_hook *)(state, NULL, 0, 0);
        return;
    }
    if (!is_same_frame(runtime, state) && !find_counter(state | runtime->tag)) return;
    atomic_signal_fence(memory_order_seq_cst);
    _Atomic uint64_t *counters = own.counters;
    if (LP_UNLIKELY(!counters)) return; /* a signal handler has forked meanwhile */
    _Atomic uint64_t *counter = &counters[own.place];
    LP_STORE(*counter, LP_LOAD(*counter) + 1);
    if (lp_lua_has_compiler(runtime->api.family)) watch_jit(runtime, state);
    if (LP_UNLIKELY(++own.unsent >= MOST_UNSENT) && lp_session_poll()) send();
}

static uint64_t key_at(unsigned place) {
    return lp_self.cache ? lp_self.cache[place] : 0;
}

/* The callee's stack may take the place of the last instruction's, which is then looked up again.
 */
static LP_NOINLINE void on_call(uint64_t tagged) {
    if (!lp_thread_ready() || !lp_session.counts || !lp_writer_begin()) return;
    _Atomic uint64_t *counters = have_counters() ? own.counters : NULL;
    uint64_t last_key = key_at(own.place);
    unsigned place = counters ? lp_counted_calls(lp_counted_stack(tagged, counters), counters) : 0;
    if (place) LP_STORE(counters[place], LP_LOAD(counters[place]) + 1);
    if (key_at(own.place) != last_key || !last_key) own.call = 0;
    lp_writer_end();
}

static bool is_call(const struct lp_runtime *runtime, int event) {
    return event == EVENT_CALL ||
           (event == EVENT_TAIL_CALL && lp_lua_hooks_tail_calls_apart(runtime->api.family));
}

/* debug.gethook may have left its results on top of the stack. */
static void hide_hook(uint64_t tagged) {
    uint64_t described = lp_disguise_subject(tagged);
    if (described && has_our_hook(described)) lp_disguise_results(tagged);
}

static LP_NOINLINE void on_return(uint64_t tagged, int *record) {
    if (lp_disguise_may_be_results(tagged, record)) hide_hook(tagged);
}

/* LuaJIT calls no hook when a C function returns. There, this stands in for debug.gethook. */
static lua_function *_Atomic jit_gethooks[LP_MAX_RUNTIMES];

static int on_gethook(uint64_t state, int number) {
    int results = LP_LOAD(jit_gethooks[number])(state);
    if (results == LP_HOOK_RESULTS) hide_hook(state | (uint64_t)number << LP_RUNTIME_SHIFT);
    return results;
}

/* Neither function is told which Lua calls it, so each runtime has its own. */
#define EACH_RUNTIME(X)                                                                            \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_HOOK(number)                                                                        \
    static void hook_##number(uint64_t state, int *record) {                                       \
        if (LP_LIKELY(*record == EVENT_COUNT))                                                     \
            on_instruction(state, &lp_runtimes.all[number]);                                       \
        else if (*record == EVENT_RETURN)                                                          \
            on_return(state | lp_runtimes.all[number].tag, record);                                \
        else if (is_call(&lp_runtimes.all[number], *record))                                       \
            on_call(state | lp_runtimes.all[number].tag);                                          \
    }                                                                                              \
    static int gethook_##number(uint64_t state) {                                                  \
        return on_gethook(state, number);                                                          \
    }
#define HOOK_ADDRESS(number) hook_##number,
EACH_RUNTIME(DEFINE_HOOK)
static lua_hook *const hooks[] = {EACH_RUNTIME(HOOK_ADDRESS)};
_Static_assert(sizeof hooks / sizeof *hooks == LP_MAX_RUNTIMES, "each runtime has a hook");

#define GETHOOK_ADDRESS(number) gethook_##number,
static lua_function *const gethooks[] = {EACH_RUNTIME(GETHOOK_ADDRESS)};

static void disguise_in_jit(uint64_t tagged) {
    size_t number = tagged >> LP_RUNTIME_SHIFT;
    lua_function **code = (lua_function **)lp_disguise_find_jit_gethook(tagged);
    if (!code || *code == gethooks[number]) return;
    LP_STORE(jit_gethooks[number], *code);
    *code = gethooks[number];
}

static bool can_count(const struct lp_runtime *runtime) {
    return runtime->api.address[LP_API_lua_sethook] && runtime->api.address[LP_API_lua_gethook];
}

static lua_hook *hook_of(uint64_t tagged) {
    return LP_LUA_CALL(lp_runtime_of(tagged), lua_gethook, get_hook *)(tagged & LP_ADDRESS_MASK);
}

static bool has_our_hook(uint64_t tagged) {
    return hook_of(tagged) == hooks[tagged >> LP_RUNTIME_SHIFT];
}

static void arm(uint64_t tagged) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    bool sees_returns = lp_lua_hooks_c_returns(runtime->api.family) && lp_can_disguise(runtime);
    int mask = MASK_COUNT | MASK_CALL | (sees_returns ? MASK_RETURN : 0);
    LP_LUA_CALL(runtime, lua_sethook, set_hook *)
    (tagged & LP_ADDRESS_MASK, hooks[tagged >> LP_RUNTIME_SHIFT], mask, 1);
}

/* Sets our hook, and finds LuaJIT's dispatch mode by comparing the global state before and after.
 * The mask of hooks gains our bits, and the mode, which is the next byte, changes with it. The
 * first such place counts: the hook's address comes later, and may look the same by chance. */
static LP_NOINLINE void arm_and_find_jit_mode(uint64_t tagged) {
    int saved = errno;
    struct lp_probe probe = lp_probe_new();
    uint64_t global = lp_counted_global(tagged);
    uint8_t before[JIT_MODE_REACH], after[JIT_MODE_REACH];
    bool readable = probe.memory.read(&probe.memory, global, before, sizeof before);
    arm(tagged);
    readable = readable && probe.memory.read(&probe.memory, global, after, sizeof after);
    for (uint32_t at = 1; readable && at < JIT_MODE_REACH; at++)
        if ((before[at - 1] ^ after[at - 1]) == (MASK_COUNT | MASK_CALL) &&
            before[at] != after[at]) {
            LP_STORE(lp_runtime_of(tagged)->jit_mode, at);
            break;
        }
    errno = saved;
}

/* The running state may be stale, after a longjmp. */
static bool exists(uint64_t tagged) {
    int saved = errno;
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    struct lp_probe probe = lp_probe_new();
    bool found = lp_runtime_of(tagged)->elf.segments && layout->trust &&
                 lp_lua_can_ask_for_hook(layout, &probe.memory, tagged & LP_ADDRESS_MASK);
    errno = saved;
    return found;
}

/* LuaJIT has one hook for all coroutines. Setting it again would hide that it had been removed. */
static LP_NOINLINE void arm_jit(uint64_t tagged) {
    uint64_t running = lp_self.state;
    if (running && lp_runtime_of(running) == lp_runtime_of(tagged) && exists(running) &&
        !hook_of(running))
        lp_thread_notice(LP_NOTICE_OWN_HOOK);
    if (LP_LOAD(lp_runtime_of(tagged)->jit_mode))
        arm(tagged);
    else
        arm_and_find_jit_mode(tagged);
}

void lp_count_enter(uint64_t tagged_state) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    send();
    if (!can_count(runtime)) {
        lp_thread_notice(LP_NOTICE_UNCOUNTED);
    } else if (hook_of(tagged_state)) {
        if (!has_our_hook(tagged_state)) lp_thread_notice(LP_NOTICE_OWN_HOOK);
    } else if (lp_lua_shares_debug_hook(runtime->api.family)) {
        arm_jit(tagged_state);
    } else {
        arm(tagged_state);
    }
}

void lp_count_leave(uint64_t tagged_state) {
    send();
    if (can_count(lp_runtime_of(tagged_state)) && !has_our_hook(tagged_state))
        lp_thread_notice(LP_NOTICE_OWN_HOOK);
}

void lp_count_exit(void) {
    if (lp_self.state && exists(lp_self.state)) lp_count_leave(lp_self.state);
    send();
}
