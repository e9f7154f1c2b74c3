#include "cli/attach/unload.h"

#include <unistd.h>

#include "cli/attach/borrow.h"
#include "cli/attach/obstacles.h"
#include "cli/attach/safety.h"
#include "cli/process/procfs.h"
#include "src/wire/attach.h"
#include "src/wire/stamp.h"

#define MOST_STOPS 200
#define PAUSE_US 500
#define LONGEST_LOAD LP_SECOND
#define PATIENCE                                                                                   \
    (20 * LP_MS) /* for a thread that costs nothing to stop, before one that costs little */

struct unloading {
    struct lp_objects *objects;
    int memory;
    struct lp_control control;
    struct lp_map refused; /* threads that sleep where they cannot be borrowed */
    unsigned stops;
    bool is_over;
};

static bool has_library(struct unloading *work) {
    struct lp_control *control = &work->control;
    return pread(work->memory, control, sizeof *control, (off_t)work->objects->control) ==
               sizeof *control &&
           control->version == LP_WIRE_VERSION;
}

static bool call_release(struct unloading *work, struct lp_tracee *thread) {
    struct lp_borrowed borrowed;
    lp_borrow(&borrowed, thread, work->objects);
    lp_borrowed_call(&borrowed, (uint64_t)work->control.release, 0, 0, 0);
    lp_borrowed_return(&borrowed);
    return !borrowed.may_succeed_later;
}

/* The thread may have gone to sleep since it was chosen, so its cost is looked up again. */
static void try_thread(struct unloading *work, pid_t pid, pid_t tid, enum lp_stop_cost most) {
    struct lp_halt halt;
    lp_halt_begin(&halt, pid, work->objects->spare_code, work->control.filters, LP_COSTS_DATA);
    struct lp_tracee *thread = lp_halt_cost(pid, tid) <= most ? lp_halt_thread(&halt, tid) : NULL;
    if (!has_library(work)) /* it may have called exec */
        work->is_over = true;
    else if (thread &&
             (thread->stop == LP_STOP_GROUP || lp_halt_filters(pid, tid) > work->control.filters))
        lp_map_put(&work->refused, (uint64_t)tid, 1);
    else if (thread && lp_is_safe_point(work->objects, thread))
        work->is_over = call_release(work, thread);
    else if (thread && thread->position.syscall >= 0)
        lp_map_put(&work->refused, (uint64_t)tid, 1);
    work->is_over |= halt.refusal || ++work->stops == MOST_STOPS;
    lp_halt_release(&halt);
}

/* The main thread is last, as at an attach. Returns whether any was stopped. */
static bool try_each_thread(struct unloading *work, pid_t pid, enum lp_stop_cost most) {
    pid_t *tids = lp_list_threads(pid);
    size_t count = 0;
    unsigned stops = work->stops;
    while (tids[count]) count++;
    while (count-- && !work->is_over)
        if (!lp_map_get(&work->refused, (uint64_t)tids[count]) &&
            lp_halt_cost(pid, tids[count]) <= most)
            try_thread(work, pid, tids[count], most);
    free(tids);
    return work->stops != stops;
}

/* NULL if the library cannot be called. It waits for a loader that is at work. */
static struct lp_objects *callable_objects(pid_t pid) {
    for (uint64_t deadline = lp_monotonic() + LONGEST_LOAD;; usleep(PAUSE_US)) {
        struct lp_objects *objects = lp_objects_read(pid);
        if (!objects) return NULL;
        struct lp_obstacle obstacle = lp_obstacle_to_loading(pid, objects, true);
        if (!obstacle.why) return objects;
        lp_objects_free(objects);
        if (!obstacle.may_pass || lp_monotonic() >= deadline) return NULL;
        lp_halt_release_stragglers();
    }
}

void lp_unload(pid_t pid, int memory) {
    struct unloading work = {callable_objects(pid), memory};
    work.is_over = !work.objects || !has_library(&work);
    uint64_t deadline = lp_monotonic() + PATIENCE;
    while (!work.is_over) {
        if (!try_each_thread(&work, pid, LP_COSTS_NOTHING) && lp_monotonic() >= deadline &&
            !try_each_thread(&work, pid, LP_COSTS_LITTLE))
            break;
        if (!work.is_over) usleep(PAUSE_US);
        lp_halt_release_stragglers();
    }
    lp_map_free(&work.refused);
    lp_objects_free(work.objects);
}
