#include "cli/collect/peek/outside.h"

#include <string.h>

#include "cli/collect/peek/fibers.h"
#include "cli/collect/peek/found.h"
#include "cli/collect/peek/heaps.h"
#include "cli/process/stacks.h"
#include "cli/process/yama.h"
#include "src/lua/fit.h"

#define MAX_CACHED_FRAMES 65536
#define TRIES 6
#define MAX_DROPPED_FRAMES 2
#define BLIND_ERA (50 * LP_MS)    /* for which frames are kept where nothing tells of new code */
#define HEAP_INTERVAL (4 * LP_MS) /* a look at it takes a system call of its own */

struct pause_seen {
    uint64_t stamp, frame;
};

struct attempt {
    struct lp_peek *peek;
    struct lp_track *track;
    struct lp_memory *memory;
    struct lp_lua_layout *layout;
    uint64_t state, tagged, in_slot;
    uint32_t random; /* 0 for no guess */
    struct pause_seen pause;
};

static uint64_t state_in_slot(const struct lp_track *track) {
    return track->slot ? track->slot->state : 0;
}

/* Read before the program's memory is: that read takes cache lines from the program, which then
 * waits for them in its own code more often than in the collector. */
static struct pause_seen pause_in_slot(const struct lp_track *track) {
    if (!track->slot) return (struct pause_seen){0, 0};
    uint64_t stamp = track->slot->pause_stamp;
    return (struct pause_seen){stamp, track->slot->pause_frame};
}

static void note_refusal(struct lp_peek *peek, struct lp_process_image *image) {
    const char *yama = lp_yama_advice();
    image->refuses_reading = true;
    lp_warn(peek->intake,
            "The memory of %s cannot be read (%s). States are complete, but CPU stacks, "
            "heap sizes and the stacks of unfinished waits are missing, and leaks are "
            "unconfirmed. %s",
            image->name, strerror(peek->remote.refusal),
            yama ? yama
                 : "Allow process_vm_readv (Docker: --cap-add SYS_PTRACE); for a "
                   "program that changes its user, run luaprof as root.");
}

/* The library has one count for all Luas of a process. */
static uint64_t place_of_loads(const struct lp_process_image *image) {
    for (size_t i = 0; i < LP_MAX_RUNTIMES; i++)
        if (image->runtimes[i].loads_address) return image->runtimes[i].loads_address;
    return 0;
}

/* Frames are known by their addresses, which new code may take over. */
static void forget_old_frames(struct lp_peek *peek, struct lp_process_image *image) {
    uint64_t now = peek->intake->now, place = place_of_loads(image);
    uint64_t loads = place ? lp_peek(&peek->remote.memory, place, 8) : now / BLIND_ERA;
    image->code.misses_loads = !place;
    image->code.era_checked = now;
    if (!loads) loads = image->loads; /* the process may have ended */
    if (loads != image->loads ||
        image->frames.count + image->code.positions.count > MAX_CACHED_FRAMES) {
        lp_map_free(&image->frames);
        lp_code_begin_era(&image->code, now);
    }
    image->loads = loads;
}

void lp_outside_check_code(struct lp_peek *peek, const struct lp_track *track, uint64_t time) {
    if (track->image->code.era_checked >= time) return;
    lp_remote_look(&peek->remote, track->tid, NULL);
    forget_old_frames(peek, track->image);
}

static struct lp_prefetch *prefetch_for(struct lp_peek *peek, uint64_t owner) {
    struct lp_prefetch *prefetch = &peek->prefetches[(lp_mix(owner, 0) >> 32) % LP_PREFETCHES];
    if (prefetch->owner != owner) prefetch->count = 0;
    prefetch->owner = owner;
    return prefetch;
}

/* Most Luas store their pc only before an instruction that may call or fail. */
static bool is_stale(const struct lp_lua_view *view, const struct lp_stack_reading *reading) {
    if (lp_lua_is_jit(view->layout)) return reading->position.estimated || reading->position.trace;
    return reading->frames[0].kind == LP_FRAME_LUA && reading->position.work != LP_JIT_COLLECTS &&
           !lp_lua_traits_of(view->layout)->stores_every_pc;
}

static void note_luajit(const struct attempt *look, uint64_t address) {
    struct lp_capture_watch *watch = &look->track->captures;
    if (!lp_lua_is_jit(look->layout) || address == watch->jit_global) return;
    const struct lp_global_fields *fields =
        lp_lua_global_at(look->layout, look->memory, address).fields;
    if (!fields) return;
    watch->jit_global = address;
    watch->jit_state = (look->tagged & ~LP_ADDRESS_MASK) |
                       lp_lua_reference(look->layout, look->memory, address + fields->main_thread);
}

/* A brief step may be over before the stack is read. It still counts, or the collector would get
 * too little, and the result says that the stack may be another. LuaJIT tells of such steps itself.
 */
static bool note_pause(const struct attempt *look, const struct lp_lua_view *view,
                       struct lp_stack_reading *reading) {
    bool is_over = pause_in_slot(look->track).stamp != look->pause.stamp;
    if (is_over && lp_lua_is_jit(look->layout)) return false;
    lp_stack_note_collector(view, look->pause.frame, reading);
    if (!is_over || reading->position.work == LP_JIT_COLLECTS) return false;
    lp_stack_note_collector(view, 0, reading);
    return true;
}

