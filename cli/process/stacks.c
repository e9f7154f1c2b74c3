#include "cli/process/stacks.h"

#include <sys/uio.h>
#include <unistd.h>

#include "src/lua/allocating.h"
#include "src/lua/clues.h"
#include "src/lua/collector.h"
#include "src/lua/fit.h"
#include "src/lua/names.h"
#include "src/lua/traces.h"

#define EXIT_MICROSECONDS 5000 /* from the closing of a small state to the end of its process */

/* Memory that remembers whether a read has failed. */
struct watched {
    struct lp_memory memory, *inner;
    bool has_failed;
};

static bool watched_read(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    struct watched *watched = (struct watched *)memory;
    bool is_read = watched->inner->read(watched->inner, address, out, size);
    watched->has_failed |= !is_read;
    return is_read;
}

/* Clues from a function that was freed, or from a process that ended, while they were read would
 * make its file look changed. So the prototype is read once more, past any copy of the memory. */
static bool is_still_there(const struct lp_lua_view *view, uint64_t proto, bool has_failed) {
    const struct lp_lua_layout *layout = view->layout;
    size_t type = lp_lua_type_offset(layout);
    size_t defined = layout->proto[LP_P_DEFINED], lines = layout->proto[LP_P_LINES];
    uint8_t before[UINT8_MAX + 8], now[sizeof before];
    struct iovec here = {now, LP_MAX(defined, lines) + 8}, there = {(void *)proto, here.iov_len};
    if (process_vm_readv(view->where.pid, &here, 1, &there, 1, 0) != (ssize_t)here.iov_len ||
        !view->memory->read(view->memory, proto, before, here.iov_len))
        return !has_failed;
    return now[type] == before[type] && memcmp(now + defined, before + defined, 8) == 0 &&
           memcmp(now + lines, before + lines, layout->reference) == 0;
}

/* A program that is about to end has freed its functions, and some still look whole. */
static bool outlasts_a_pause(const struct lp_lua_view *view, uint64_t proto) {
    usleep(EXIT_MICROSECONDS);
    return is_still_there(view, proto, true);
}

/* Returns false if the function has gone. Its result has an entry of its own among the frames. */
static bool describe_lua_function(const struct lp_lua_view *view,
                                  const struct lp_lua_function *function, uint32_t *id) {
    static char chunk[LP_MAX_SOURCE];
    struct lp_clue clues[LP_MAX_CLUES];
    struct watched watched = {{watched_read}, view->memory};
    if ((*id = lp_map_get(view->known, function->proto))) return true;
    lp_peek_text(view->memory, lp_lua_text(view->layout, view->memory, function->source), chunk,
                 sizeof chunk);
    size_t count = lp_lua_clues(view->layout, &watched.memory, function, clues);
    if (!is_still_there(view, function->proto, watched.has_failed)) return false;
    size_t changed = view->namer->changed.count;
    struct lp_loaded_function loaded = {function->defined, function->last_defined, function->shape,
                                        clues, count};
    *id = lp_namer_lua_function(view->namer, view->where, lp_names_text(view->namer->names, chunk),
                                loaded);
    if (view->namer->changed.count > changed && !outlasts_a_pause(view, function->proto)) {
        view->namer->changed.count = changed;
        return false;
    }
    if (*id) lp_map_put(view->known, function->proto, *id);
    return true;
}

/* So has that of a search of the modules. A closure needs none, since the index has it. */
static uint32_t describe_c_function(const struct lp_lua_view *view, struct lp_lua_frame frame) {
    uint32_t function = frame.closure ? 0 : lp_map_get(view->known, frame.function);
    if (function) return function;
    char name[LP_MAX_NAME];
    lp_lua_module_name(view->layout, view->memory, &view->namer->closures, view->state, frame, name,
                       sizeof name);
    function = lp_namer_c_function(view->namer, name);
    if (function && !frame.closure) lp_map_put(view->known, frame.function, function);
    return function;
}

