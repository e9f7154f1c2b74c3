#include "preload/lua/hooks.h"

#include "preload/core/thread.h"
#include "preload/lua/census.h"
#include "preload/lua/count.h"
#include "preload/lua/entries.h"
#include "preload/lua/errors.h"
#include "preload/lua/failures.h"
#include "preload/lua/fibers.h"
#include "preload/lua/modules.h"
#include "preload/lua/nginx.h"
#include "preload/lua/scripts.h"
#include "preload/lua/services.h"
#include "preload/lua/stacks.h"
#include "src/lua/behaviour.h"

#define DEBUG_RECORD_SIZE 512 /* more than any lua_Debug */

/* All of a Lua's code lies this close to its lua_resume. */
#define LUA_CODE_REACH (UINT64_C(192) << 10)

/* With fewer unfinished coroutines than this, a census could not change the report. */
#define CENSUS_FROM 8

static _Atomic int64_t unfinished;

LP_THREAD_LOCAL bool lp_is_closing_state;

#define HOOK_PARAMETERS enum lp_api hook, uint64_t tagged, long b, long c, long d, long e, long f
#define CALL_REAL() lp_runtime_of(tagged)->real[hook](tagged & LP_ADDRESS_MASK, b, c, d, e, f)

LP_INLINE enum lp_lua_family family_of(uint64_t tagged) {
    return lp_runtime_of(tagged)->api.family;
}

static inline void write_event(uint64_t stamp, enum lp_record_kind kind, uint64_t tagged) {
    if (!lp_writer_begin()) return;
    lp_write_short(stamp, kind, 0, tagged & LP_ADDRESS_MASK);
    lp_writer_end();
}

static void write_news(enum lp_state_news news, uint64_t tagged) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    lp_write_short(lp_now(), LP_RECORD_STATE, news, tagged & LP_ADDRESS_MASK);
    lp_writer_end();
}

static inline int stored_status(uint64_t tagged) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    return (int)lp_peek(NULL, (tagged & LP_ADDRESS_MASK) + layout->state[LP_L_STATUS], 1);
}

static inline int status_of(uint64_t tagged) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    if (LP_UNLIKELY(!LP_LOAD(runtime->reads_yields)) && runtime->status)
        return runtime->status(tagged & LP_ADDRESS_MASK);
    return stored_status(tagged);
}

/* Out of line, so that the thread's data is looked up afresh after the real call. `left` is 0 for
 * a state that is gone. */
static LP_NOINLINE void restore_state(uint64_t outer, uint64_t left) {
    if (!lp_thread_ready()) return;
    if (LP_UNLIKELY(lp_session.counts) && left) lp_count_leave(left);
    /* Calls have not returned in their order, so `outer` may be over as well. */
    if (LP_UNLIKELY(lp_self.state != left) && left && lp_self.state &&
        lp_self.state != lp_state_trust.unsure)
        lp_self.switches_stacks = true;
    lp_thread_run(outer);
}

static LP_NOINLINE bool has_frames(const struct lp_runtime *runtime, uint64_t state) {
    static _Alignas(16) char record[DEBUG_RECORD_SIZE]; /* which nobody reads */
    return runtime->api.address[LP_API_lua_getstack] &&
           LP_LUA_CALL(runtime, lua_getstack, int (*)(uint64_t, int, void *))(state, 0, record);
}

/* Whether a PUC state that is not suspended has a function to start, and is not running. */
static bool can_start(const struct lp_runtime *runtime, uint64_t state, int arguments) {
    return (!runtime->api.address[LP_API_lua_gettop] ||
            LP_LUA_CALL(runtime, lua_gettop, int (*)(uint64_t))(state) > arguments) &&
           !has_frames(runtime, state);
}

