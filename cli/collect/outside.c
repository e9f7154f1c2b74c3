/* outside.c: reads the Lua stack of a thread from the launcher. */
#include <string.h>

#include "cli/collect/internal.h"
#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/names.h"

#define MAX_CACHED_FRAMES 65536
#define TRIES 6
#define MAX_DROPPED_FRAMES 2

struct look {
    struct lp_collector *collector;
    struct lp_track *track;
    struct lp_memory *memory;
    struct lp_lua_layout *layout;
    uint64_t state, tagged;
};

static uint32_t describe_lua_function(const struct look *look,
                                      const struct lp_lua_function *function) {
    static char chunk[LP_MAX_SOURCE];
    struct lp_whereabouts where = {look->track->pid, look->track->image->folder};
    lp_peek_text(look->memory, lp_lua_text(look->layout, look->memory, function->source), chunk,
                 sizeof chunk);
    return lp_symbols_lua_function(&look->collector->symbols, where,
                                   lp_names_text(look->collector->names, chunk), function->defined,
                                   function->shape);
}

/* The search of the modules is long, so its result has an entry of its own among the frames. */
static uint32_t describe_c_function(const struct look *look, uint64_t code) {
    struct lp_map *known = &look->track->image->frames;
    uint32_t function = lp_map_get(known, code);
    if (function) return function;
    char name[LP_MAX_NAME];
    lp_lua_module_name(look->layout, look->memory, look->state, code, name, sizeof name);
    function = lp_symbols_c_function(&look->collector->symbols, name);
    if (function) lp_map_put(known, code, function);
    return function;
}

/* Returns a stack of this one frame, or 0 if the frame makes no sense. */
static uint32_t describe_frame(const struct look *look, struct lp_lua_frame frame,
                               struct lp_lua_frame caller) {
    struct lp_symbols_cache *symbols = &look->collector->symbols;
    struct lp_lua_function found;
    char name[LP_MAX_NAME];
    uint32_t function;
    int32_t line = 0;
    if (frame.kind == LP_FRAME_GAP)
        return lp_names_stack(look->collector->names, 0, lp_symbols_gap(symbols), 0);
    if (frame.kind == LP_FRAME_C) {
        function = describe_c_function(look, frame.function);
    } else {
        if (!lp_lua_fit_function(look->layout, look->memory, frame.function) ||
            !lp_lua_function(look->layout, look->memory, frame.function, &found))
            return 0;
        int32_t position = lp_lua_position(&found, frame.pc);
        if (position < 0 && look->layout->family != LP_LUA_JIT) return 0;
        function = describe_lua_function(look, &found);
        line = lp_lua_line(look->layout, look->memory, &found, position);
    }
    lp_lua_call_site_name(look->layout, look->memory, frame, caller, name, sizeof name);
    return lp_names_stack(look->collector->names, 0, lp_symbols_called_as(symbols, function, name),
                          line);
}

static uint32_t cached_frame(const struct look *look, struct lp_lua_frame frame,
                             struct lp_lua_frame caller) {
    struct lp_map *known = &look->track->image->frames;
    uint64_t identity = frame.pc ? frame.pc : frame.function;
    if (frame.kind == LP_FRAME_LUA && !frame.pc) /* closures come and go; their code stays */
        identity = lp_lua_reference(look->layout, look->memory, identity + look->layout->closure);
    uint64_t key = lp_mix(lp_mix(identity, frame.kind), caller.pc);
    uint32_t stack = lp_map_get(known, key);
    if (!stack && (stack = describe_frame(look, frame, caller))) lp_map_put(known, key, stack);
    return stack;
}

/* `frames` ends with an LP_FRAME_END at `count`. */
static uint32_t describe(const struct look *look, const struct lp_lua_frame *frames, size_t count) {
    struct lp_names *names = look->collector->names;
    uint32_t stack = 0;
    while (count--) {
        uint32_t one = cached_frame(look, frames[count], frames[count + 1]);
        if (!one) return 0;
        struct lp_frame frame = *lp_frame_of(names, one);
        stack = lp_names_stack(names, stack, frame.function, frame.line);
    }
    return stack;
}

static void note_refusal(struct lp_collector *collector, struct lp_process_image *image) {
    image->refuses_reading = true;
    lp_collector_warn(collector,
                      "The memory of %s cannot be read (%s). States are complete, but CPU stacks, "
                      "heap sizes and the stacks of unfinished waits are missing, and leaks are "
                      "unconfirmed. Allow process_vm_readv (Docker: --cap-add SYS_PTRACE); for a "
                      "program that changes its user, run luaprof as root.",
                      image->name, strerror(collector->remote.refusal));
}

/* Frames are known by their addresses, which new code may take over. */
static void forget_old_frames(const struct look *look, const struct lp_remote_runtime *runtime) {
    struct lp_process_image *image = look->track->image;
    uint64_t loads = lp_peek(look->memory, runtime->loads_address, 8);
    if (loads != image->loads || image->frames.count > MAX_CACHED_FRAMES)
        lp_map_free(&image->frames);
    image->loads = loads;
}

