#include "preload/memory/pauses.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "preload/lua/fibers.h"
#include "preload/memory/allocations.h"
#include "preload/memory/allocators.h"
#include "preload/memory/origin.h"
#include "src/wire/memory.h"

/* In units of `slow_call`, which is 2 us. */
#define LONG_PAUSE 50
#define BRIEF_SUM 250
#define BETWEEN_CYCLES 500 /* more frequent ones of a heap are told together */

/* Those that wait may never be told, so they are at most one in so many. */
#define UNTOLD_CYCLES 64

#define FINALIZER_REACH 16384 /* bytes of C stack */
#define MOST_LOOKS 16         /* at a collector that is not understood */

struct pause {
    volatile uint64_t stamp;
    struct lp_runtime *runtime;
    const struct lp_collector_form *form; /* NULL if cycles cannot be told */
    uint64_t global;
    struct lp_collector_state before;
};

static LP_THREAD_LOCAL struct {
    const struct pause *open; /* may have been left by a longjmp */
    uint64_t brief, longest;
    uint64_t told_global, told_at; /* the last cycle that was told */
    uint64_t told_cycles;          /* up to then */
    uint32_t cycles;               /* since then */
} own;

void lp_pauses_forget_thread(void) {
    memset(&own, 0, sizeof own);
}

static uint64_t learn_form(uint64_t tagged, uint64_t b, uint64_t c) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    struct lp_description task;
    struct lp_memory *memory = &task.probe.memory;
    (void)b, (void)c;
    if (!lp_describe_start(&task, tagged, false, false)) return 0;
    struct lp_collector_form form = lp_collector_form_of(
        lp_lua_global_at(&task.layout, memory, lp_lua_global(&task.layout, memory, task.state)),
        memory);
    if (!form.fields || !LP_LOAD(runtime->layout)->trust) return 0;
    runtime->collector = form;
    LP_STORE(runtime->reads_collector, true);
    return 0;
}

static LP_NOINLINE bool look_at_collector(struct lp_runtime *runtime, uint64_t state) {
    if (!lp_writer_begin()) return false;
    if (LP_LOAD(runtime->collector_looks) >= MOST_LOOKS) {
        lp_writer_notice(LP_NOTICE_NO_CYCLES);
    } else {
        runtime->collector_looks++;
        lp_aside(state | runtime->tag, 0, 0, learn_form);
    }
    lp_writer_end();
    return LP_LOAD(runtime->reads_collector);
}

/* lua_gc may step, and a finalizer may allocate. A pause that was left has soon been written over.
 */
LP_INLINE bool is_within_another(const struct pause *pause) {
    return LP_UNLIKELY(own.open) && (uint64_t)own.open - (uint64_t)pause - 1 < FINALIZER_REACH &&
           own.open->stamp == LP_LOAD(lp_self.slot->pause_stamp);
}

/* Returns false if this one is not to be timed. */
LP_INLINE bool begin(struct pause *pause, struct lp_runtime *runtime, uint64_t state) {
    if (!lp_thread_ready() || is_within_another(pause)) return false;
    lp_fibers_before_collection(state | runtime->tag);
    uint64_t frame = 0, running = lp_self.state & LP_ADDRESS_MASK;
    pause->runtime = runtime;
    pause->form = NULL;
    if (LP_LIKELY(LP_LOAD(runtime->reads_collector)) || look_at_collector(runtime, state)) {
        const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
        pause->form = &runtime->collector;
        pause->global = lp_lua_global(layout, NULL, state);
        pause->before = lp_collector_state_of(pause->form, pause->global);
        if (!running || running == state)
            frame = lp_lua_frame_mark(layout, NULL, lp_lua_walk(layout, NULL, state, false));
    }
    own.open = pause;
    LP_STORE(lp_self.slot->pause_frame, frame);
    LP_STORE(lp_self.slot->pause_stamp, pause->stamp = lp_now());
    return true;
}

static void add_cycle(struct lp_long_collector *record, const struct pause *pause, bool is_full) {
    const struct lp_collector_form *form = pause->form;
    struct lp_lua_global global = {LP_LOAD(pause->runtime->layout), pause->global, form->fields};
    bool was_minor =
        lp_collector_was_minor(form, pause->before, lp_collector_state_of(form, pause->global));
    record->global = pause->global | pause->runtime->tag;
    record->bytes = lp_lua_heap_bytes(global, NULL);
    record->flags =
        (is_full || !was_minor ? LP_CYCLE_MAJOR : 0) |
        (is_full || lp_collector_ran_at_once(form, pause->before) ? LP_CYCLE_AT_ONCE : 0);
    record->cycles = own.cycles;
    own.told_cycles += own.cycles;
    own.cycles = 0;
    own.told_global = pause->global;
}

