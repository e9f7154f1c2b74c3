#include "cli/collect/peek/survey.h"

#include "cli/collect/peek/heaps.h"
#include "src/lua/fit.h"

#define BUDGET 40        /* a survey takes one part in this many of the time */
#define MAX_LOOKS 1024   /* at single coroutines of one state, in one survey */
#define MAX_OBJECTS 2000 /* of a list that must be walked, between two looks at the clock */
#define MAX_WALK (30 * LP_MS)

/* Returns false unless the walk was whole. */
static bool list_threads(struct lp_peek *peek, struct lp_lua_global global,
                         struct lp_map *threads) {
    struct lp_memory *memory = &peek->remote.memory;
    struct lp_lua_objects objects = {.at = lp_lua_first_object(global, memory)};
    while (objects.at && lp_time_now(&peek->intake->timebase) < peek->intake->now + MAX_WALK) {
        objects.left = MAX_OBJECTS;
        for (uint64_t state; (state = lp_lua_next_thread(global, memory, &objects));)
            lp_map_put(threads, state, 1);
    }
    return objects.whole;
}

/* Returns false if there is no answer for the suspects from `first` to `end`. */
static bool look(struct lp_peek *peek, struct lp_track *track, struct lp_watched_heap *heap,
                 struct lp_suspect *first, struct lp_suspect *end) {
    struct lp_lua_layout *layout = &track->image->runtimes[heap->runtime].layout;
    struct lp_memory *memory = &peek->remote.memory;
    struct lp_map threads = {0};
    lp_remote_look(&peek->remote, track->tid, NULL);
    if (!layout->trust) lp_lua_fit(layout, memory, first->address, true);
    if (!layout->trust) return false;
    lp_heap_look(peek, track, heap);
    struct lp_lua_global global = lp_lua_global_at(layout, memory, heap->address);
    bool one_by_one = lp_lua_shows_freeing(layout);
    bool has_answer = one_by_one || list_threads(peek, global, &threads);
    for (struct lp_suspect *each = first; has_answer && each < end; each++)
        each->exists =
            one_by_one
                ? lp_lua_is_suspended(global, memory, each->address)
                : lp_map_get(&threads, each->address) || /* a fiber may run the main thread */
                      lp_lua_is_main_thread(global.address, each->address);
    lp_map_free(&threads);
    /* A process that has ended meanwhile reads as if all had been collected. */
    lp_remote_look(&peek->remote, track->tid, NULL);
    return has_answer && lp_lua_heap_bytes(global, memory);
}

static void survey_heap(struct lp_peek *peek, struct lp_suspects *suspects, struct lp_track *track,
                        struct lp_watched_heap *heap) {
    const struct lp_lua_layout *layout = &track->image->runtimes[heap->runtime].layout;
    size_t known = suspects->all.count;
    if (!layout->family) return;
    suspects->pick(suspects, &track->image->shared, lp_global_key(heap->address),
                   lp_lua_shows_freeing(layout) ? MAX_LOOKS : SIZE_MAX, &heap->surveyed);
    if (suspects->all.count == known) return;
    struct lp_suspect *all = suspects->all.items;
    if (!look(peek, track, heap, all + known, all + suspects->all.count))
        suspects->all.count = known;
    uint64_t now = lp_time_now(&peek->intake->timebase);
    for (size_t i = known; i < suspects->all.count; i++) {
        all[i].time = now;
        all[i].settled = lp_heap_settled(heap);
    }
}

uint64_t lp_survey(struct lp_peek *peek, struct lp_suspects *suspects) {
    uint64_t now = peek->intake->now, began = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    LP_EACH (track, peek->intake->tracks) {
        struct lp_process_image *image = (*track)->image;
        if (!image || !(*track)->may_read || image->refuses_reading || image->surveyed_at == now)
            continue;
        image->surveyed_at = now;
        LP_EACH (heap, image->heaps) survey_heap(peek, suspects, *track, heap);
    }
    uint64_t spent = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    return now + LP_MAX(LP_SURVEY_INTERVAL, BUDGET * spent);
}