/* Records a coroutine's first resume. Returns false for one that Lua will refuse. */
static LP_NOINLINE bool record_start(uint64_t tagged, long b, long c) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    uint64_t state = tagged & LP_ADDRESS_MASK;
    enum lp_lua_family family = runtime->api.family;
    long arguments = lp_lua_resume_arguments(family, b, c);
    if (lp_lua_resumes_through_api(family) && !can_start(runtime, state, (int)arguments))
        return false;
    if (!lp_writer_begin()) return true;
    struct lp_long_start start = {.state = state};
    bool has_body = lp_stack_of_body(tagged, arguments, &start);
    start.state = tagged;
    if (has_body) lp_write_long(lp_now(), LP_LONG_START, &start, sizeof start, NULL);
    if (LP_UNLIKELY(LP_LOAD(lp_is_nginx)) && has_body && !lp_self.state)
        lp_nginx_record_handler(lp_now(), tagged);
    if (LP_UNLIKELY(LP_LOAD(lp_has_services))) lp_service_record_name(tagged);
    atomic_fetch_add_explicit(&unfinished, has_body, memory_order_relaxed);
    lp_writer_end();
    return has_body;
}

/* An error marks the state and a refusal does not. A C++ exception gives -1. */
static LP_NOINLINE void record_error(uint64_t stamp, uint64_t tagged, int result) {
    bool failed = result < 0 || status_of(tagged) > LP_LUA_YIELD;
    if (failed) lp_record_failure(stamp, tagged, result);
    write_event(stamp, failed ? LP_RECORD_FAIL : LP_RECORD_REFUSED, tagged);
}

LP_INLINE void record_end(uint64_t tagged, uint64_t outer, int result) {
    if (!lp_thread_ready()) return;
    if (LP_UNLIKELY(lp_session.counts)) lp_count_leave(tagged);
    uint64_t stamp = lp_now();
    lp_thread_run(outer);
    if (LP_LIKELY(result == LP_LUA_YIELD)) {
        if (!lp_writer_begin()) return;
        lp_write_short(stamp, LP_RECORD_YIELD, lp_stack_at_yield(tagged), tagged & LP_ADDRESS_MASK);
        lp_writer_end();
    } else if (result == 0) {
        atomic_fetch_sub_explicit(&unfinished, 1, memory_order_relaxed);
        write_event(stamp, LP_RECORD_RETURN, tagged);
    } else {
        record_error(stamp, tagged, result);
    }
}

/* A yield is a longjmp, after which the processor mispredicts every return. As a tail call, this
 * leaves the hook by a jump, which it does predict. */
LP_DEFINE_RETURN_BY_JUMP(return_after_longjmp)

/* Out of line, so that the thread's data is looked up afresh after the real call. */
static LP_NOINLINE long end_resume(uint64_t tagged, uint64_t outer, long result) {
    record_end(tagged, outer, (int)result);
    if (!outer) lp_resume_frame = 0;
    if (LP_LIKELY((int)result == LP_LUA_YIELD && lp_lua_yields_by_longjmp(family_of(tagged))))
        return return_after_longjmp(result);
    return result;
}

/* No version of lua_resume takes more than four arguments. */
LP_INLINE long call_resume(uint64_t tagged, long b, long c, long d) {
    return lp_runtime_of(tagged)->real[LP_API_lua_resume](tagged & LP_ADDRESS_MASK, b, c, d, 0, 0);
}

LP_INLINE long run_resume(uint64_t tagged, long b, long c, long d) {
    uint64_t outer = lp_self.state;
    lp_thread_run(tagged);
    return end_resume(tagged, outer, call_resume(tagged, b, c, d));
}

/* Returns whether the resume is recorded. */
LP_INLINE bool record_resume(uint64_t tagged, long b, long c) {
    if (!lp_thread_ready()) return false;
    if (LP_UNLIKELY(lp_session.counts)) lp_count_enter(tagged);
    if (lp_may_have_switched()) lp_fibers_see_call(tagged, LP_API_lua_resume);
    if (LP_UNLIKELY(!lp_runtime_of(tagged)->status)) lp_entries_learn_layout(tagged);
    int status = status_of(tagged);
    if (status != LP_LUA_YIELD && (status != 0 || !record_start(tagged, b, c))) return false;
    lp_entries_note_resume();
    if (status == LP_LUA_YIELD) write_event(lp_now(), LP_RECORD_RESUME, tagged);
    return true;
}

