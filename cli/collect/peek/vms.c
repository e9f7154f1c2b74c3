#include "cli/collect/peek/vms.h"

#include "cli/collect/peek/heaps.h"
#include "cli/collect/peek/skynet.h"
#include "cli/collect/queue/news.h"
#include "src/lua/fit.h"

#define INTERVAL (5 * LP_MS)
#define BUDGET 40      /* visits take one part in this many of the time */
#define EARLY_VISITS 8 /* each waits twice as long as the one before; only these look for a name */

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
    news.naming = visits->is_named ? LP_BY_HOST : LP_UNNAMED;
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
    return heap->visits.next <= peek->intake->now && !heap->visits.is_closed &&
           image->runtimes[heap->runtime].layout.family;
}

/* New states come last and go first, so that the old ones cannot use up the time. */
uint64_t lp_visit_vms(struct lp_peek *peek) {
    uint64_t now = peek->intake->now, began = lp_monotonic(), spent = 0;
    LP_EACH (each, peek->intake->tracks) {
        struct lp_track *track = *each;
        struct lp_process_image *image = track->image;
        if (!image || track->gone_at || track->retired || !track->may_read ||
            image->refuses_reading || image->visited_at == now)
            continue;
        image->visited_at = now;
        for (size_t i = image->heaps.count; i-- && spent < LP_TICK;) {
            if (!is_due(peek, image, &image->heaps.items[i])) continue;
            visit(peek, track, &image->heaps.items[i]);
            spent = lp_monotonic() - began;
        }
    }
    return now + LP_MAX(INTERVAL, BUDGET * LP_MIN(spent, LP_TICK));
}
