#include "cli/collect/arrival.h"

#include "cli/collect/shared/adopt.h"
#include "cli/collect/shared/notices.h"
#include "cli/collect/shared/stream.h"
#include "cli/collect/tracks/tracks.h"
#include "cli/inspect/threads.h"

#define MAX_IDLE_MAINS 4
#define STACK_SLACK (64 << 10) /* that a thread may have used since it was stopped */

struct finds {
    struct lp_shared *shared;
    struct lp_process_image *image;
    const struct lp_arrival *arrival;
    struct lp_track *first; /* of the process's threads */
    uint64_t time;
    struct lp_found_threads threads;
    uint64_t tags[LP_MAX_RUNTIMES];
    struct lp_map recorded; /* a lua_State's address to the kind of its first item */
};

/* The library has numbered the Luas that it knows. Any other gets a number that it has not used. */
static uint64_t tag_of(struct finds *finds, const struct lp_found_runtime *found) {
    struct lp_remote_runtime *all = finds->image->runtimes;
    uint64_t number = 0;
    while (number < LP_MAX_RUNTIMES && all[number].layout.family != found->layout.family) number++;
    if (number == LP_MAX_RUNTIMES) {
        for (number = LP_MAX_RUNTIMES - 1; number && all[number].layout.family;) number--;
        lp_tell_runtime(finds->shared->intake, finds->image->shared.pid, LP_ROUTE_NONE,
                        found->version, found->file);
    }
    all[number].layout = found->layout;
    return number << LP_RUNTIME_SHIFT;
}

/* Hooks have been at work during the listing, and what they tell comes first. */
static void note_recorded(struct finds *finds) {
    static const bool is_from_hook[LP_ITEM_KINDS] = {
        [LP_ITEM_START] = true, [LP_ITEM_RESUME] = true,    [LP_ITEM_YIELD] = true,
        [LP_ITEM_CLOSE] = true, [LP_ITEM_INHERITED] = true, [LP_ITEM_RETURN] = true,
        [LP_ITEM_FAIL] = true};
    struct lp_shared *shared = finds->shared;
    lp_adopt_slots(shared);
    LP_EACH (each, shared->intake->tracks) {
        struct lp_track *track = *each;
        const struct lp_queue *queue = &track->lane.queues[LP_QUEUE_THREAD];
        if (track->image != finds->image) continue;
        if (!finds->first) finds->first = track;
        lp_stream_drain(track);
        for (size_t at = queue->head; at != queue->tail; at++) {
            const struct lp_item *item = lp_queue_at(queue, at);
            if (is_from_hook[item->kind] && !lp_map_get(&finds->recorded, item->address))
                lp_map_put(&finds->recorded, item->address, item->kind);
        }
    }
}

/* A thread that runs shows its stack only while it is stopped. */
static void read_threads(struct finds *finds) {
    const struct lp_inspection *inspection = finds->arrival->inspection;
    lp_threads_read(&finds->threads, inspection);
    LP_EACH (thread, finds->threads.all)
        LP_EACH (stopped, finds->arrival->stacks) {
            const struct lp_mapping *stack =
                stopped->tid == thread->tid ? lp_mapping_at(&inspection->maps, stopped->sp) : NULL;
            if (stack) thread->stack_pointer = LP_MAX(stack->start, stopped->sp - STACK_SLACK);
        }
}

static struct lp_track *track_running(const struct finds *finds,
                                      const struct lp_found_state *state) {
    const struct lp_found_thread *thread = lp_thread_of(&finds->threads, state);
    struct lp_track *track = thread ? lp_track_find(finds->shared->intake, thread->tid) : NULL;
    if (state->is_on_fiber) track = lp_track_find(finds->shared->intake, finds->image->shared.pid);
    if (!track && !state->c_frame) track = finds->first;
    return track && track->image == finds->image ? track : NULL;
}

static void push(const struct finds *finds, struct lp_track *track, enum lp_item_kind kind,
                 const struct lp_found_state *state) {
    bool yielded = state->status == LP_FOUND_SUSPENDED && state->stack;
    lp_track_push(track, LP_QUEUE_FOUND,
                  (struct lp_item){finds->time + (kind == LP_ITEM_FOUND ? 1 : 2), state->address,
                                   kind, yielded, yielded ? state->stack : state->body,
                                   lp_global_key(state->global)});
}

static void add_to_chain(const struct finds *finds, const struct lp_found_state *state,
                         bool is_coroutine) {
    struct lp_track *track = track_running(finds, state);
    if (!track || track->hooks_switches || track->hides_switches) return;
    *LP_APPEND(track->found) =
        (struct lp_found_link){state->address | finds->tags[state->runtime], is_coroutine};
    if (is_coroutine) push(finds, track, LP_ITEM_FOUND_RUNNING, state);
}