/* Returns a stack of this one frame, or 0 if the frame makes no sense. */
static uint32_t describe_frame(const struct lp_lua_view *view, struct lp_lua_frame frame,
                               struct lp_lua_frame caller) {
    struct lp_namer *namer = view->namer;
    struct lp_lua_function found;
    char name[LP_MAX_NAME];
    uint32_t function;
    int32_t line = 0;
    if (frame.kind == LP_FRAME_GAP)
        return lp_names_stack(view->namer->names, 0, lp_namer_gap(namer), 0);
    if (frame.kind == LP_FRAME_C) {
        function = describe_c_function(view, frame);
    } else {
        if (!lp_lua_fit_function(view->layout, view->memory, frame.function) ||
            !lp_lua_function(view->layout, view->memory, frame.function, &found))
            return 0;
        int32_t position = lp_lua_position(&found, frame.pc);
        if (position < 0 && frame.call) return 0; /* LuaJIT may not show a pc */
        if (!describe_lua_function(view, &found, &function)) return 0;
        line = lp_lua_line(view->layout, view->memory, &found, position);
    }
    lp_lua_call_site_name(view->layout, view->memory, frame, caller, name, sizeof name);
    uint32_t called = lp_namer_called_as(namer, function, name);
    if (view->code && frame.kind == LP_FRAME_LUA)
        lp_code_add_lua(view->code, view->layout, view->memory, &found, called, function);
    return lp_names_stack(view->namer->names, 0, called, line);
}

static uint64_t frame_key(const struct lp_lua_view *view, struct lp_lua_frame frame,
                          struct lp_lua_frame caller) {
    uint64_t identity = frame.pc;
    if (frame.kind != LP_FRAME_LUA)
        identity = lp_lua_c_key(view->layout, view->memory, &view->namer->closures, frame);
    else if (!frame.pc) /* closures come and go; their code stays */
        identity =
            lp_lua_reference(view->layout, view->memory, frame.function + view->layout->closure);
    return lp_mix(lp_mix(identity, frame.kind), caller.pc);
}

/* Describing a C closure may change its key. */
static uint32_t cached_frame(const struct lp_lua_view *view, struct lp_lua_frame frame,
                             struct lp_lua_frame caller) {
    uint32_t stack = lp_map_get(view->known, frame_key(view, frame, caller));
    if (!stack && (stack = describe_frame(view, frame, caller)))
        lp_map_put(view->known, frame_key(view, frame, caller), stack);
    return stack;
}

static uint32_t with_remark(const struct lp_lua_view *view, uint32_t stack, enum lp_jit_work work) {
    if (!stack || work == LP_JIT_RUNS_LUA) return stack;
    const char *remark = work == LP_JIT_COLLECTS ? LP_COLLECTOR : "(JIT compiler)";
    return lp_names_stack(view->namer->names, stack, lp_namer_remark(view->namer, remark), 0);
}

uint32_t lp_stack_of_frames(const struct lp_lua_view *view, uint32_t stack,
                            const struct lp_lua_frame *frames, size_t count) {
    struct lp_names *names = view->namer->names;
    struct lp_lua_frame caller = stack ? frames[count] : (struct lp_lua_frame){LP_FRAME_END};
    for (; count--; caller = frames[count]) {
        uint32_t one = cached_frame(view, frames[count], caller);
        if (!one) return 0;
        struct lp_frame frame = *lp_frame_of(names, one);
        stack = lp_names_stack(names, stack, frame.function, frame.line);
    }
    return stack;
}

uint32_t lp_stack_describe(const struct lp_lua_view *view, const struct lp_stack_reading *reading) {
    size_t first = reading->first, cause = LP_MAX(first, reading->finalizing);
    uint32_t stack = lp_stack_of_frames(view, 0, reading->frames + cause, reading->count - cause);
    if (!stack || !reading->finalizing) return with_remark(view, stack, reading->position.work);
    return lp_stack_of_frames(view, with_remark(view, stack, LP_JIT_COLLECTS),
                              reading->frames + first, cause - first);
}

void lp_stack_note_collector(const struct lp_lua_view *view, uint64_t mark,
                             struct lp_stack_reading *reading) {
    struct lp_lua_walk walk = reading->position.walk;
    size_t above = 0;
    for (; mark && lp_lua_frame_mark(view->layout, view->memory, walk) != mark; above++)
        if (above >= reading->count ||
            !lp_lua_next_frame(view->layout, view->memory, view->state, &walk).kind)
            return;
    if (above >= reading->count) return;
    reading->finalizing = above;
    if (!above) reading->position.work = LP_JIT_COLLECTS;
}

