#include "preload/lua/hooks.h"

#include "preload/api/link.h"
#include "preload/loader/edits.h"
#include "preload/lua/census.h"
#include "preload/lua/count.h"
#include "preload/lua/entries.h"
#include "preload/lua/modules.h"
#include "preload/loader/patch.h"
#include "preload/lua/stacks.h"
#include "preload/core/writer.h"

#define DEBUG_RECORD_SIZE 512 /* more than any lua_Debug */

/* All of a Lua's code lies this close to its lua_resume. */
#define LUA_CODE_REACH (UINT64_C(192) << 10)

/* With fewer unfinished coroutines than this, a census could not change the report. */
#define CENSUS_FROM 8

static _Atomic int64_t unfinished;

#define HOOK_PARAMETERS enum lp_api hook, uint64_t tagged, long b, long c, long d, long e, long f
#define CALL_REAL() lp_runtime_of(tagged)->real[hook](tagged & LP_ADDRESS_MASK, b, c, d, e, f)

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
    long arguments = family == LP_LUA_JIT ? b : (int)(family == LP_LUA_51 ? b : c);
    if (family != LP_LUA_JIT && !can_start(runtime, state, (int)arguments)) return false;
    if (!lp_writer_begin()) return true;
    struct lp_long_start start = {.state = state};
    bool has_body = lp_stack_of_body(tagged, arguments, &start);
    start.state = tagged;
    if (has_body) lp_write_long(lp_now(), LP_LONG_START, &start, sizeof start, NULL);
    atomic_fetch_add_explicit(&unfinished, has_body, memory_order_relaxed);
    lp_writer_end();
    return has_body;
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
    } else { /* an error marks the state and a refusal does not; a C++ exception gives -1 */
        bool failed = result < 0 || status_of(tagged) > LP_LUA_YIELD;
        write_event(stamp, failed ? LP_RECORD_FAIL : LP_RECORD_REFUSED, tagged);
    }
}

/* A yield is a longjmp, after which the processor mispredicts every return. As a tail call, this
 * leaves the hook by a jump, which it does predict. A shadow stack forbids that; without one,
 * rdssp does nothing. */
#ifdef __x86_64__
__attribute__((naked, noinline)) static long return_after_longjmp(long result
                                                                  __attribute__((unused))) {
    __asm__("mov %rdi, %rax; xor %ecx, %ecx; rdsspq %rcx; test %rcx, %rcx; jnz 1f;"
            "pop %rcx; notrack jmp *%rcx; 1: ret");
}
#else
static long return_after_longjmp(long result) {
    return result;
}
#endif

/* Out of line, like restore_state. */
static LP_NOINLINE long end_resume(uint64_t tagged, uint64_t outer, long result) {
    record_end(tagged, outer, (int)result);
    if (LP_LIKELY((int)result == LP_LUA_YIELD && lp_runtime_of(tagged)->api.family != LP_LUA_JIT))
        return return_after_longjmp(result);
    return result;
}

/* No resume has more arguments than these. */
LP_INLINE long call_resume(uint64_t tagged, long b, long c, long d) {
    return lp_runtime_of(tagged)->real[LP_API_lua_resume](tagged & LP_ADDRESS_MASK, b, c, d, 0, 0);
}

LP_INLINE long run_resume(uint64_t tagged, long b, long c, long d) {
    uint64_t outer = lp_self.state;
    lp_thread_run(tagged);
    return end_resume(tagged, outer, call_resume(tagged, b, c, d));
}

static LP_NOINLINE long resume_any(uint64_t tagged, long b, long c, long d) {
    if (!lp_thread_ready()) return call_resume(tagged, b, c, d);
    if (LP_UNLIKELY(lp_session.counts)) lp_count_enter(tagged);
    int status = status_of(tagged);
    if (status == LP_LUA_YIELD)
        write_event(lp_now(), LP_RECORD_RESUME, tagged);
    else if (status != 0 || !record_start(tagged, b, c))
        return call_resume(tagged, b, c, d);
    return run_resume(tagged, b, c, d);
}

