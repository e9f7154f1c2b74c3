/* survey.c: now and then, looks at coroutines that have long been suspended, to see whether Lua
 * has collected them.
 *
 * It picks them from the merge's past and looks at them in the present, so what it finds holds
 * only for those that turn out not to have been resumed in between.
 */
#include <string.h>

#include "cli/collect/internal.h"
#include "src/lua/fit.h"

#define INTERVAL (50 * LP_MS)
#define BUDGET 40        /* a survey takes one part in this many of the time */
#define MAX_VISITS 16384 /* coroutines of one state, in one survey */
#define MAX_LOOKS 1024
#define MAX_OBJECTS 2000 /* of a list that must be walked, between two looks at the clock */
#define MAX_WALK (30 * LP_MS)

struct survey {
    struct lp_collector *collector;
    struct lp_track *track;
    struct lp_heap *heap;
    struct lp_lua_layout *layout;
    LP_ARRAY(uint32_t) handles;
};

/* Goes on from where the last survey stopped. One that is known to be held is still looked at,
 * since the program may let go of it. */
static void pick(struct survey *survey) {
    const struct lp_collector *collector = survey->collector;
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    const struct lp_map *index = &survey->track->image->coroutines;
    uint32_t key = lp_global_key(survey->heap->address), handle = survey->heap->surveyed;
    size_t most = lp_lua_shows_freeing(survey->layout) ? MAX_LOOKS : MAX_VISITS;
    if (!handle || collector->coroutines.items[handle].global != key ||
        lp_map_get(index, collector->coroutines.items[handle].address) != handle)
        handle = lp_map_get(&survey->track->image->states, key);
    for (int visits = 0; handle && visits < MAX_VISITS && survey->handles.count < most; visits++) {
        const struct lp_coroutine *coroutine = &model->coroutines.items[handle];
        if (coroutine->state == LP_SUSPENDED && coroutine->since + INTERVAL < collector->merged)
            *LP_APPEND(survey->handles) = handle;
        handle = collector->coroutines.items[handle].next;
    }
    survey->heap->surveyed = handle;
}

/* Returns false unless the walk was whole. */
static bool list_threads(struct lp_collector *collector, struct lp_lua_global global,
                         struct lp_map *threads) {
    struct lp_memory *memory = &collector->remote.memory;
    struct lp_lua_objects objects = {.at = lp_lua_first_object(global, memory)};
    while (objects.at && lp_time_now(&collector->timebase) < collector->now + MAX_WALK) {
        objects.left = MAX_OBJECTS;
        for (uint64_t state; (state = lp_lua_next_thread(global, memory, &objects));)
            lp_map_put(threads, state, 1);
    }
    return objects.whole;
}

static void look(struct survey *survey) {
    struct lp_collector *collector = survey->collector;
    struct lp_memory *memory = &collector->remote.memory;
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    size_t first = collector->verdicts.count;
    struct lp_map threads = {0};
    lp_remote_look(&collector->remote, survey->track->tid, NULL);
    if (!survey->layout->trust)
        lp_lua_fit(survey->layout, memory,
                   collector->coroutines.items[survey->handles.items[0]].address, true);
    if (!survey->layout->trust) return;
    lp_heap_look(collector, survey->track, survey->heap);
    struct lp_lua_global global = lp_lua_global_at(survey->layout, memory, survey->heap->address);
    bool one_by_one = lp_lua_shows_freeing(survey->layout);
    if (one_by_one || list_threads(collector, global, &threads))
        LP_EACH (handle, survey->handles) {
            uint64_t address = collector->coroutines.items[*handle].address;
            const struct lp_coroutine *coroutine = &model->coroutines.items[*handle];
            *LP_APPEND(collector->verdicts) =
                (struct lp_verdict){0,
                                    survey->track->image->token,
                                    coroutine->ordinal,
                                    coroutine->since,
                                    *handle,
                                    one_by_one ? lp_lua_is_suspended(global, memory, address)
                                               : lp_map_get(&threads, address) != 0};
        }
    lp_map_free(&threads);
    /* A process that has ended meanwhile reads as if all had been collected. */
    lp_remote_look(&collector->remote, survey->track->tid, NULL);
    if (!lp_lua_heap_bytes(global, memory)) collector->verdicts.count = first;
    uint64_t now = lp_time_now(&collector->timebase);
    for (size_t i = first; i < collector->verdicts.count; i++)
        collector->verdicts.items[i].time = now;
}

void lp_survey(struct lp_collector *collector) {
    if (!collector->rate || collector->now < collector->next_survey) return;
    uint64_t began = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    LP_EACH (each, collector->tracks) {
        struct lp_track *track = *each;
        if (!track->image || !track->may_read || track->image->refuses_reading ||
            track->image->surveyed_at == collector->now)
            continue;
        track->image->surveyed_at = collector->now;
        LP_EACH (heap, track->image->heaps) {
            struct survey survey = {collector, track, heap,
                                    &track->image->runtimes[heap->runtime].layout};
            if (!survey.layout->family) continue;
            pick(&survey);
            if (survey.handles.count) look(&survey);
            free(survey.handles.items);
        }
    }
    uint64_t spent = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    collector->next_survey = collector->now + LP_MAX(INTERVAL, BUDGET * spent);
}

void lp_apply_verdicts(struct lp_collector *collector) {
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    size_t done = 0;
    for (; done < collector->verdicts.count &&
           collector->verdicts.items[done].time <= collector->merged;
         done++) {
        const struct lp_verdict *verdict = &collector->verdicts.items[done];
        const struct lp_coroutine *coroutine = &model->coroutines.items[verdict->handle];
        if (coroutine->ordinal != verdict->ordinal || coroutine->since != verdict->since) continue;
        struct lp_process_image *image = lp_image_find(collector, verdict->image_token);
        const struct lp_heap *heap =
            image ? lp_heap_find(image, collector->coroutines.items[verdict->handle].global) : NULL;
        if (heap && !heap->has_census)
            lp_coroutine_exists(collector, image, verdict->handle, verdict->exists);
    }
    if (!done) return;
    collector->verdicts.count -= done;
    memmove(collector->verdicts.items, collector->verdicts.items + done,
            collector->verdicts.count * sizeof *collector->verdicts.items);
}
