#include "cli/collect/join.h"

#include <string.h>
#include <unistd.h>

#include "cli/collect/parts.h"
#include "cli/collect/tracks/tracks.h"
#include "cli/process/procfs.h"

struct lp_collector *lp_collector_new_empty(enum lp_scheduler_choice choice) {
    /* Events on ourselves, which are never enabled, hold the rings for all that come later. */
    struct lp_perf *perf = choice == LP_CHOOSE_PROC ? NULL : lp_perf_open(getpid());
    if (!perf && choice == LP_CHOOSE_PERF) return NULL;
    struct lp_collector *collector = lp_collector_alloc();
    lp_timebase_init(&collector->intake.timebase);
    collector->sampler.rate = LP_DEFAULT_RATE;
    lp_collector_use_perf(collector, perf);
    return collector;
}

void lp_collector_leave_children(struct lp_collector *collector) {
    collector->intake.leaves_children = true;
}

struct lp_shared_pool *lp_collector_make_pool(const struct lp_collector *collector, int fd,
                                              uint32_t chunks) {
    struct lp_shared_pool *pool = lp_pool_in_file(fd, chunks, &collector->intake.timebase);
    if (!pool) return NULL;
    pool->map.header->counts = collector->intake.counts;
    pool->map.header->memory_rate = collector->intake.memory_rate;
    pool->map.header->leaves_children = collector->intake.leaves_children;
    return pool;
}

void lp_collector_release_pool(struct lp_shared_pool *pool) {
    pool->is_released = true;
}

bool lp_collector_has_pool(const struct lp_collector *collector, dev_t device, uint64_t inode) {
    LP_EACH (pool, collector->shared.pools)
        if ((*pool)->inode == inode && (*pool)->device == device) return true;
    return false;
}

void lp_collector_expect(struct lp_collector *collector, pid_t pid) {
    if (lp_map_get(&collector->intake.roots, (uint64_t)pid)) return;
    const struct lp_track *known = lp_track_find(&collector->intake, pid);
    enum lp_source_of_cpu source = known ? known->source : LP_FROM_PROC;
    if (collector->perf) lp_perf_capture(collector->perf, collector->sampler.rate);
    if (collector->perf && !known && lp_perf_add_process(collector->perf, pid))
        source = LP_FROM_PERF;
    lp_map_put(&collector->intake.roots, (uint64_t)pid, source + 1);
}

void lp_collector_forget(struct lp_collector *collector, pid_t pid) {
    lp_map_remove(&collector->intake.roots, (uint64_t)pid);
}

static struct lp_track *begin_track(struct lp_collector *collector, pid_t pid, pid_t tid,
                                    uint64_t time) {
    struct lp_task_status status;
    char schedstat[96];
    if (!lp_task_status(pid, tid, &status) || lp_task_is_dead(&status)) return NULL;
    struct lp_track *track =
        lp_track_new(&collector->intake, pid, tid, time, lp_source_for(&collector->intake, pid));
    lp_track_set_name(track, time, status.name);
    lp_track_push(track, LP_QUEUE_OBSERVED, lp_brief_event(time, LP_EVENT_UNDER_WAY, 0, 0));
    track->task.stack_start = status.stack_start;
    lp_read_file(schedstat, sizeof schedstat, "/proc/%d/task/%d/schedstat", pid, tid);
    lp_ledger_start(&track->ledger,
                    track->source == LP_FROM_PERF ? time : lp_time_now(&collector->intake.timebase),
                    strtoull(schedstat, NULL, 10));
    if (status.state != 'R') lp_track_set_cpu(track, time, LP_CPU_ASLEEP);
    track->ledger.asleep = status.state != 'R';
    return track;
}

void lp_collector_join(struct lp_collector *collector, const struct lp_arrival *arrival) {
    if (!collector->intake.now) {
        lp_collector_set_origin(collector, arrival->since);
        collector->scan.scanned_pid = collector->scan.latest_pid = lp_latest_pid();
    }
    uint64_t time = lp_time_of_monotonic(&collector->intake.timebase, arrival->since);
    struct lp_identity identity = {.image = arrival->image ? arrival->image : arrival->since};
    struct lp_process_image *image = NULL;
    pid_t *tids = lp_list_threads(arrival->pid);
    collector->intake.now = lp_timebase_update(&collector->intake.timebase);
    if (arrival->pool) *LP_APPEND(collector->shared.pools) = arrival->pool;
    if (lp_source_for(&collector->intake, arrival->pid) == LP_FROM_PROC && collector->perf)
        lp_warn(&collector->intake,
                "Perf events were refused for process %d, so its threads are followed "
                "through /proc, as with --scheduler proc.",
                arrival->pid);
    for (const pid_t *tid = tids; *tid; tid++) {
        struct lp_track *track = lp_track_find(&collector->intake, *tid);
        if (!track) track = begin_track(collector, arrival->pid, *tid, time);
        if (!track) continue;
        lp_track_leave_image(&collector->intake, track, time);
        if (!image) image = lp_image_new(&collector->intake, &identity, track);
        if (!image->name[0]) memcpy(image->name, track->name, sizeof image->name);
        lp_track_enter_image(track, image, time);
    }
    free(tids);
    if (!image) return;
    image->is_outside = !arrival->image;
    lp_unreached_note_program(&collector->unreached, arrival->pid);
    lp_arrival_record(&collector->shared, image, arrival, time);
}

pid_t lp_collector_next_process(const struct lp_collector *collector, size_t *cursor) {
    while (*cursor < collector->intake.tracks.count) {
        const struct lp_track *track = collector->intake.tracks.items[(*cursor)++];
        if (track->slot && track->may_read) return track->pid;
    }
    return 0;
}