static LP_NOINLINE long resume_any(uint64_t tagged, long b, long c, long d) {
    return record_resume(tagged, b, c) ? run_resume(tagged, b, c, d) : call_resume(tagged, b, c, d);
}

/* The helper moves the arguments to the coroutine only later. It returns a count of results, or -1
 * for an error, of which the coroutine keeps a copy. */
long lp_hook_resume_helper(uint64_t from, long coroutine, long arguments, long d, long e, long f) {
    uint64_t tagged = (uint64_t)coroutine | (from & ~LP_ADDRESS_MASK);
    (void)d, (void)e, (void)f;
    if (!record_resume(tagged, 0, 0)) return call_resume(from, coroutine, arguments, 0);
    uint64_t outer = lp_self.state;
    lp_thread_run(tagged);
    long results = call_resume(from, coroutine, arguments, 0);
    int status = stored_status(tagged);
    end_resume(tagged, outer,
               (int)results < 0 && status <= LP_LUA_YIELD ? LP_LUA_YIELD + 1 : status);
    return results;
}

/* The usual case calls nothing before Lua, and so need not keep the arguments. */
LP_INLINE long resume(HOOK_PARAMETERS) {
    (void)hook, (void)e, (void)f;
    if (LP_UNLIKELY(!LP_LOAD(lp_runtime_of(tagged)->reads_yields) ||
                    stored_status(tagged) != LP_LUA_YIELD ||
                    (uint64_t)lp_stack_pointer() < lp_self.quick_floor || !lp_writer_begin_quick()))
        return resume_any(tagged, b, c, d);
    lp_entries_note_resume();
    lp_write_quick(LP_RECORD_RESUME, 0, tagged & LP_ADDRESS_MASK);
    return run_resume(tagged, b, c, d);
}

/* The return of lua_resume ends the slice. This only notes who yields, which is not the last
 * coroutine resumed when the host switches between C fibers. */
LP_INLINE long yield(HOOK_PARAMETERS) {
    if (LP_UNLIKELY(lp_self.state != tagged) && lp_thread_ready()) {
        lp_self.switches_stacks |= lp_self.state != 0;
        lp_thread_run(tagged);
    }
    return CALL_REAL();
}

/* Whether this call comes from Lua code that was already running when the launcher attached. No
 * hook saw that code start, so the thread has no state set, and the call would look like the
 * host's. */
static inline bool is_from_found_state(uint64_t tagged) {
    return LP_UNLIKELY(LP_LOAD(lp_self.slot->found_state)) &&
           has_frames(lp_runtime_of(tagged), tagged & LP_ADDRESS_MASK);
}

LP_INLINE bool is_luas_own(uint64_t tagged, uint64_t code) {
    uint64_t own =
        lp_runtime_of(tagged)->elf.bias + lp_runtime_of(tagged)->api.address[LP_API_lua_resume];
    return code - own + LUA_CODE_REACH <= 2 * LUA_CODE_REACH;
}

LP_INLINE bool is_protected(enum lp_api hook) {
    return hook == LP_API_lua_pcallk || hook == LP_API_lua_pcall || hook == LP_API_lua_cpcall;
}

LP_INLINE long call_in(HOOK_PARAMETERS) {
    if (is_protected(hook) && LP_UNLIKELY(LP_LOAD(lp_errors_are_watched)) &&
        LP_LOAD(lp_session.recording))
        return lp_errors_protected_call(hook, tagged, b, c, d, e, f);
    return CALL_REAL();
}

/* On a ready thread. */
LP_INLINE long run_state(HOOK_PARAMETERS) {
    uint64_t outer = lp_self.state;
    if (LP_UNLIKELY(lp_session.counts)) lp_count_enter(tagged);
    if (outer && !is_protected(hook)) lp_state_trust.unsure = tagged;
    lp_thread_run(tagged);
    long result = call_in(hook, tagged, b, c, d, e, f);
    if (outer && !is_protected(hook)) lp_state_trust.unsure = 0;
    restore_state(outer, hook == LP_API_lua_close ? 0 : tagged);
    return result;
}

