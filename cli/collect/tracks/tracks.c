/* tracks.c: the lives of threads, whichever source tells of them. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "cli/process/procfs.h"

struct lp_track *lp_track_find(const struct lp_collector *collector, pid_t tid) {
    uint32_t number = lp_map_get(&collector->track_of_tid, (uint64_t)tid);
    return number ? collector->tracks.items[number - 1] : NULL;
}

enum lp_source_of_cpu lp_source_for(const struct lp_collector *collector, pid_t pid) {
    uint32_t attached = lp_map_get(&collector->roots, (uint64_t)pid);
    if (attached) return attached - 1;
    return collector->perf ? LP_FROM_PERF : LP_FROM_PROC;
}

void lp_track_set_cpu(struct lp_track *track, uint64_t time, enum lp_cpu cpu) {
    struct lp_queue *queue = &track->queues[LP_QUEUE_KERNEL];
    lp_queue_push(queue, (struct lp_item){time, .kind = LP_ITEM_CPU, .small = cpu});
    if (track->in_unwrapped_call)
        lp_queue_push(queue, (struct lp_item){time, .kind = LP_ITEM_WAIT_END});
    track->in_unwrapped_call = track->sleep_examined = false;
    track->cpu = cpu;
    track->cpu_since = queue->latest;
}

static void on_ledger_change(struct lp_ledger *ledger, uint64_t time, enum lp_cpu cpu) {
    lp_track_set_cpu((struct lp_track *)ledger, time, cpu);
}

struct lp_track *lp_track_new(struct lp_collector *collector, pid_t pid, pid_t tid, uint64_t born,
                              enum lp_source_of_cpu source) {
    struct lp_track *track = lp_alloc(sizeof *track);
    born = LP_MAX(born, collector->merged);
    track->pid = pid;
    track->tid = tid;
    track->source = source;
    track->may_read = source != LP_FROM_ITSELF;
    track->born = track->unreached.since = born;
    track->schedstat_fd = track->stat_fd = track->status_fd = -1;
    track->ledger.change = on_ledger_change;
    track->ledger.staleness = collector->kernel_tick;
    lp_ledger_start(&track->ledger, born, 0);
    lp_queue_push(&track->queues[LP_QUEUE_OBSERVED],
                  (struct lp_item){born, .kind = LP_ITEM_NOTHING});
    *LP_APPEND(collector->tracks) = track;
    if (source != LP_FROM_ITSELF)
        lp_map_put(&collector->track_of_tid, (uint64_t)tid, (uint32_t)collector->tracks.count);
    return track;
}

void lp_track_set_name(struct lp_track *track, uint64_t time, const char *name) {
    if (!name[0] || strncmp(track->name, name, sizeof track->name - 1) == 0) return;
    snprintf(track->name, sizeof track->name, "%s", name);
    lp_unreached_look(track);
    if (track->image && track->pid == track->tid)
        memcpy(track->image->name, track->name, sizeof track->name);
    lp_queue_push(&track->queues[LP_QUEUE_OBSERVED],
                  (struct lp_item){time, (uintptr_t)lp_copy(track->name), .kind = LP_ITEM_NAME});
}

void lp_track_enter_image(struct lp_track *track, struct lp_process_image *image, uint64_t time) {
    image->references++;
    track->image = image;
    track->entered = time;
    lp_unreached_restart(track, time);
    lp_queue_push(&track->queues[LP_QUEUE_THREAD],
                  (struct lp_item){time, (uintptr_t)image, .kind = LP_ITEM_IMAGE});
}

/* The thread will write no more to its slot. */
static void release_slot(struct lp_collector *collector, struct lp_track *track, uint64_t time) {
    if (!track->image) return;
    if (track->stream.slot) lp_counts_read(collector, track);
    lp_track_shun_damage(collector, track);
    if (track->stream.slot) lp_stream_close(collector, &track->stream);
    track->image = NULL;
    track->call_stamp = 0;
    track->found.count = 0;
    lp_unreached_restart(track, time);
}

void lp_track_leave_image(struct lp_collector *collector, struct lp_track *track, uint64_t time) {
    if (!track->image) return;
    release_slot(collector, track, time);
    lp_queue_push(&track->queues[LP_QUEUE_THREAD], (struct lp_item){time, .kind = LP_ITEM_IMAGE});
}

/* An exec ends the other threads. One that still runs is the new program's, whose libraries may
 * start threads before ours has claimed a slot. */
void lp_track_end_siblings(struct lp_collector *collector, const struct lp_track *track,
                           uint64_t time) {
    LP_EACH (other, collector->tracks)
        if ((*other)->pid == track->pid && *other != track && (*other)->born < time &&
            (*other)->source != LP_FROM_ITSELF && !(*other)->retired &&
            lp_task_is_gone(track->pid, (*other)->tid))
            lp_track_retire(collector, *other, time);
}

void lp_track_exec(struct lp_collector *collector, struct lp_track *track, uint64_t time) {
    lp_track_end_siblings(collector, track, time);
    lp_track_leave_image(collector, track, time);
    lp_unreached_restart(track, time);
    lp_unreached_look(track);
}

void lp_track_retire(struct lp_collector *collector, struct lp_track *track, uint64_t time) {
    if (track->retired) return;
    lp_unreached_judge(collector, track, time, false);
    lp_unreached_restart(track, time);
    release_slot(collector, track, time);
    lp_ledger_guess(&track->ledger);
    for (int i = 0; i < LP_QUEUES; i++) time = LP_MAX(time, track->queues[i].latest + 1);
    lp_queue_push(&track->queues[LP_QUEUE_THREAD], (struct lp_item){time, .kind = LP_ITEM_END});
    if (lp_track_find(collector, track->tid) == track)
        lp_map_remove(&collector->track_of_tid, (uint64_t)track->tid);
    if (track->schedstat_fd >= 0) close(track->schedstat_fd);
    if (track->stat_fd >= 0) close(track->stat_fd);
    if (track->status_fd >= 0) close(track->status_fd);
    track->retired = true;
}

/* Frees the tracks whose end has been recorded. */
void lp_tracks_sweep(struct lp_collector *collector) {
    for (size_t i = collector->tracks.count; i--;) {
        struct lp_track *track = collector->tracks.items[i];
        if (!track->ended) continue;
        struct lp_track *last = collector->tracks.items[collector->tracks.count - 1];
        if (lp_track_find(collector, last->tid) == last)
            lp_map_put(&collector->track_of_tid, (uint64_t)last->tid, (uint32_t)i + 1);
        collector->tracks.items[i] = last;
        collector->tracks.count--;
        for (int queue = 0; queue < LP_QUEUES; queue++) free(track->queues[queue].items);
        free(track->found.items);
        free(track->ledger.calls.items);
        free(track);
    }
}
