#include "preload/lua/describe.h"

#include "preload/core/name_key.h"
#include "preload/core/sandbox.h"
#include "src/lua/clues.h"
#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/names.h"

struct lp_closure_index lp_closures;

/* A description counts as sent only once its last record is published. */
static unsigned settle(struct lp_description *task, bool written, unsigned place, uint64_t key) {
    task->broken |= !written;
    if (task->broken) return 0;
    lp_self.cache[place] = key;
    return place;
}

static unsigned describe_source(struct lp_description *task, uint64_t source) {
    uint64_t key = lp_mix(lp_first_key(LP_SOURCE_KEY, &task->layout), source);
    unsigned place = lp_cache_find(key);
    if (place) return place;
    struct lp_long_source *out = lp_write_reserve(sizeof *out + LP_MAX_SOURCE);
    place = lp_cache_vacancy(key);
    if (out) {
        struct lp_memory *memory = &task->probe.memory;
        uint64_t text = lp_lua_text(&task->layout, memory, source);
        size_t length = lp_peek_text(memory, text, (char *)(out + 1), LP_MAX_SOURCE);
        out->place = place;
        lp_write_commit(0, LP_LONG_SOURCE, sizeof *out + length + 1);
    }
    return settle(task, out != NULL, place, key);
}

static unsigned describe_lua_function(struct lp_description *task,
                                      const struct lp_lua_function *function) {
    uint64_t key = lp_mix(lp_first_key(LP_FUNCTION_KEY, &task->layout), function->proto);
    unsigned place = lp_cache_find(key);
    if (place) return place;
    unsigned source = describe_source(task, function->source);
    struct lp_long_function *out = NULL;
    if (!task->broken) out = lp_write_reserve(sizeof *out + LP_MAX_CLUES * sizeof(struct lp_clue));
    place = lp_cache_vacancy(key);
    if (out) {
        size_t count =
            lp_lua_clues(&task->layout, &task->probe.memory, function, (struct lp_clue *)(out + 1));
        *out = (struct lp_long_function){
            place,           source,         function->defined, function->last_defined,
            function->shape, (uint32_t)count};
        lp_write_commit(0, LP_LONG_FUNCTION, sizeof *out + count * sizeof(struct lp_clue));
    }
    return settle(task, out != NULL, place, key);
}

/* A closure's name is looked up each time, which is quick. Closures of one name share a place. */
static unsigned describe_c_function(struct lp_description *task, struct lp_lua_frame frame) {
    uint64_t key = lp_mix(lp_mix(LP_LOAD(lp_runtimes.changes), LP_FUNCTION_KEY), frame.function);
    unsigned place = frame.closure ? 0 : lp_cache_find(key);
    if (place) return place;
    char name[LP_MAX_NAME];
    task->key_is_stale |= lp_lua_module_name(&task->layout, &task->probe.memory, &lp_closures,
                                             task->state, frame, name, sizeof name);
    if (frame.closure && (place = lp_cache_find(key ^= lp_name_key(name, strlen(name)))))
        return place;
    struct lp_long_function record = {.place = lp_cache_vacancy(key)};
    return settle(task, lp_write_long(0, LP_LONG_FUNCTION, &record, sizeof record, name),
                  record.place, key);
}

bool lp_describe_frame(struct lp_description *task, struct lp_lua_frame frame,
                       struct lp_lua_frame caller) {
    struct lp_memory *memory = &task->probe.memory;
    struct lp_long_frame record = {0, 0};
    struct lp_lua_function function;
    char name[LP_MAX_NAME] = "";
    if (frame.kind == LP_FRAME_LUA) {
        if (!lp_lua_function(&task->layout, memory, frame.function, &function)) return false;
        record.function = describe_lua_function(task, &function);
        record.line =
            lp_lua_line(&task->layout, memory, &function, lp_lua_position(&function, frame.pc));
    } else if (frame.kind == LP_FRAME_C) {
        record.function = describe_c_function(task, frame);
    } else if (frame.kind != LP_FRAME_GAP) {
        return false;
    }
    if (record.function)
        lp_lua_call_site_name(&task->layout, memory, frame, caller, name, sizeof name);
    return !task->broken && lp_write_long(0, LP_LONG_FRAME, &record, sizeof record, name);
}

bool lp_describe_stack_begin(void) {
    if (!lp_writer_cache()) return false;
    lp_runtimes_announce();
    return lp_write_long(0, LP_LONG_STACK_BEGIN, NULL, 0, NULL);
}

/* A stale key may now belong to other stacks. We then store its complement, which matches no stack.
 */
unsigned lp_describe_stack_end(struct lp_description *task, struct lp_long_stack_end end,
                               uint64_t key) {
    return settle(task, lp_write_long(0, LP_LONG_STACK_END, &end, sizeof end, NULL), end.place,
                  task->key_is_stale ? ~key : key);
}

/* Makes a layout the runtime's, if it is better checked than the present one. Each thread fills a
 * copy of its own and waits for no other, which may be preempted for long, or lost in a fork. */
static void publish(struct lp_runtime *runtime, const struct lp_lua_layout *layout) {
    const struct lp_lua_layout *best = LP_LOAD(runtime->layout);
    if (layout->trust <= best->trust) return;
    uint32_t number = atomic_fetch_add(&runtime->layouts_taken[layout->trust], 1);
    if (number >= LP_LAYOUT_COPIES) return;
    struct lp_lua_layout *copy = &runtime->layouts[layout->trust][number];
    *copy = *layout;
    while (copy->trust > best->trust)
        if (atomic_compare_exchange_strong(&runtime->layout, &best, copy)) return;
}

bool lp_describe_note_fit(struct lp_runtime *runtime, const struct lp_description *task, bool fits,
                          bool whole) {
    publish(runtime, &task->layout);
    if (!fits && whole && !lp_sandbox_is_hushed()) { /* hushed probes read nothing */
        atomic_fetch_add(&runtime->misfits, 1);
        lp_writer_notice(LP_NOTICE_LAYOUT);
    }
    return fits;
}

bool lp_describe_start(struct lp_description *task, uint64_t tagged, bool yielded, bool whole) {
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    *task = (struct lp_description){lp_probe_new(), *LP_LOAD(runtime->layout),
                                    tagged & LP_ADDRESS_MASK, false};
    if (task->layout.trust == LP_TRUST_ALL) return true;
    if (LP_LOAD(runtime->misfits) >= LP_MAX_MISFITS) {
        lp_writer_notice(LP_NOTICE_LAYOUT); /* it may have been given up in an earlier recording */
        return false;
    }
    return lp_describe_note_fit(
        runtime, task, lp_lua_fit(&task->layout, &task->probe.memory, task->state, yielded), whole);
}

void lp_describe_note_walk(struct lp_runtime *runtime, const struct lp_description *task,
                           bool readable, _Atomic bool *known) {
    if (LP_LOAD(*known) || !lp_describe_note_fit(runtime, task, readable, true)) return;
    const struct lp_lua_layout *shared = LP_LOAD(runtime->layout);
    if (shared->trust >= task->layout.trust &&
        memcmp(task->layout.call, shared->call, sizeof shared->call) == 0)
        LP_STORE(*known, true);
}