static LP_NOINLINE void tell(const struct pause *pause, const struct lp_hooked_call *caller,
                             uint64_t now, bool tells_cycle, bool is_full) {
    bool is_long = now - pause->stamp >= LONG_PAUSE * lp_session.slow_call;
    struct lp_long_collector record = {is_long ? pause->stamp : 0, own.brief, own.longest};
    if (!lp_writer_begin()) return;
    own.brief = own.longest = 0;
    if (tells_cycle) add_cycle(&record, pause, is_full);
    if (tells_cycle) own.told_at = now;
    struct lp_origin_stack origin = lp_origin_of(caller);
    record.stack = (uint16_t)origin.place;
    record.is_outside_lua = origin.is_outside_lua;
    lp_write_long(now, LP_LONG_COLLECTOR, &record, sizeof record, NULL);
    lp_writer_end();
    if (pause->form)
        lp_allocators_check(lp_allocator_of(NULL, pause->global | pause->runtime->tag));
}

/* The launcher takes a pause that has left the slot without a record to have been abandoned. */
LP_INLINE void end(const struct pause *pause, const struct lp_hooked_call *caller, bool is_full) {
    uint64_t now = lp_now(), length = now - pause->stamp, unit = lp_session.slow_call;
    own.open = NULL;
    if (!lp_thread_ready() || LP_LOAD(lp_self.slot->pause_stamp) != pause->stamp) return;
    bool has_cycled =
        pause->form &&
        (is_full || lp_collector_has_cycled(pause->form, pause->before,
                                            lp_collector_state_of(pause->form, pause->global)));
    bool is_due = length >= LONG_PAUSE * unit;
    own.cycles += has_cycled;
    if (!is_due) {
        own.brief += length;
        own.longest = length > own.longest ? length : own.longest;
        is_due = own.brief >= BRIEF_SUM * unit;
    }
    if (has_cycled)
        is_due |= is_full || pause->global != own.told_global ||
                  now - own.told_at >= BETWEEN_CYCLES * unit ||
                  own.cycles > own.told_cycles / UNTOLD_CYCLES;
    if (LP_UNLIKELY(is_due)) tell(pause, caller, now, has_cycled, is_full);
    LP_STORE(lp_self.slot->pause_stamp, 0);
}

LP_HIDDEN __attribute__((used)) long lp_on_step(uint64_t state, long b, long c, long d,
                                                const struct lp_hooked_call *caller,
                                                struct lp_runtime *runtime);

long lp_on_step(uint64_t state, long b, long c, long d, const struct lp_hooked_call *caller,
                struct lp_runtime *runtime) {
    struct pause pause;
    bool is_timed = begin(&pause, runtime, state);
    long result = runtime->real[LP_API_STEP](state, b, c, d, 0, 0);
    if (is_timed) end(&pause, caller, false);
    return result;
}

LP_ENTRY_WITH_CALLER(lp_step_entry, lp_on_step);

/* After an error or Ctrl-C, the interpreters of Lua 5.1 and LuaJIT collect from their outermost C
 * function, and exit. That frees all that the script's locals held, and says nothing of the script.
 * Another host may look the same and go on, so only the first such collection is taken for this. */
static bool is_clearing_up(const struct pause *pause, uint64_t state) {
    static _Atomic bool has_happened;
    if (!pause->form || LP_LOAD(has_happened)) return false;
    const struct lp_lua_layout *layout = LP_LOAD(pause->runtime->layout);
    struct lp_lua_walk walk = lp_lua_walk(layout, NULL, state, false);
    return (lp_lua_is_jit(layout) || layout->family == LP_LUA_51) &&
           lp_lua_next_frame(layout, NULL, state, &walk).kind == LP_FRAME_C &&
           lp_lua_next_frame(layout, NULL, state, &walk).kind == LP_FRAME_END &&
           !atomic_exchange(&has_happened, true);
}

long lp_on_gc(uint64_t state, long what, long c, long d, long e, long context) {
    struct lp_runtime *runtime = (struct lp_runtime *)context;
    struct pause pause;
    bool is_timed =
        (int)what != LP_GC_COUNT && (int)what != LP_GC_COUNT_REST && begin(&pause, runtime, state);
    if (is_timed && (int)what == LP_GC_COLLECT && is_clearing_up(&pause, state)) {
        lp_allocations_close_in(pause.stamp);
        pause.form = NULL;
    }
    long result = runtime->real[LP_API_lua_gc](state, what, c, d, e, 0);
    if (is_timed) end(&pause, NULL, (int)what == LP_GC_COLLECT);
    return result;
}