/* A builtin of LuaJIT has a C function too, and a bytecode of its own that the interpreter runs. */
uint32_t lp_stack_callee(const struct lp_lua_view *view, const struct lp_stack_reading *reading) {
    const struct lp_lua_layout *layout = view->layout;
    struct lp_lua_frame frame = reading->frames[reading->first];
    if (frame.kind != LP_FRAME_C) return 0;
    uint32_t id = frame.closure ? 0 : lp_map_get(view->known, frame.function);
    if (!lp_function_of(view->namer->names, id)->name) id = 0;
    if (!lp_lua_is_jit(layout)) return lp_code_add_c(view->code, frame.function, id);
    if (reading->first || !reading->innermost_closure) return 0;
    uint64_t fields = reading->innermost_closure + layout->closure;
    uint32_t number = lp_code_add_c(view->code, lp_peek(view->memory, fields + 8, 8), id);
    if (number)
        lp_map_put(&view->code->c_numbers, lp_lua_reference(layout, view->memory, fields) + 4,
                   number);
    return number;
}

uint32_t lp_stack_body(const struct lp_lua_view *view, struct lp_lua_frame body) {
    if (body.kind != LP_FRAME_LUA && body.kind != LP_FRAME_C) return 0;
    body.pc = body.call = 0;
    return cached_frame(view, body, (struct lp_lua_frame){LP_FRAME_END, 0, 0, 0});
}

static void read_frames(const struct lp_lua_view *view, struct lp_lua_walk walk,
                        struct lp_stack_reading *reading) {
    while ((reading->frames[reading->count] =
                lp_lua_next_frame(view->layout, view->memory, view->state, &walk))
               .kind)
        if (reading->frames[reading->count++].kind == LP_FRAME_BAD) reading->first = reading->count;
}

/* LuaJIT's interpreter saves its pc before it calls the collector. A trace does not. */
static void find_collectors_caller(const struct lp_lua_view *view, const struct lp_jit_offsets *jit,
                                   struct lp_lua_walk *walk) {
    uint64_t global = lp_lua_global(view->layout, view->memory, view->state);
    if (!jit->base || lp_lua_reference(view->layout, view->memory, global + jit->base)) return;
    struct lp_lua_walk saved =
        lp_lua_allocating(view->layout, view->memory, *jit, view->state).walk;
    if (saved.at == walk->at) walk->pc = saved.pc;
}

void lp_stack_read(const struct lp_lua_view *view, struct lp_jit_offsets *jit,
                   struct lp_stack_reading *reading) {
    const struct lp_lua_layout *layout = view->layout;
    struct lp_memory *memory = view->memory;
    uint64_t state = view->state;
    reading->yielded = lp_peek(memory, state + layout->state[LP_L_STATUS], 1) == LP_LUA_YIELD;
    reading->position =
        jit && lp_lua_traits_of(layout)->hides_running_frame
            ? lp_jit_position(layout, memory, jit, state)
            : (struct lp_jit_position){lp_lua_walk(layout, memory, state, reading->yielded)};
    if (jit && reading->position.work == LP_JIT_COLLECTS)
        find_collectors_caller(view, jit, &reading->position.walk);
    reading->count = reading->first = reading->finalizing = 0;
    reading->innermost_closure =
        lp_lua_is_jit(layout) ? lp_jit_frame_object(layout, memory, reading->position.walk.at) : 0;
    read_frames(view, reading->position.walk, reading);
}

void lp_stack_guess_in_trace(const struct lp_lua_view *view, struct lp_jit_offsets *jit,
                             uint32_t random, struct lp_stack_reading *reading) {
    uint64_t global = lp_lua_global(view->layout, view->memory, view->state);
    struct lp_traces traces = lp_traces_of(view->layout, view->memory, global, &jit->traces);
    struct lp_lua_walk walk = reading->position.walk;
    struct lp_trace trace;
    struct lp_trace_place place;
    if (!lp_trace_numbered(&traces, reading->position.trace, &trace) ||
        !lp_trace_guess(&traces, &trace, random, &place) || !lp_trace_join(&traces, &place, &walk))
        return;
    memcpy(reading->frames, place.frames, place.count * sizeof *place.frames);
    reading->count = place.count;
    reading->first = reading->innermost_closure = 0;
    read_frames(view, walk, reading);
}
