#include "cli/collect/parts.h"

#include <sys/utsname.h>

#include "cli/collect/shared/stream.h"

static void on_leaving_slot(struct lp_track_watcher *watcher, struct lp_track *track) {
    (void)watcher;
    lp_stream_close(track);
}

static void on_end(struct lp_track_watcher *watcher, struct lp_track *track, uint64_t time) {
    lp_unreached_judge(&((struct lp_collector *)watcher)->unreached, track, time, false);
}

struct lp_collector *lp_collector_alloc(void) {
    struct lp_collector *collector = lp_alloc(sizeof *collector);
    collector->watcher = (struct lp_track_watcher){on_leaving_slot, on_end};
    collector->intake.watcher = &collector->watcher;
    collector->intake.usual_source = LP_FROM_PROC;
    collector->unreached.intake = collector->shared.intake = collector->peek.intake =
        &collector->intake;
    collector->shared.unreached = &collector->unreached;
    collector->sampler.peek = &collector->peek;
    return collector;
}

void lp_collector_use_perf(struct lp_collector *collector, struct lp_perf *perf) {
    collector->perf = perf;
    collector->intake.usual_source = perf ? LP_FROM_PERF : LP_FROM_PROC;
}

void lp_collector_set_origin(struct lp_collector *collector, uint64_t monotonic) {
    struct utsname system = {.nodename = ""};
    uname(&system);
    collector->intake.timebase.origin = monotonic;
    lp_tell_fact(&collector->intake.lanes, (struct lp_event){.kind = LP_EVENT_BEGIN,
                                                             .value = lp_clock_ns(CLOCK_REALTIME) -
                                                                      (lp_monotonic() - monotonic),
                                                             .text = system.nodename});
}

void lp_collector_free(struct lp_collector *collector) {
    LP_EACH (pool, collector->shared.pools) lp_pool_destroy(*pool);
    free(collector->shared.pools.items);
    if (collector->perf) lp_perf_close(collector->perf);
    lp_sampler_free(&collector->sampler);
    lp_unreached_free(&collector->unreached);
    lp_map_free(&collector->unhooked.looks);
    lp_intake_free(&collector->intake);
    free(collector);
}
