/* list.c: lists the coroutines of each global state, and reads their stacks.
 *
 * The collector's list is walked in a copy that is made on the way, so a busy program can break a
 * walk, or make it leap over some objects. States that are running, or that the copy shows torn,
 * are read again together, in as short a time as can be.
 */
#include <string.h>
#include <unistd.h>

#include "cli/inspect/inspect.h"
#include "cli/inspect/tarantool.h"
#include "cli/process/procfs.h"
#include "cli/process/stacks.h"
#include "src/lua/fit.h"
#include "src/lua/global.h"
#include "src/lua/roots.h"
#include "src/lua/spin.h"
#include "src/lua/thread.h"
#include "src/wire/stamp.h"

#define PATIENCE (500 * LP_MS)        /* for walks that only confirm one */
#define LAST_PATIENCE (10000 * LP_MS) /* for a first whole walk */
#define PAUSE_US 2000
#define LEAST_WALKS 4
#define MOST_WHOLE_WALKS 3
#define COUNTERS_SIZE 128 /* the start of a global state, which each allocation changes */
#define HEADER_SIZE 10    /* of an object of PUC Lua */
#define MAX_MISFITS 128   /* each is a long search for a layout */
#define MAX_ROUNDS 64
#define RESTING_ROUNDS 3 /* after these, only a state that runs is worth another */
#define MAX_REREADS 16384

struct listing {
    struct lp_inspection *inspection;
    struct lp_namer *namer;
    struct lp_map known;
    uint64_t began;
    unsigned misfits[UINT8_MAX]; /* by runtime: the stacks in a row that no layout has fitted */
    struct lp_found_state main;
    struct lp_found_runtime *runtime;
    struct lp_cord cord;
    bool was_asleep; /* the whole process, before the last walk */
    bool has_unknown_layout;
    LP_ARRAY(uint64_t) walked;  /* the coroutines that the last walk met */
    struct lp_map votes;        /* by coroutine: the whole walks that met it */
    struct lp_map places;       /* by state: its place in `states` plus 1 */
    LP_ARRAY(uint32_t) pending; /* places to read again */
};

static enum lp_found_status status_of(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                      uint64_t state) {
    uint64_t status = lp_peek(memory, state + layout->state[LP_L_STATUS], 1);
    if (status == LP_LUA_YIELD) return LP_FOUND_SUSPENDED;
    if (lp_lua_is_active(layout, memory, state)) return LP_FOUND_ACTIVE;
    return status ? LP_FOUND_FAILED : LP_FOUND_IDLE;
}

/* In LuaJIT's interpreter, a callee whose results were not wanted stays on the stack after it has
 * returned. */
static bool may_have_returned(const struct lp_lua_view *view,
                              const struct lp_stack_reading *reading, size_t i) {
    uint64_t pc = reading->frames[i + 1].pc;
    return reading->position.estimated && pc && lp_peek(view->memory, pc - 1, 1) == 1;
}

/* Returns whether it has moved the innermost frame to a loop that stores no position. */
static bool find_spin(const struct lp_lua_view *view, struct lp_stack_reading *reading) {
    if (lp_lua_traits_of(view->layout)->hides_running_frame && !reading->position.estimated)
        return false;
    for (size_t i = reading->first; i < reading->count; i++) {
        uint64_t pc = lp_lua_silent_loop(view->layout, view->memory, reading->frames[i]);
        if (pc) {
            reading->frames[i].pc = pc;
            reading->first = i;
            return true;
        }
        if (!may_have_returned(view, reading, i)) break;
    }
    return false;
}

