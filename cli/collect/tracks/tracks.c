#include "cli/collect/tracks/tracks.h"

#include <limits.h>
#include <unistd.h>

#include "cli/process/procfs.h"

struct lp_track *lp_track_find(const struct lp_intake *intake, pid_t tid) {
    uint32_t number = lp_map_get(&intake->track_of_tid, (uint64_t)tid);
    return number ? intake->tracks.items[number - 1] : NULL;
}

enum lp_source_of_cpu lp_source_for(const struct lp_intake *intake, pid_t pid) {
    uint32_t attached = lp_map_get(&intake->roots, (uint64_t)pid);
    if (attached) return attached - 1;
    return intake->usual_source;
}

static void on_ledger_change(struct lp_ledger *ledger, uint64_t time, enum lp_cpu cpu) {
    lp_track_set_cpu((struct lp_track *)ledger, time, cpu);
}

struct lp_track *lp_track_new(struct lp_intake *intake, pid_t pid, pid_t tid, uint64_t born,
                              enum lp_source_of_cpu source) {
    struct lp_track *track = lp_alloc(sizeof *track);
    born = LP_MAX(born, intake->lanes.merged);
    track->pid = track->lane.pid = pid;
    track->tid = track->lane.tid = tid;
    track->source = source;
    track->may_read = source != LP_FROM_ITSELF;
    track->born = track->unreached.since = born;
    track->task.schedstat_fd = track->task.stat_fd = track->task.status_fd = -1;
    track->ledger.change = on_ledger_change;
    track->ledger.staleness = intake->kernel_tick;
    lp_ledger_start(&track->ledger, born, 0);
    lp_track_push(track, LP_QUEUE_OBSERVED, (struct lp_item){born, .kind = LP_ITEM_NOTHING});
    *LP_APPEND(intake->tracks) = track;
    *LP_APPEND(intake->lanes.all) = &track->lane;
    if (source != LP_FROM_ITSELF)
        lp_map_put(&intake->track_of_tid, (uint64_t)tid, (uint32_t)intake->tracks.count);
    return track;
}

/* The thread will write no more to its slot. */
static void release_slot(struct lp_intake *intake, struct lp_track *track, uint64_t time) {
    if (!track->image) return;
    intake->watcher->leaves_slot(intake->watcher, track);
    track->image = NULL;
    track->call.stamp = 0;
    track->found.count = 0;
    lp_track_forget_program(track, time);
}

void lp_track_leave_image(struct lp_intake *intake, struct lp_track *track, uint64_t time) {
    if (!track->image) return;
    release_slot(intake, track, time);
    lp_track_push(track, LP_QUEUE_THREAD, (struct lp_item){time, .kind = LP_ITEM_IMAGE});
}

/* An exec ends the other threads. One that still runs is the new program's, whose libraries may
 * start threads before ours has claimed a slot. */
void lp_track_end_siblings(struct lp_intake *intake, const struct lp_track *track, uint64_t time) {
    LP_EACH (other, intake->tracks)
        if ((*other)->pid == track->pid && *other != track && (*other)->born < time &&
            (*other)->source != LP_FROM_ITSELF && !(*other)->retired &&
            lp_task_is_gone(track->pid, (*other)->tid))
            lp_track_retire(intake, *other, time);
}

void lp_track_exec(struct lp_intake *intake, struct lp_track *track, uint64_t time) {
    lp_track_end_siblings(intake, track, time);
    lp_track_leave_image(intake, track, time);
    lp_track_forget_program(track, time);
    lp_track_look_at_program(track);
}

void lp_track_retire(struct lp_intake *intake, struct lp_track *track, uint64_t time) {
    if (track->retired) return;
    intake->watcher->ends(intake->watcher, track, time);
    lp_track_forget_program(track, time);
    release_slot(intake, track, time);
    lp_ledger_guess(&track->ledger);
    for (int i = 0; i < LP_QUEUES; i++) time = LP_MAX(time, track->lane.queues[i].latest + 1);
    lp_track_push(track, LP_QUEUE_THREAD,
                  (struct lp_item){time, .kind = LP_ITEM_END, .small = !track->has_exited});
    if (lp_track_find(intake, track->tid) == track)
        lp_map_remove(&intake->track_of_tid, (uint64_t)track->tid);
    if (track->task.schedstat_fd >= 0) close(track->task.schedstat_fd);
    if (track->task.stat_fd >= 0) close(track->task.stat_fd);
    if (track->task.status_fd >= 0) close(track->task.status_fd);
    track->retired = true;
}

struct lp_process_image *lp_image_find(const struct lp_intake *intake, uint64_t token) {
    for (size_t i = intake->images.count; i--;)
        if (intake->images.items[i]->shared.token == token) return intake->images.items[i];
    return NULL;
}

struct lp_process_image *lp_image_new(struct lp_intake *intake, const struct lp_identity *identity,
                                      const struct lp_track *track) {
    struct lp_process_image *image = lp_alloc(sizeof *image);
    const struct lp_process_image *parent = lp_image_find(intake, identity->parent_image);
    char folder[PATH_MAX] = "";
    image->shared.token = identity->image;
    image->shared.parent_token = identity->parent_image;
    image->shared.pid = track->pid;
    if (track->may_read) lp_read_link(folder, sizeof folder, "/proc/%d/cwd", track->pid);
    image->folder = lp_copy(!folder[0] && parent ? parent->folder : folder);
    *LP_APPEND(intake->images) = image;
    return image;
}

void lp_tracks_sweep(struct lp_intake *intake) {
    for (size_t i = intake->images.count; i--;) {
        if (intake->images.items[i]->shared.references) continue;
        lp_image_free(intake->images.items[i]);
        intake->images.items[i] = intake->images.items[--intake->images.count];
    }
    for (size_t i = intake->tracks.count; i--;) {
        struct lp_track *track = intake->tracks.items[i];
        if (!track->lane.is_over) continue;
        struct lp_track *last = intake->tracks.items[intake->tracks.count - 1];
        if (lp_track_find(intake, last->tid) == last)
            lp_map_put(&intake->track_of_tid, (uint64_t)last->tid, (uint32_t)i + 1);
        intake->tracks.items[i] = last;
        intake->lanes.all.items[i] = &last->lane;
        intake->lanes.all.count = --intake->tracks.count;
        for (int queue = 0; queue < LP_QUEUES; queue++) free(track->lane.queues[queue].items);
        free(track->found.items);
        free(track->captures.timers.items);
        free(track->ledger.calls.items);
        free(track);
    }
}
