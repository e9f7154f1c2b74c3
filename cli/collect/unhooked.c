#include "cli/collect/unhooked.h"

#include <limits.h>

#include "cli/collect/join.h"
#include "cli/collect/parts.h"
#include "cli/process/procfs.h"
#include "cli/process/program.h"
#include "src/wire/stamp.h"

#define INTERVAL (10 * LP_MS)
#define MOST_LOOKS 16      /* each comes after twice as long as the one before */
#define CHILD_LOOKS_FROM 4 /* by then a child without the library has been warned of */

static bool has_unhooked_runtime(const struct lp_process_image *image) {
    for (size_t i = 0; i < LP_MAX_RUNTIMES; i++)
        if (image->runtimes[i].layout.family && !image->runtimes[i].is_hooked) return true;
    return false;
}

static bool has_lua_without_library(struct lp_collector *collector, pid_t pid) {
    char path[PATH_MAX];
    if (!lp_read_link(path, sizeof path, "/proc/%d/exe", pid)) return false;
    char *obstacle = lp_program_obstacle(path);
    bool has_lua = obstacle && lp_contents_of(&collector->unreached.files, path).has_lua;
    free(obstacle);
    return has_lua;
}

/* Returns whether the process has a state by now. */
static bool look_at(struct lp_collector *collector, struct lp_track *track) {
    struct lp_inspection inspection;
    struct lp_arrival arrival = {track->pid, .inspection = &inspection};
    bool has_state = lp_inspection_open(&inspection, track->pid) == 0 && inspection.mains.count;
    arrival.since = lp_monotonic();
    if (has_state && track->image) {
        lp_arrival_record(&collector->shared, track->image, &arrival, collector->intake.now);
    } else if (has_state) {
        lp_unreached_judge(&collector->unreached, track, collector->intake.now, false);
        lp_collector_join(collector, &arrival);
    }
    lp_inspection_free(&inspection);
    return has_state;
}

static void consider(struct lp_collector *collector, struct lp_track *track) {
    if (track->pid != track->tid || track->retired || track->gone_at ||
        (track->image &&
         (track->image->is_outside || !track->may_read || !has_unhooked_runtime(track->image))))
        return;
    uint64_t since = track->image ? track->entered : track->unreached.since;
    uint64_t key = lp_mix(lp_mix(since, 0), (uint64_t)track->pid);
    uint32_t looks = lp_map_get(&collector->unhooked.looks, key);
    if (!looks && !track->image && track->pid != collector->intake.root) looks = CHILD_LOOKS_FROM;
    if (looks >= MOST_LOOKS || collector->intake.now < since + (INTERVAL << looks)) return;
    while (looks < MOST_LOOKS && collector->intake.now >= since + (INTERVAL << looks)) looks++;
    bool is_settled = (track->image || has_lua_without_library(collector, track->pid)) &&
                      look_at(collector, track);
    lp_map_put(&collector->unhooked.looks, key, is_settled ? MOST_LOOKS : looks);
}

/* A look may add tracks. */
void lp_unhooked_look(struct lp_collector *collector) {
    const struct lp_intake *intake = &collector->intake;
    if (!intake->root || !collector->sampler.rate || intake->now < collector->unhooked.next_round)
        return;
    collector->unhooked.next_round = intake->now + INTERVAL;
    for (size_t i = 0; i < intake->tracks.count; i++) consider(collector, intake->tracks.items[i]);
}