static bool read_stack(struct listing *listing, const struct lp_lua_view *view,
                       struct lp_found_state *state) {
    struct lp_stack_reading reading;
    unsigned *misfits = &listing->misfits[state->runtime];
    if (*misfits == MAX_MISFITS) return true;
    bool runs = lp_lua_traits_of(view->layout)->hides_running_frame &&
                state->status == LP_FOUND_ACTIVE &&
                lp_jit_current(view->layout, view->memory, view->state) == view->state;
    if (!runs && view->layout->trust < LP_TRUST_ALL)
        lp_lua_fit(view->layout, view->memory, view->state,
                   state->status == LP_FOUND_SUSPENDED && !state->is_on_fiber);
    lp_stack_read(view, runs ? &listing->runtime->jit : NULL, &reading);
    bool torn = reading.first > 0;
    bool spins = state->status == LP_FOUND_ACTIVE && find_spin(view, &reading);
    state->stack = lp_stack_describe(view, &reading);
    state->estimated = reading.position.estimated || torn || spins;
    if (state->stack && (!state->is_main || state->is_on_fiber))
        state->body = lp_stack_body(view, reading.frames[reading.count - 1]);
    *misfits = state->stack || view->layout->trust == LP_TRUST_ALL ? 0 : *misfits + 1;
    return state->stack && !torn;
}

/* A coroutine that a fiber has resumed is parked with it, but does not take its name. */
static void find_fiber(struct listing *listing, const struct lp_lua_view *view,
                       struct lp_found_state *state) {
    const struct lp_mapping *stack = lp_mapping_at(&listing->inspection->maps, state->c_frame);
    struct lp_found_fiber fiber;
    if (!lp_lua_is_jit(view->layout) || (stack && strcmp(stack->path, "[stack]") == 0) ||
        !lp_tarantool_fiber(&listing->cord, view->memory, state->c_frame, &fiber))
        return;
    state->is_on_fiber = true;
    if (fiber.is_parked) state->status = LP_FOUND_SUSPENDED;
    if (fiber.name[0] && !lp_jit_was_resumed(view->layout, view->memory, view->state))
        state->name = lp_names_text(listing->namer->names, fiber.name);
}

/* Returns false if what it read is torn. */
static bool read_state(struct listing *listing, struct lp_memory *memory,
                       struct lp_found_state *state) {
    struct lp_lua_view view = {listing->namer, {listing->inspection->reader, ""}, &listing->known,
                               memory,         &listing->runtime->layout,         state->address};
    state->status = LP_FOUND_IDLE;
    state->c_frame = state->stack = state->body = state->name = 0;
    state->estimated = state->is_on_fiber = false;
    if (!lp_lua_is_thread(view.layout, memory, view.state) ||
        lp_lua_global(view.layout, memory, view.state) != state->global)
        return true; /* freed meanwhile */
    state->status = status_of(view.layout, memory, view.state);
    if (state->status == LP_FOUND_ACTIVE) {
        state->c_frame = lp_lua_c_frame(view.layout, memory, view.state);
        state->call = lp_peek(memory, view.state + view.layout->state[LP_L_CALL], 8);
        find_fiber(listing, &view, state);
    }
    if (state->status != LP_FOUND_IDLE) return read_stack(listing, &view, state);
    if (!state->is_main)
        state->body = lp_stack_body(&view, lp_lua_pending_body(view.layout, memory, view.state));
    return true;
}

static uint32_t place_of(struct listing *listing, uint64_t address) {
    uint32_t place = lp_map_get(&listing->places, address);
    if (place) return place - 1;
    struct lp_found_state *state = LP_APPEND(listing->inspection->states);
    *state = listing->main;
    state->address = address;
    state->is_main = address == listing->main.address;
    place = (uint32_t)listing->inspection->states.count;
    lp_map_put(&listing->places, address, place);
    return place - 1;
}

static void add(struct listing *listing, uint64_t address) {
    if (lp_map_get(&listing->places, address)) return;
    uint32_t place = place_of(listing, address);
    struct lp_found_state *state = &listing->inspection->states.items[place];
    if (!read_state(listing, &listing->inspection->pages.memory, state) ||
        state->status == LP_FOUND_ACTIVE)
        *LP_APPEND(listing->pending) = place;
}

/* The coroutine that runs now need not be the one that ran when the copy was made. */
static void follow_resume(struct listing *listing, struct lp_memory *memory, uint64_t state) {
    const struct lp_lua_layout *layout = &listing->runtime->layout;
    uint64_t inner = lp_lua_resumed_by(layout, memory, state);
    if (!inner || lp_lua_global(layout, memory, inner) != listing->main.global) return;
    uint32_t place = place_of(listing, inner);
    LP_EACH (pending, listing->pending)
        if (*pending == place) return;
    *LP_APPEND(listing->pending) = place;
}

