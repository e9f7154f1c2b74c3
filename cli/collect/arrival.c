/* arrival.c: the states and coroutines that a process had before it was attached to.
 *
 * Suspended coroutines are simply recorded. Those that were running had been entered past no hook,
 * so no hook will see them leave: each thread keeps a chain of them, which is watched from outside.
 */
#include "cli/collect/internal.h"
#include "cli/collect/join.h"
#include "cli/inspect/threads.h"
#include "cli/process/stacks.h"
#include "src/lua/thread.h"

#define MAIN_INTERVAL (20 * LP_MS) /* between looks at a state whose leaving makes no event */
#define MAX_IDLE_MAINS 4
#define STACK_SLACK (64 << 10) /* that a thread may have used since it was stopped */
#define MAX_RESUME_DEPTH 200

struct finds {
    struct lp_collector *collector;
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
        char *text = lp_format("%s\n%s", found->version, found->file);
        lp_record_fact(finds->collector, (struct lp_event){.kind = LP_EVENT_RUNTIME,
                                                           .value = (uint32_t)finds->image->pid,
                                                           .extra = LP_ROUTE_NONE,
                                                           .text = text});
        free(text);
    }
    all[number].layout = found->layout;
    return number << LP_RUNTIME_SHIFT;
}

/* Hooks have been at work during the listing, and what they tell comes first. */
static void note_recorded(struct finds *finds) {
    struct lp_collector *collector = finds->collector;
    lp_adopt_slots(collector);
    LP_EACH (each, collector->tracks) {
        struct lp_track *track = *each;
        const struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
        if (track->image != finds->image) continue;
        if (!finds->first) finds->first = track;
        if (track->stream.slot) lp_stream_drain(collector, track);
        for (size_t at = queue->head; at != queue->tail; at++) {
            const struct lp_item *item = lp_queue_at(queue, at);
            if (item->kind >= LP_ITEM_START && item->kind <= LP_ITEM_FAIL &&
                !lp_map_get(&finds->recorded, item->address))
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
    struct lp_track *track = thread ? lp_track_find(finds->collector, thread->tid) : NULL;
    if (!track && !state->c_frame) track = finds->first;
    return track && track->image == finds->image ? track : NULL;
}

static void push(const struct finds *finds, struct lp_track *track, enum lp_item_kind kind,
                 const struct lp_found_state *state) {
    bool yielded = state->status == LP_FOUND_SUSPENDED && state->stack;
    lp_queue_push(&track->queues[LP_QUEUE_FOUND],
                  (struct lp_item){finds->time + (kind == LP_ITEM_FOUND ? 1 : 2), state->address,
                                   kind, yielded, yielded ? state->stack : state->body,
                                   lp_global_key(state->global)});
}

static void add_to_chain(const struct finds *finds, const struct lp_found_state *state,
                         bool is_coroutine) {
    struct lp_track *track = track_running(finds, state);
    if (!track) return;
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

static void record_states(struct finds *finds) {
    const struct lp_inspection *inspection = finds->arrival->inspection;
    LP_ARRAY(struct lp_found_state) running = {0};
    size_t idle_mains = 0;
    LP_EACH (state, inspection->states) {
        if (state->runtime >= LP_MAX_RUNTIMES) continue;
        bool active = state->status == LP_FOUND_ACTIVE, hooked = is_hooked(finds, state);
        uint32_t first_item = lp_map_get(&finds->recorded, state->address);
        if (state->is_main) {
            lp_heap_add(finds->image, finds->tags[state->runtime], state->global);
            if (active || (!hooked && idle_mains++ < MAX_IDLE_MAINS)) *LP_APPEND(running) = *state;
        } else if (hooked && first_item != LP_ITEM_START &&
                   (active || state->status == LP_FOUND_SUSPENDED)) {
            push(finds, finds->first, LP_ITEM_FOUND, state);
            if (active && !first_item) *LP_APPEND(running) = *state;
        }
    }
    LP_SORT(running, outermost_first);
    LP_EACH (state, running) add_to_chain(finds, state, !state->is_main);
    free(running.items);
}

void lp_found_record(struct lp_collector *collector, struct lp_process_image *image,
                     const struct lp_arrival *arrival, uint64_t time) {
    struct finds finds = {collector, image, arrival, .time = time};
    struct lp_inspection *inspection = arrival->inspection;
    lp_inspection_list(inspection, &collector->namer);
    collector->now = lp_timebase_update(&collector->timebase);
    note_recorded(&finds);
    for (size_t i = 0; i < inspection->runtimes.count && i < LP_MAX_RUNTIMES; i++)
        finds.tags[i] = tag_of(&finds, &inspection->runtimes.items[i]);
    read_threads(&finds);
    if (finds.first) record_states(&finds);
    free(finds.threads.all.items);
    if (!inspection->is_whole && !image->is_outside)
        lp_collector_warn(collector,
                          "%s changed its list of objects under every reading, so a coroutine that "
                          "it never resumed during the recording may be missing.",
                          image->name);
    lp_map_free(&finds.recorded);
}

static struct lp_lua_view view_of(struct lp_collector *collector, struct lp_track *track,
                                  uint64_t tagged) {
    struct lp_process_image *image = track->image;
    return (struct lp_lua_view){&collector->namer,
                                {track->pid, image->folder},
                                &image->frames,
                                &collector->remote.memory,
                                &image->runtimes[tagged >> LP_RUNTIME_SHIFT].layout,
                                tagged & LP_ADDRESS_MASK};
}

/* It has left since the last look, which is as near as can be known. */
static void record_leaving(struct lp_collector *collector, struct lp_track *track,
                           const struct lp_lua_view *view) {
    struct lp_stack_reading frames;
    uint64_t status = lp_peek(view->memory, view->state + view->layout->state[LP_L_STATUS], 1);
    enum lp_item_kind how = status == LP_LUA_YIELD ? LP_ITEM_YIELD
                            : status               ? LP_ITEM_FAIL
                                                   : LP_ITEM_RETURN;
    uint32_t stack = 0;
    if (how == LP_ITEM_YIELD) {
        lp_stack_read(view, NULL, &frames);
        stack = lp_stack_describe(view, &frames);
    }
    lp_queue_push(&track->queues[LP_QUEUE_FOUND],
                  (struct lp_item){collector->now, view->state, LP_ITEM_FOUND_LEFT, how, stack});
}

/* With no hook to tell of resumes, they are followed from state to state. */
static uint64_t innermost_from(const struct lp_lua_view *view, uint64_t tagged) {
    uint64_t state = view->state;
    for (uint64_t depth = 0, inner;
         depth < MAX_RESUME_DEPTH && (inner = lp_lua_resumed_by(view->layout, view->memory, state));
         depth++)
        state = inner;
    return (tagged & ~LP_ADDRESS_MASK) | state;
}

uint64_t lp_found_state(struct lp_collector *collector, struct lp_track *track) {
    uint64_t found = 0;
    if (track->found.count) lp_remote_look(&collector->remote, track->tid, NULL);
    for (size_t at = track->found.count; !found && at--;) {
        struct lp_found_link link = track->found.items[at];
        struct lp_lua_view view = view_of(collector, track, link.tagged);
        bool hooked = track->image->runtimes[link.tagged >> LP_RUNTIME_SHIFT].is_hooked;
        if (lp_lua_is_active(view.layout, view.memory, view.state)) {
            found = hooked ? link.tagged : innermost_from(&view, link.tagged);
        } else if (hooked && at + 1 == track->found.count) {
            if (link.is_coroutine) record_leaving(collector, track, &view);
            track->found.count--;
        }
    }
    if (track->stream.slot) track->stream.slot->found_state = found;
    track->next_found_look = collector->now + MAIN_INTERVAL;
    return found;
}

void lp_found_observe(struct lp_collector *collector, struct lp_track *track) {
    if (!track->found.count || track->image->is_outside) return;
    bool may_have_run =
        track->cpu != LP_CPU_ASLEEP || track->cpu_since + 2 * LP_TICK > collector->now;
    if ((track->found.items[track->found.count - 1].is_coroutine && may_have_run) ||
        collector->now >= track->next_found_look)
        lp_found_state(collector, track);
}