/* Outermost first. One that has no C frame was called unprotected, by the host. */
static int outermost_first(const void *left, const void *right) {
    const struct lp_found_state *a = left, *b = right;
    return LP_DESCENDING(a->c_frame - 1, b->c_frame - 1);
}

static bool is_hooked(const struct finds *finds, const struct lp_found_state *state) {
    return finds->image->runtimes[finds->tags[state->runtime] >> LP_RUNTIME_SHIFT].is_hooked;
}

/* No hook will tell when the host leaves such a state, or comes back to it. */
static bool is_on_hidden_fiber(const struct finds *finds, const struct lp_found_state *state) {
    if (state->is_on_fiber) return !is_hooked(finds, state);
    return state->status == LP_FOUND_ACTIVE && lp_is_switched_away(&finds->threads, state);
}

/* Which thread will run them is not known. A process without the library has its own warning. */
static void note_hidden_fibers(const struct finds *finds) {
    char *text = lp_format("%s %s", finds->image->name, LP_HIDDEN_SWITCH_TEXT);
    if (!finds->image->is_outside) lp_warn_blind_spot(finds->shared->intake, text);
    free(text);
    LP_EACH (each, finds->shared->intake->tracks) {
        if ((*each)->image != finds->image) continue;
        (*each)->hides_switches = true;
        lp_track_push(*each, LP_QUEUE_FOUND,
                      (struct lp_item){finds->time + 1, .kind = LP_ITEM_HIDDEN_SWITCH});
    }
}

static void record_coroutine(const struct finds *finds, const struct lp_found_state *state) {
    push(finds, finds->first, LP_ITEM_FOUND, state);
    if (state->name)
        lp_track_push(finds->first, LP_QUEUE_FOUND,
                      (struct lp_item){finds->time + 1, state->address, LP_ITEM_FOUND_NAME,
                                       .stack = state->name});
}

static void record_states(struct finds *finds) {
    const struct lp_inspection *inspection = finds->arrival->inspection;
    LP_ARRAY(struct lp_found_state) running = {0};
    size_t idle_mains = 0;
    bool has_hidden_fibers = false;
    LP_EACH (state, inspection->states) {
        if (state->runtime >= LP_MAX_RUNTIMES) continue;
        bool active = state->status == LP_FOUND_ACTIVE, hooked = is_hooked(finds, state);
        uint32_t first_item = lp_map_get(&finds->recorded, state->address);
        if (state->is_main) {
            struct lp_watched_heap *heap =
                lp_heap_add(finds->image, finds->tags[state->runtime], state->global);
            if (heap) heap->visits.is_found = true;
        }
        if (is_on_hidden_fiber(finds, state)) {
            has_hidden_fibers = true;
        } else if (state->is_main && !state->is_on_fiber) {
            if (active || (!hooked && idle_mains++ < MAX_IDLE_MAINS)) *LP_APPEND(running) = *state;
        } else if (hooked && first_item != LP_ITEM_START &&
                   (active || state->status == LP_FOUND_SUSPENDED)) {
            record_coroutine(finds, state);
            if (active && !first_item) *LP_APPEND(running) = *state;
        }
    }
    if (has_hidden_fibers) note_hidden_fibers(finds);
    LP_SORT(running, outermost_first);
    LP_EACH (state, running) add_to_chain(finds, state, !state->is_main || state->is_on_fiber);
    free(running.items);
}

void lp_arrival_record(struct lp_shared *shared, struct lp_process_image *image,
                       const struct lp_arrival *arrival, uint64_t time) {
    struct finds finds = {shared, image, arrival, .time = time};
    struct lp_inspection *inspection = arrival->inspection;
    lp_inspection_list(inspection, &shared->intake->namer);
    shared->intake->now = lp_timebase_update(&shared->intake->timebase);
    note_recorded(&finds);
    for (size_t i = 0; i < inspection->runtimes.count && i < LP_MAX_RUNTIMES; i++)
        finds.tags[i] = tag_of(&finds, &inspection->runtimes.items[i]);
    read_threads(&finds);
    if (finds.first) record_states(&finds);
    free(finds.threads.all.items);
    if (!inspection->is_whole && !image->is_outside)
        lp_warn(
            shared->intake,
            "%s changed its list of objects each time that luaprof read it, so a coroutine that "
            "it never resumed during the recording may be missing.",
            image->name);
    if (inspection->has_unknown_layout && !image->is_outside)
        lp_warn(shared->intake,
                "The structures of the Lua in %s differ too much from the stock ones for its list "
                "of objects to be read, so a coroutine that it never resumed during the recording "
                "may be missing.",
                image->name);
    lp_map_free(&finds.recorded);
}
