#include "cli/collect/tracks/track.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/process/procfs.h"

#define MOST_FILES 1024 /* of one program */

void lp_track_set_cpu(struct lp_track *track, uint64_t time, enum lp_cpu cpu) {
    struct lp_queue *queue = &track->lane.queues[LP_QUEUE_KERNEL];
    lp_queue_push(queue, (struct lp_item){time, .kind = LP_ITEM_CPU, .small = cpu});
    if (track->call.is_unwrapped)
        lp_queue_push(queue, lp_brief_event(time, LP_EVENT_WAIT_END, 0, 0));
    track->call.is_unwrapped = track->call.is_examined = false;
    track->cpu = cpu;
    track->cpu_since = queue->latest;
}

void lp_track_set_name(struct lp_track *track, uint64_t time, const char *name) {
    if (!name[0] || strncmp(track->name, name, sizeof track->name - 1) == 0) return;
    snprintf(track->name, sizeof track->name, "%s", name);
    lp_track_look_at_program(track);
    if (track->image && track->pid == track->tid)
        memcpy(track->image->name, track->name, sizeof track->name);
    lp_track_push(track, LP_QUEUE_OBSERVED,
                  (struct lp_item){time, (uintptr_t)lp_copy(track->name), .kind = LP_ITEM_NAME});
}

void lp_track_enter_image(struct lp_track *track, struct lp_process_image *image, uint64_t time) {
    image->shared.references++;
    track->image = image;
    track->entered = time;
    track->hooks_switches = track->hides_switches = false;
    track->captures.captured_at = track->captures.jit_global = track->captures.jit_state = 0;
    lp_track_forget_program(track, time);
    lp_track_push(track, LP_QUEUE_THREAD,
                  (struct lp_item){time, (uintptr_t)&image->shared, .kind = LP_ITEM_IMAGE});
}

void lp_track_see_file(struct lp_track *track, const char *path) {
    struct lp_unreached_program *program = &track->unreached;
    bool is_file = path[0] == '/' && path[1] != '/'; /* and not "[vdso]" or "//anon" */
    if (track->image || !is_file || program->files.count == MOST_FILES) return;
    if (strstr(basename(path), "libluaprof-preload"))
        program->has_library = true;
    else
        *LP_APPEND(program->files) = lp_copy(path);
}

void lp_track_look_at_program(struct lp_track *track) {
    char path[PATH_MAX];
    if (track->image || track->retired || track->pid != track->tid || !track->may_read ||
        track->source == LP_FROM_PERF)
        return;
    lp_track_forget_program(track, track->unreached.since);
    if (lp_read_link(path, sizeof path, "/proc/%d/exe", track->pid)) lp_track_see_file(track, path);
}

void lp_track_forget_program(struct lp_track *track, uint64_t time) {
    LP_EACH (path, track->unreached.files) free(*path);
    free(track->unreached.files.items);
    track->unreached = (struct lp_unreached_program){.since = time};
}

bool lp_track_read_file(const struct lp_track *track, int *fd, const char *name, char *out,
                        size_t size) {
    if (*fd < 0 && lp_has_proc()) {
        snprintf(out, size, "/proc/%d/task/%d/%s", track->pid, track->tid, name);
        *fd = open(out, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = *fd < 0 ? -1 : pread(*fd, out, size - 1, 0);
    out[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool lp_track_read_schedstat(struct lp_track *track, struct lp_reading *reading) {
    char text[96], *at = text;
    if (!lp_track_read_file(track, &track->task.schedstat_fd, "schedstat", text, sizeof text))
        return false;
    reading->cpu_ns = strtoull(at, &at, 10);
    reading->delay_ns = strtoull(at, &at, 10);
    reading->slices = strtoull(at, &at, 10);
    return true;
}

static uint64_t status_count(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

bool lp_track_read_switches(struct lp_track *track, struct lp_reading *reading) {
    static char text[1 << 14];
    if (!lp_track_read_file(track, &track->task.status_fd, "status", text, sizeof text))
        return false;
    reading->sleeps = status_count(text, "\nvoluntary_ctxt_switches:");
    reading->preemptions = status_count(text, "\nnonvoluntary_ctxt_switches:");
    reading->asleep = !strstr(text, "\nState:\tR");
    return reading->sleeps || reading->preemptions;
}