/* A coroutine that is only being made, or was freed, may look active, but is in no call. */
static bool is_running(const struct lp_found_state *state) {
    return state->status == LP_FOUND_ACTIVE && (state->c_frame || state->is_main);
}

/* The first round learns which memory the next must fetch at once. */
static void read_pending(struct listing *listing) {
    struct lp_inspection *inspection = listing->inspection;
    struct lp_memory *memory = &inspection->remote->memory;
    struct lp_prefetch prefetch = {0};
    bool settled = !listing->pending.count;
    for (size_t round = 0;
         !settled && round < MAX_ROUNDS && round * listing->pending.count < MAX_REREADS; round++) {
        lp_remote_look(inspection->remote, inspection->reader, &prefetch);
        settled = round > 0;
        for (size_t i = 0; i < listing->pending.count; i++) {
            struct lp_found_state *state = &inspection->states.items[listing->pending.items[i]];
            settled &= read_state(listing, memory, state) ||
                       (round >= RESTING_ROUNDS && !is_running(state));
            if (state->status == LP_FOUND_ACTIVE) follow_resume(listing, memory, state->address);
        }
    }
    lp_remote_keep_prefetch(inspection->remote);
}

/* In a Lua whose stacks can be read, one that rests and has none was freed after the walk. */
static void drop_freed(struct listing *listing) {
    LP_EACH (place, listing->pending) {
        struct lp_found_state *state = &listing->inspection->states.items[*place];
        if (!state->stack && !is_running(state) && listing->runtime->layout.trust == LP_TRUST_ALL)
            state->status = LP_FOUND_IDLE;
    }
}

/* Returns whether the walk was whole. `still` says that nothing was allocated or freed in it. */
static bool walk(struct listing *listing, bool *still) {
    struct lp_inspection *inspection = listing->inspection;
    const struct lp_lua_layout *layout = &listing->runtime->layout;
    struct lp_memory *memory = &inspection->pages.memory;
    uint8_t before[COUNTERS_SIZE] = {0}, after[COUNTERS_SIZE] = {0};
    lp_pages_forget(&inspection->pages);
    memory->read(memory, listing->main.global, before, sizeof before);
    struct lp_lua_census census = lp_lua_census(layout, memory, listing->main.address);
    listing->walked.count = 0;
    for (uint64_t state; (state = lp_lua_census_next(layout, memory, &census));)
        *LP_APPEND(listing->walked) = state;
    lp_copy_from(inspection->reader, listing->main.global, after, sizeof after);
    *still = memcmp(before, after, sizeof before) == 0;
    return census.whole;
}

/* Returns whether the last walk met all that those before it did. */
static bool vote(struct listing *listing) {
    LP_EACH (state, listing->walked)
        lp_map_put(&listing->votes, *state, lp_map_get(&listing->votes, *state) + 1);
    return listing->votes.count == listing->walked.count;
}

static bool is_open(struct listing *listing) {
    return lp_lua_is_open(&listing->runtime->layout, &listing->inspection->pages.memory,
                          listing->main.address);
}

/* If so, none is in the middle of a change to the list. */
static bool do_all_threads_sleep(pid_t pid) {
    pid_t *tids = lp_list_threads(pid);
    bool sleep = true;
    struct lp_task_status status;
    for (const pid_t *tid = tids; *tid && sleep; tid++)
        sleep = !lp_task_status(pid, *tid, &status) || strchr("SZX", status.state);
    free(tids);
    return sleep;
}

/* After walks that all broke off. */
static bool is_unknown_layout(struct listing *listing, bool still) {
    struct lp_memory *memory = &listing->inspection->pages.memory;
    return !lp_lua_global_at(&listing->runtime->layout, memory, listing->main.global).fields ||
           (still && listing->was_asleep);
}