static uint32_t with_remark(const struct look *look, uint32_t stack, enum lp_jit_work work) {
    if (!stack || work == LP_JIT_RUNS_LUA) return stack;
    const char *remark = work == LP_JIT_COLLECTS ? "(garbage collector)" : "(JIT compiler)";
    return lp_names_stack(look->collector->names, stack,
                          lp_symbols_remark(&look->collector->symbols, remark), 0);
}

/* One reading of a stack, not yet described. */
struct reading {
    struct lp_lua_frame frames[LP_MAX_FRAMES + 1];
    size_t count;
    size_t first; /* the frames before it were being entered or left */
    struct lp_jit_position position;
    bool yielded;
};

static void read_frames(const struct look *look, struct lp_remote_runtime *runtime,
                        struct reading *reading) {
    struct lp_lua_walk *walk = &reading->position.walk;
    reading->yielded =
        lp_peek(look->memory, look->state + look->layout->state[LP_L_STATUS], 1) == LP_LUA_YIELD;
    reading->position = (struct lp_jit_position){
        lp_lua_walk(look->layout, look->memory, look->state, reading->yielded)};
    if (look->layout->family == LP_LUA_JIT)
        reading->position = lp_jit_position(look->layout, look->memory, &runtime->jit, look->state);
    reading->count = reading->first = 0;
    while ((reading->frames[reading->count] =
                lp_lua_next_frame(look->layout, look->memory, look->state, walk))
               .kind)
        if (reading->frames[reading->count++].kind == LP_FRAME_BAD) reading->first = reading->count;
}

static struct lp_prefetch *prefetch_for(struct lp_collector *collector, uint64_t owner) {
    struct lp_prefetch *prefetch = &collector->prefetches[(lp_mix(owner, 0) >> 32) % LP_PREFETCHES];
    if (prefetch->owner != owner) prefetch->count = 0;
    prefetch->owner = owner;
    return prefetch;
}

/* A stack counts only if its state ran throughout the reading. The last try takes what there is:
 * a slice too short to catch is near the Lua function in which it ends. */
static void read_stack(const struct look *look, struct lp_remote_runtime *runtime, bool last_try,
                       struct lp_outside *found) {
    struct lp_collector *collector = look->collector;
    struct reading reading;
    lp_remote_look(&collector->remote, look->track->tid,
                   prefetch_for(collector, look->tagged ^ look->track->image->token));
    found->time = lp_time_now(&collector->timebase);
    if (look->layout->family != LP_LUA_JIT || !look->layout->trust)
        lp_lua_fit(look->layout, look->memory, look->state, false);
    if (!look->layout->trust) return;
    read_frames(look, runtime, &reading);
    bool switched = reading.yielded || look->track->stream.slot->state != look->tagged;
    lp_remote_keep_prefetch(&collector->remote);
    if (switched && reading.first + 1 < reading.count &&
        reading.frames[reading.first].kind == LP_FRAME_C)
        reading.first++;
    if (last_try ? reading.first > MAX_DROPPED_FRAMES : switched || reading.first) return;
    forget_old_frames(look, runtime);
    found->stack = with_remark(
        look, describe(look, reading.frames + reading.first, reading.count - reading.first),
        reading.position.work);
    found->estimated = found->stack && (reading.position.estimated || switched || reading.first);
    found->result = found->stack ? LP_IN_LUA : reading.count ? LP_TORN : LP_NOT_IN_LUA;
    uint64_t global = lp_lua_global(look->layout, look->memory, look->state);
    if (found->stack)
        lp_heap_look(collector, look->track, lp_heap_add(look->track->image, look->tagged, global));
}

static struct lp_outside look_once(struct lp_collector *collector, struct lp_track *track,
                                   bool last_try) {
    struct lp_process_image *image = track->image;
    uint64_t tagged = track->stream.slot->state;
    struct lp_remote_runtime *runtime =
        &image->runtimes[(tagged >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES];
    struct look look = {
        collector, track, &collector->remote.memory, &runtime->layout, tagged & LP_ADDRESS_MASK,
        tagged};
    struct lp_outside found = {LP_TORN, .state = look.state};
    if (!tagged)
        return (struct lp_outside){LP_NOT_IN_LUA, .time = lp_time_now(&collector->timebase)};
    if (!track->may_read || image->refuses_reading || !runtime->layout.family)
        return (struct lp_outside){LP_UNREADABLE};
    read_stack(&look, runtime, last_try, &found);
    if (!collector->remote.refusal) return found;
    note_refusal(collector, image);
    return (struct lp_outside){LP_UNREADABLE};
}

struct lp_outside lp_outside_look(struct lp_collector *collector, struct lp_track *track) {
    struct lp_outside found = {track->stream.slot ? LP_TORN : LP_UNREADABLE};
    for (int try = 1; found.result == LP_TORN && try <= TRIES; try++)
        found = look_once(collector, track, try == TRIES);
    return found;
}