/* The usual case calls nothing before Lua, and so need not keep the arguments. */
LP_INLINE long resume(HOOK_PARAMETERS) {
    (void)hook, (void)e, (void)f;
    if (LP_UNLIKELY(!LP_LOAD(lp_runtime_of(tagged)->reads_yields) || lp_session.counts ||
                    stored_status(tagged) != LP_LUA_YIELD || !lp_writer_begin_quick()))
        return resume_any(tagged, b, c, d);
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

/* Lua that has been running since before an attachment makes calls of its own, with no state set.
 */
static inline bool is_from_found_state(uint64_t tagged) {
    return LP_UNLIKELY(LP_LOAD(lp_self.slot->found_state)) &&
           has_frames(lp_runtime_of(tagged), tagged & LP_ADDRESS_MASK);
}

LP_INLINE bool is_luas_own(uint64_t tagged, uint64_t code) {
    uint64_t own =
        lp_runtime_of(tagged)->elf.bias + lp_runtime_of(tagged)->api.address[LP_API_lua_resume];
    return code - own + LUA_CODE_REACH <= 2 * LUA_CODE_REACH;
}

LP_INLINE bool is_jit(uint64_t tagged) {
    return lp_runtime_of(tagged)->api.family == LP_LUA_JIT;
}

LP_INLINE bool is_protected(enum lp_api hook) {
    return hook == LP_API_lua_pcallk || hook == LP_API_lua_pcall || hook == LP_API_lua_cpcall;
}

LP_INLINE long call_in(HOOK_PARAMETERS) {
    if (is_protected(hook) && LP_UNLIKELY(LP_LOAD(lp_session.has_api)) &&
        LP_LOAD(lp_session.recording))
        return lp_api_protected_call(hook, tagged, b, c, d, e, f);
    return CALL_REAL();
}

/* On a ready thread. */
LP_INLINE long run_state(HOOK_PARAMETERS) {
    uint64_t outer = lp_self.state;
    if (LP_UNLIKELY(lp_session.counts)) lp_count_enter(tagged);
    if (outer && !is_protected(hook)) lp_self.unsure_state = tagged;
    lp_thread_run(tagged);
    long result = call_in(hook, tagged, b, c, d, e, f);
    if (outer && !is_protected(hook)) lp_self.unsure_state = 0;
    restore_state(outer, hook == LP_API_lua_close ? 0 : tagged);
    return result;
}

static LP_NOINLINE long enter_other(HOOK_PARAMETERS) {
    return lp_thread_ready() ? run_state(hook, tagged, b, c, d, e, f) : CALL_REAL();
}

static LP_NOINLINE long call_back(HOOK_PARAMETERS) {
    if (!lp_thread_ready()) return CALL_REAL();
    struct lp_call_in entry;
    if (LP_UNLIKELY(lp_self.state && lp_self.state != tagged)) lp_entries_check_resume();
    lp_entry_begin(&entry, tagged, hook == LP_API_lua_cpcall ? -1 : (int)b);
    long result = lp_self.state == tagged ? call_in(hook, tagged, b, c, d, e, f)
                                          : run_state(hook, tagged, b, c, d, e, f);
    lp_entry_end(&entry, tagged);
    return result;
}

static LP_NOINLINE long enter_outermost(HOOK_PARAMETERS) {
    if (!lp_thread_ready()) return CALL_REAL();
    return is_from_found_state(tagged) ? enter_other(hook, tagged, b, c, d, e, f)
                                       : call_back(hook, tagged, b, c, d, e, f);
}

static LP_NOINLINE long call_for_module(HOOK_PARAMETERS) {
    uint64_t name = lp_module_sought(tagged, is_jit(tagged) ? 1 : (int)b),
             begin = lp_thread_ready() ? lp_now() : 0;
    long result = lp_self.state == tagged ? CALL_REAL() : enter_other(hook, tagged, b, c, d, e, f);
    lp_module_record(tagged, name, begin);
    return result;
}

/* Lua's own pcall and sort come through here too, and must stay cheap. A protected call from
 * another object is how a loop such as luv's runs a callback; one that may yield is none. */
LP_INLINE long enter(HOOK_PARAMETERS) {
    if (hook == LP_API_lua_callk && is_jit(tagged)) /* lj_vm_call: `require` may skip lua_call */
        return lp_module_sought(tagged, 1) ? call_for_module(hook, tagged, b, c, d, e, f)
                                           : CALL_REAL();
    bool is_own = is_luas_own(tagged, (uint64_t)__builtin_return_address(0));
    if (is_protected(hook) && LP_UNLIKELY(!is_own) && !(hook == LP_API_lua_pcallk && f))
        return call_back(hook, tagged, b, c, d, e, f);
    if (!is_protected(hook) && is_own && !is_jit(tagged) &&
        LP_UNLIKELY(lp_module_sought(tagged, (int)b)))
        return call_for_module(hook, tagged, b, c, d, e, f);
    if (LP_LIKELY(lp_self.state == tagged)) return call_in(hook, tagged, b, c, d, e, f);
    return lp_self.state ? enter_other(hook, tagged, b, c, d, e, f)
                         : enter_outermost(hook, tagged, b, c, d, e, f);
}

/* Such handlers cannot yield, so this stays on its thread. */
static LP_NOINLINE long reset_failed(HOOK_PARAMETERS) {
    uint64_t outer = lp_self.failed_state;
    lp_self.failed_state = tagged & LP_ADDRESS_MASK;
    long result = enter_other(hook, tagged, b, c, d, e, f);
    lp_self.failed_state = outer;
    return result;
}

/* coroutine.close. LuaJIT has none; OpenResty's lua_resetthread runs no code. */
LP_INLINE long reset(HOOK_PARAMETERS) {
    if (lp_self.state == tagged || lp_runtime_of(tagged)->api.family == LP_LUA_JIT ||
        !lp_thread_ready())
        return CALL_REAL();
    if (status_of(tagged) > LP_LUA_YIELD) return reset_failed(hook, tagged, b, c, d, e, f);
    if (status_of(tagged) != LP_LUA_YIELD) return enter_other(hook, tagged, b, c, d, e, f);
    if (lp_session.counts) lp_count_enter(tagged);
    write_event(lp_now(), LP_RECORD_CLOSE, tagged);
    long result = enter_other(hook, tagged, b, c, d, e, f);
    bool failed = (int)result > LP_LUA_YIELD;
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
    long result = enter_other(hook, tagged, b, c, d, e, f);
    if (is_running) restore_state(0, 0);
    lp_self.sure_found_state = 0;
    if (global) write_news(LP_STATE_CLOSED, global);
    return result;
}

/* New code may take the address of collected code, so stacks described before are described
 * again. The count rises after the load, when its code exists and has not yet run. */
LP_INLINE long load(HOOK_PARAMETERS) {
    long result = CALL_REAL();
    atomic_fetch_add_explicit(&lp_runtimes.loads, 1, memory_order_relaxed);
    lp_entries_learn_layout(tagged);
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

void lp_hooks_after_fork(void) {
    if (lp_self.state) write_news(LP_STATE_INHERITED, lp_self.state);
}

void lp_hooks_at_exit(void) {
    if (lp_self.state && LP_LOAD(unfinished) >= CENSUS_FROM && lp_thread_ready())
        lp_census_at_exit(LP_LOAD(lp_runtime_of(lp_self.state)->layout),
                          lp_self.state & LP_ADDRESS_MASK);
}

/* Whether the loader sends the library's own calls of a function through our export. */
static bool is_interposed(const struct lp_runtime *runtime, enum lp_api hook) {
    return !lp_attach_has_begun() && runtime->exported &&
           (runtime->from_start || !lp_runtimes.watching) &&
           lp_dynamic_reference(lp_dynamic_of(&runtime->elf), lp_api_names[hook]);
}

static void settle_route(struct lp_runtime *runtime, const struct lp_patch *patches) {
    const struct lp_patch *resumes = &patches[LP_API_lua_resume];
    bool jit = runtime->api.family == LP_LUA_JIT;
    if (!jit && is_interposed(runtime, LP_API_lua_resume))
        runtime->route = LP_ROUTE_INTERPOSED;
    else if (!resumes->declined)
        runtime->route = LP_ROUTE_PATCHED;
    else
        runtime->declined = resumes->declined;
    enum lp_api loads = jit ? LP_API_lua_loadx : LP_API_lua_load;
    runtime->misses_loads =
        runtime->route && patches[loads].declined && !is_interposed(runtime, loads);
    enum lp_api calls =
        runtime->api.address[LP_API_lua_pcallk] ? LP_API_lua_pcallk : LP_API_lua_pcall;
    if (lp_session.counts &&
        (!runtime->route || (patches[calls].declined && !is_interposed(runtime, calls))))
        lp_write_notice(LP_NOTICE_UNCOUNTED);
}

/* An interposed library is patched as well, for callers that got its functions from dlsym. */
void lp_hooks_install(struct lp_runtime *runtime) {
#define HOOK_ADDRESS(name, handler) lp_hook_##name,
    static lp_lua_call *const handlers[LP_API_HOOKS] = {LP_LUA_HOOKS(HOOK_ADDRESS)};
    struct lp_patch patches[LP_API_HOOKS];
    if (!runtime->api.family) {
        runtime->declined = "its version is not supported";
        return;
    }
    /* Without the loader's notice, other threads may already be running a new library. */
    bool may_patch = runtime->from_start || lp_runtimes.watching || lp_patch_is_deferred();
    const char *declined = may_patch ? "its code was not found" : "it was loaded unwatched";
    size_t edits = LP_EDIT_RUNTIMES + (runtime->tag >> LP_RUNTIME_SHIFT) * LP_EDITS_A_RUNTIME;
    _Static_assert((int)LP_API_HOOKS <= (int)LP_EDITS_A_RUNTIME, "each hook has a place");
    for (int hook = 0; hook < LP_API_HOOKS; hook++) {
        patches[hook] =
            (struct lp_patch){.handler = (uint64_t)handlers[hook],
                              .declined = lp_code_unsupported ? lp_code_unsupported : declined,
                              .edit = lp_attach_edit(edits + (size_t)hook)};
        if (patches[hook].edit) patches[hook].edit->size = 0;
        if (may_patch && hook != LP_API_lua_yieldk)
            patches[hook].function = lp_elf_hook_code(&runtime->elf, &runtime->api, hook);
    }
    runtime->trampolines = lp_patch_prepare(patches, LP_API_HOOKS, runtime->tag);
    for (int hook = 0; hook < LP_API_HOOKS; hook++)
        if (patches[hook].original) runtime->real[hook] = (lp_lua_call *)patches[hook].original;
    lp_patch_apply(patches, LP_API_HOOKS, runtime->trampolines);
    settle_route(runtime, patches);
}