static LP_NOINLINE long run_fiber(HOOK_PARAMETERS) {
    lp_fiber_begin(tagged, (int)b);
    atomic_fetch_add_explicit(&unfinished, 1, memory_order_relaxed);
    long result = run_state(hook, tagged, b, c, d, e, f);
    atomic_fetch_sub_explicit(&unfinished, 1, memory_order_relaxed);
    lp_fiber_end(tagged, (int)result);
    return result;
}

LP_INLINE enum lp_fiber_call role_of(enum lp_api hook, uint64_t tagged) {
    return lp_may_have_switched() ? lp_fibers_see_call(tagged, hook) : LP_PLAIN_CALL;
}

static LP_NOINLINE long enter_other(HOOK_PARAMETERS) {
    if (!lp_thread_ready()) return CALL_REAL();
    enum lp_fiber_call role = role_of(hook, tagged);
    if (role == LP_CALL_STARTS_FIBER) return run_fiber(hook, tagged, b, c, d, e, f);
    return role == LP_PLAIN_CALL ? run_state(hook, tagged, b, c, d, e, f) : CALL_REAL();
}

static LP_NOINLINE long call_back(HOOK_PARAMETERS) {
    if (!lp_thread_ready()) return CALL_REAL();
    if (role_of(hook, tagged) != LP_PLAIN_CALL) return enter_other(hook, tagged, b, c, d, e, f);
    struct lp_call_in entry;
    if (LP_UNLIKELY((lp_self.state || lp_resume_frame) && lp_self.state != tagged))
        lp_entries_check_resume(__builtin_frame_address(0));
    uint64_t outer_global = lp_self.state ? lp_entered_global : 0;
    lp_note_entered(tagged);
    lp_entry_begin(&entry, tagged, hook == LP_API_lua_cpcall ? -1 : (int)b);
    long result = lp_self.state == tagged ? call_in(hook, tagged, b, c, d, e, f)
                                          : run_state(hook, tagged, b, c, d, e, f);
    lp_entry_end(&entry, tagged);
    if (LP_UNLIKELY(outer_global) && outer_global != lp_entered_global)
        lp_write_entered(outer_global);
    return result;
}

static LP_NOINLINE long enter_outermost(HOOK_PARAMETERS) {
    if (!lp_thread_ready()) return CALL_REAL();
    return is_from_found_state(tagged) ? enter_other(hook, tagged, b, c, d, e, f)
                                       : call_back(hook, tagged, b, c, d, e, f);
}

static LP_NOINLINE long call_for_module(HOOK_PARAMETERS) {
    uint64_t name = lp_module_sought(tagged, lp_lua_require_arguments(family_of(tagged), b)),
             begin = lp_thread_ready() ? lp_now() : 0;
    long result = lp_self.state == tagged ? CALL_REAL() : enter_other(hook, tagged, b, c, d, e, f);
    lp_module_record(tagged, name, begin);
    return result;
}

/* Lua's own pcall and sort come through here too, and must stay cheap. A protected call from
 * outside Lua's code is how an event loop such as luv's runs a callback, unless it has a
 * continuation. */
LP_INLINE long enter(HOOK_PARAMETERS) {
    if (hook == LP_API_lua_callk && lp_lua_requires_through_vm(family_of(tagged)))
        return lp_module_sought(tagged, 1) ? call_for_module(hook, tagged, b, c, d, e, f)
                                           : CALL_REAL();
    bool is_own = is_luas_own(tagged, (uint64_t)__builtin_return_address(0));
    if (is_protected(hook) && LP_UNLIKELY(!is_own) && !(hook == LP_API_lua_pcallk && f))
        return call_back(hook, tagged, b, c, d, e, f);
    if (!is_protected(hook) && is_own && !lp_lua_requires_through_vm(family_of(tagged)) &&
        LP_UNLIKELY(lp_module_sought(tagged, (int)b)))
        return call_for_module(hook, tagged, b, c, d, e, f);
    if (LP_LIKELY(lp_self.state == tagged)) return call_in(hook, tagged, b, c, d, e, f);
    return lp_self.state ? enter_other(hook, tagged, b, c, d, e, f)
                         : enter_outermost(hook, tagged, b, c, d, e, f);
}

/* Closes a coroutine that has failed. Its __close handlers cannot yield, so the call returns on the
 * same thread. */
