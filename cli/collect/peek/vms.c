#include "cli/collect/peek/vms.h"

#include "cli/collect/peek/heaps.h"
#include "cli/collect/queue/news.h"
#include "src/lua/fit.h"
#include "src/lua/skynet.h"

#define INTERVAL (5 * LP_MS)
#define EARLY_VISITS                                                                               \
    8 /* each waits twice as long as the one before; only these look for a name                    \
       */

static void look_for_name(struct lp_peek *peek, struct lp_track *track,
                          struct lp_watched_heap *heap) {
    struct lp_lua_layout *layout = &track->image->runtimes[heap->runtime].layout;
    struct lp_heap_visits *visits = &heap->visits;
    struct lp_vm_news news = {lp_global_key(heap->address),
                              (uint32_t)(heap - track->image->heaps.items) + 1,
                              .is_sure = visits->is_found};
    if (layout->trust < LP_TRUST_FUNCTIONS && visits->state)
        lp_lua_fit(layout, &peek->remote.memory, visits->state, false);
    struct lp_tables tables = lp_tables_open(layout, &peek->remote.memory, heap->address);
    if (!tables.modules.at) return;
    visits->is_named = lp_skynet_service(&tables, news.name, sizeof news.name);
    if (visits->has_libraries && !visits->is_named) return;
    visits->has_libraries = true;
    news.naming = visits->is_named ? LP_BY_HOST : LP_BY_NOTHING;
    void *copy = memcpy(lp_alloc(sizeof news), &news, sizeof news);
    lp_track_push(track, LP_QUEUE_OBSERVED,
                  (struct lp_item){peek->intake->now, (uintptr_t)copy, .kind = LP_ITEM_VM});
}

/* The only state of a process is measured whenever it is sampled. */
static void visit(struct lp_peek *peek, struct lp_track *track, struct lp_watched_heap *heap) {
    struct lp_heap_visits *visits = &heap->visits;
    bool is_early = visits->count < EARLY_VISITS;
    visits->next = peek->intake->now + (INTERVAL << visits->count);
    visits->count += is_early;
    lp_remote_look(&peek->remote, track->tid, NULL);
    if (is_early && !visits->is_named) look_for_name(peek, track, heap);
    if (visits->has_libraries && (track->image->heaps.count > 1 || (visits->is_found && is_early)))
        lp_heap_look(peek, track, heap);
}

static bool is_due(const struct lp_peek *peek, const struct lp_process_image *image,
                   const struct lp_watched_heap *heap) {
    return heap->visits.next <= peek->intake->now && !heap->visits.is_closing &&
           !heap->visits.is_closed && image->runtimes[heap->runtime].layout.family;
}

/* Goes on where the last round stopped, so that each state gets its turn. */
static void visit_image(struct lp_peek *peek, struct lp_track *track, bool only_new,
                        uint64_t deadline) {
    struct lp_process_image *image = track->image;
    for (size_t left = image->heaps.count, at = image->last_visited; left--;) {
        at = at + 1 < image->heaps.count ? at + 1 : 0;
        struct lp_watched_heap *heap = &image->heaps.items[at];
        if (!is_due(peek, image, heap) || (only_new && heap->visits.count)) continue;
        if (lp_monotonic() > deadline) return;
        visit(peek, track, heap);
        if (!only_new) image->last_visited = at;
    }
}

static void visit_all(struct lp_peek *peek, bool only_new) {
    uint64_t began = lp_monotonic(), round = 2 * peek->intake->now + only_new;
    LP_EACH (each, peek->intake->tracks) {
        struct lp_track *track = *each;
        struct lp_process_image *image = track->image;
        if (!image || track->gone_at || track->retired || !track->may_read ||
            image->refuses_reading || image->visit_round == round)
            continue;
        image->visit_round = round;
        visit_image(peek, track, only_new, began + (only_new ? LP_TICK : LP_TICK / 8));
    }
}

/* A state may close before long, so new ones go first, and may take more of the time. */
uint64_t lp_visit_vms(struct lp_peek *peek) {
    visit_all(peek, true);
    visit_all(peek, false);
    return peek->intake->now + INTERVAL;
}