/* A stack counts only if its state ran throughout the reading. The last try takes what there is:
 * a slice too short to catch is near the Lua function in which it ends. */
static void read_stack(const struct attempt *look, struct lp_remote_runtime *runtime, bool last_try,
                       struct lp_outside *found) {
    struct lp_peek *peek = look->peek;
    struct lp_process_image *image = look->track->image;
    struct lp_lua_view view = lp_view_of(peek, look->track, look->tagged);
    struct lp_stack_reading reading;
    lp_remote_look(&peek->remote, look->track->tid,
                   prefetch_for(peek, look->tagged ^ look->track->image->shared.token));
    found->time = lp_time_now(&peek->intake->timebase);
    if (!lp_lua_traits_of(look->layout)->hides_running_frame || !look->layout->trust)
        lp_lua_fit(look->layout, look->memory, look->state, false);
    if (!look->layout->trust) return;
    lp_stack_read(&view, &runtime->jit, &reading);
    bool has_moved_on = look->pause.stamp && note_pause(look, &view, &reading);
    bool switched = reading.yielded || state_in_slot(look->track) != look->in_slot;
    if (reading.position.trace && look->random)
        lp_stack_guess_in_trace(&view, &runtime->jit, look->random, &reading);
    forget_old_frames(peek, image);
    lp_remote_keep_prefetch(&peek->remote);
    if (switched && reading.first + 1 < reading.count &&
        reading.frames[reading.first].kind == LP_FRAME_C)
        reading.first++;
    if (last_try ? reading.first > MAX_DROPPED_FRAMES : switched || reading.first) return;
    found->stack = lp_stack_describe(&view, &reading);
    found->estimated =
        found->stack && (is_stale(&view, &reading) || switched || reading.first || has_moved_on);
    found->is_only_line = found->estimated && !lp_lua_is_jit(view.layout) && !switched &&
                          !reading.first && !has_moved_on;
    found->mode = found->stack ? reading.position.mode : LP_JIT_NEITHER;
    found->callee = found->stack ? lp_stack_callee(&view, &reading) : 0;
    found->result = found->stack ? LP_IN_LUA : reading.count ? LP_TORN : LP_NOT_IN_LUA;
    uint64_t global = lp_lua_global(look->layout, look->memory, look->state);
    note_luajit(look, global);
    if (reading.position.trace) look->track->captures.last_trace = reading.position.trace;
    struct lp_watched_heap *heap = found->stack ? lp_heap_add(image, look->tagged, global) : NULL;
    if (heap)
        lp_track_push(look->track, LP_QUEUE_OBSERVED,
                      (struct lp_item){found->time, look->state, LP_ITEM_IN_VM, 0, found->stack,
                                       lp_global_key(global)});
    if (heap && (!heap->looked_at || heap->looked_at + HEAP_INTERVAL <= peek->intake->now))
        lp_heap_look(peek, look->track, heap);
}

static struct lp_outside look_once(struct lp_peek *peek, struct lp_track *track, uint32_t random,
                                   bool last_try) {
    struct lp_process_image *image = track->image;
    uint64_t in_slot = state_in_slot(track);
    struct pause_seen pause = pause_in_slot(track);
    uint64_t tagged = in_slot ? in_slot : lp_found_state(peek, track);
    if (track->hides_switches && track->may_read) {
        lp_remote_look(&peek->remote, track->tid, NULL);
        if (!(tagged = lp_surely_running(peek, track, tagged)))
            return (struct lp_outside){LP_ON_SOME_FIBER,
                                       .time = lp_time_now(&peek->intake->timebase)};
    }
    struct lp_remote_runtime *runtime =
        &image->runtimes[(tagged >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES];
    struct attempt look = {peek,
                           track,
                           &peek->remote.memory,
                           &runtime->layout,
                           tagged & LP_ADDRESS_MASK,
                           tagged,
                           in_slot,
                           random,
                           pause};
    struct lp_outside found = {LP_TORN, .state = look.state};
    if (!tagged && image->is_outside && !track->found.count)
        return (struct lp_outside){LP_UNREADABLE};
    if (!tagged)
        return (struct lp_outside){LP_NOT_IN_LUA, .time = lp_time_now(&peek->intake->timebase)};
    if (!track->may_read || image->refuses_reading || !runtime->layout.family)
        return (struct lp_outside){LP_UNREADABLE};
    read_stack(&look, runtime, last_try, &found);
    if (track->hides_switches && lp_surely_running(peek, track, tagged) != tagged)
        found = (struct lp_outside){LP_ON_SOME_FIBER, .time = found.time};
    if (!peek->remote.refusal) return found;
    note_refusal(peek, image);
    return (struct lp_outside){LP_UNREADABLE};
}

struct lp_outside lp_outside_sample(struct lp_peek *peek, struct lp_track *track, uint32_t random) {
    struct lp_outside found = {track->image ? LP_TORN : LP_UNREADABLE};
    for (int try = 1; found.result == LP_TORN && try <= TRIES; try++)
        found = look_once(peek, track, random, try == TRIES);
    return found;
}

struct lp_outside lp_outside_look(struct lp_peek *peek, struct lp_track *track) {
    return lp_outside_sample(peek, track, 0);
}