static LP_NOINLINE long reset_failed(HOOK_PARAMETERS) {
    uint64_t outer = lp_failed_state;
    lp_failed_state = tagged & LP_ADDRESS_MASK;
    long result = enter_other(hook, tagged, b, c, d, e, f);
    lp_failed_state = outer;
    return result;
}

/* coroutine.close, which runs the coroutine's pending __close handlers. */
LP_INLINE long reset(HOOK_PARAMETERS) {
    if (lp_self.state == tagged || !lp_lua_closes_coroutines(family_of(tagged)) ||
        !lp_thread_ready())
        return CALL_REAL();
    if (status_of(tagged) > LP_LUA_YIELD) return reset_failed(hook, tagged, b, c, d, e, f);
    if (status_of(tagged) != LP_LUA_YIELD) return enter_other(hook, tagged, b, c, d, e, f);
    if (lp_session.counts) lp_count_enter(tagged);
    write_event(lp_now(), LP_RECORD_CLOSE, tagged);
    long result = enter_other(hook, tagged, b, c, d, e, f);
    bool failed = (int)result > LP_LUA_YIELD;
    if (lp_thread_ready()) lp_record_failure(lp_now(), tagged, (int)result);
    if (lp_thread_ready())
        write_event(lp_now(), failed ? LP_RECORD_FAIL : LP_RECORD_RETURN, tagged);
    return result;
}

/* os.exit may close the very state that runs it, which then must not be read again. */
LP_INLINE long close(HOOK_PARAMETERS) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    uint64_t global = layout->trust ? lp_lua_global(layout, NULL, tagged & LP_ADDRESS_MASK) : 0;
    bool is_running = lp_self.state == tagged;
    if (is_running && lp_session.counts && lp_thread_ready()) lp_count_leave(tagged);
    if (global && LP_LOAD(unfinished) >= CENSUS_FROM && lp_thread_ready())
        lp_census(layout, global);
    if (global) write_news(LP_STATE_CLOSING, global);
    lp_service_forget(global);
    lp_runtimes.closes++;
    bool closes_another = lp_is_closing_state;
    lp_is_closing_state = true;
    long result = enter_other(hook, tagged, b, c, d, e, f);
    lp_is_closing_state = closes_another;
    if (is_running) restore_state(0, 0);
    lp_scripts_forget_state();
    if (global) write_news(LP_STATE_CLOSED, global);
    return result;
}

/* New code may take the address of collected code, so stacks described before are described
 * again. The count rises after the load, when its code exists and has not yet run. */
LP_INLINE long load(HOOK_PARAMETERS) {
    long result = CALL_REAL();
    atomic_fetch_add_explicit(&lp_runtimes.loads, 1, memory_order_relaxed);
    lp_entries_learn_layout(tagged);
    if ((int)result == 0) lp_script_loaded(tagged, (const char *)d);
    return result;
}

#define DEFINE_HOOK(name, handler)                                                                 \
    long lp_hook_##name(uint64_t tagged, long b, long c, long d, long e, long f) {                 \
        return handler(LP_API_##name, tagged, b, c, d, e, f);                                      \
    }
LP_LUA_HOOKS(DEFINE_HOOK)

void lp_hooks_assume_unfinished(void) {
    LP_STORE(unfinished, INT64_MAX / 2);
}

void lp_hooks_forget_thread(void) {
    lp_failed_state = 0;
    lp_entries = (struct lp_entries){0};
    lp_state_trust = (struct lp_state_trust){0};
    lp_fibers_forget_thread();
    lp_count_forget_thread();
    lp_failures_forget_thread();
    lp_scripts_forget_state();
}

void lp_hooks_after_fork(void) {
    if (lp_self.state) write_news(LP_STATE_INHERITED, lp_self.state);
}

void lp_hooks_at_exit(void) {
    if (lp_self.state && LP_LOAD(unfinished) >= CENSUS_FROM && lp_thread_ready())
        lp_census_at_exit(LP_LOAD(lp_runtime_of(lp_self.state)->layout),
                          lp_self.state & LP_ADDRESS_MASK);
}