static bool is_hopeless(struct listing *listing, uint64_t spent, bool still) {
    if (still && !is_open(listing)) return true;
    listing->has_unknown_layout = is_unknown_layout(listing, still);
    listing->was_asleep = do_all_threads_sleep(listing->inspection->pid);
    return listing->has_unknown_layout || spent > LAST_PATIENCE;
}

/* Returns the number of whole walks. */
static unsigned walk_until_sure(struct listing *listing, bool *last_is_whole) {
    unsigned whole = 0;
    for (unsigned walks = 1;; walks++) {
        bool still;
        *last_is_whole = walk(listing, &still);
        whole += *last_is_whole;
        bool agrees = *last_is_whole && vote(listing);
        if (*last_is_whole && (still || (agrees && whole > 1) || whole == MOST_WHOLE_WALKS))
            return whole;
        uint64_t spent = lp_clock_ns(CLOCK_MONOTONIC) - listing->began;
        if (whole ? spent > PATIENCE : walks >= LEAST_WALKS && is_hopeless(listing, spent, still))
            return whole;
        if (still) usleep(PAUSE_US); /* it may have lost its CPU in the middle of a change */
    }
}

/* A field added to all objects moves the status too, which no single state shows. It is the byte
 * that says "yielded" in most coroutines that have frames and are not running. */
static void fit_status(struct listing *listing) {
    struct lp_lua_layout *layout = &listing->runtime->layout;
    struct lp_memory *memory = &listing->inspection->pages.memory;
    size_t yields[UINT8_MAX] = {0};
    if (!lp_lua_status_may_have_moved(layout)) return;
    LP_EACH (state, listing->walked)
        if (lp_lua_has_frames(layout, memory, *state) && !lp_lua_c_frame(layout, memory, *state))
            for (unsigned at = HEADER_SIZE; at < layout->state[LP_L_TOP]; at++)
                yields[at] += lp_peek(memory, *state + at, 1) == LP_LUA_YIELD &&
                              !lp_peek(memory, listing->main.address + at, 1);
    for (unsigned at = HEADER_SIZE; at < layout->state[LP_L_TOP]; at++)
        if (yields[at] > yields[layout->state[LP_L_STATUS]])
            layout->state[LP_L_STATUS] = (uint8_t)at;
}

/* One that the last walk missed was either freed or leapt over. It counts if all others met it. */
static void list_global(struct listing *listing) {
    bool last_is_whole;
    unsigned whole = walk_until_sure(listing, &last_is_whole);
    unsigned needed = last_is_whole ? LP_MAX(whole - 1, 2) : whole;
    fit_status(listing);
    add(listing, listing->main.address);
    if (last_is_whole || !whole)
        for (size_t i = listing->walked.count; i > 0; i--)
            add(listing, listing->walked.items[i - 1]);
    for (size_t i = 0; i < listing->votes.capacity; i++)
        if (listing->votes.entries[i].value >= needed) add(listing, listing->votes.entries[i].key);
    read_pending(listing);
    drop_freed(listing);
    if (!whole && is_open(listing)) {
        listing->inspection->is_whole &= listing->has_unknown_layout;
        listing->inspection->has_unknown_layout |= listing->has_unknown_layout;
    }
    listing->was_asleep = listing->has_unknown_layout = false;
    listing->pending.count = 0;
    lp_map_free(&listing->votes);
    lp_map_free(&listing->places);
}

void lp_inspection_list(struct lp_inspection *inspection, struct lp_namer *namer) {
    struct listing listing = {inspection, namer, .began = lp_clock_ns(CLOCK_MONOTONIC)};
    inspection->states.count = 0;
    inspection->is_whole = true;
    inspection->has_unknown_layout = false;
    LP_EACH (main, inspection->mains) {
        listing.main = *main;
        listing.cord.scheduler = 0;
        listing.runtime = &inspection->runtimes.items[main->runtime];
        list_global(&listing);
    }
    if (!inspection->keeps_pages) lp_pages_release(&inspection->pages);
    lp_map_free(&listing.known);
    free(listing.walked.items);
    free(listing.pending.items);
}
