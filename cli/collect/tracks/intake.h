/* intake.h: what all sources go by: the time, the threads and processes, and the way to the merge.
 */
#ifndef LP_COLLECT_TRACKS_INTAKE_H
#define LP_COLLECT_TRACKS_INTAKE_H

#include "cli/collect/queue/clock.h"
#include "cli/collect/tracks/track.h"
#include "cli/process/namer.h"

/* So many items are more than any thread makes within LP_LAG. */
#define LP_BACKLOG (2u << 20)

/* Is told before a track gives up its slot, and before it ends. */
struct lp_track_watcher {
    void (*leaves_slot)(struct lp_track_watcher *watcher, struct lp_track *track);
    void (*ends)(struct lp_track_watcher *watcher, struct lp_track *track, uint64_t time);
};

struct lp_intake {
    struct lp_lanes lanes;
    struct lp_timebase timebase;
    uint64_t now;
    uint64_t glanced_at; /* when a tick was last left out */
    struct lp_gap pause; /* the last long one between two ticks */
    struct {
        uint64_t ns, read_at;
    } awake;
    pid_t root;          /* the command of `run`, or 0 */
    struct lp_map roots; /* the processes attached to, each with its lp_source_of_cpu plus 1 */
    enum lp_source_of_cpu usual_source;
    uint64_t kernel_tick;
    LP_ARRAY(struct lp_track *) tracks; /* in the order of their lanes */
    struct lp_map track_of_tid;         /* to its index in `tracks` plus 1; without those retired */
    LP_ARRAY(struct lp_process_image *) images;
    struct lp_track_watcher *watcher;
    struct lp_namer namer;
    uint32_t memory_rate;
    bool counts;          /* instructions */
    bool is_behind;       /* the merge has more than LP_BACKLOG items to take */
    bool leaves_children; /* only the `roots` are recorded */
    bool has_lua;         /* some runtime has been recorded */
};

static inline bool lp_is_left_out(const struct lp_intake *intake, pid_t pid) {
    return intake->leaves_children && !lp_map_get(&intake->roots, (uint64_t)pid);
}

/* Reads the clock, at the start of a tick. */
void lp_intake_advance(struct lp_intake *intake);

/* Ctrl-Z, or a frozen container, stops the launcher too, which then cannot see the stop. A call
 * that began and ended with the launcher's own pause is taken for that, and not for a wait. */
bool lp_was_frozen(const struct lp_intake *intake, uint64_t begin, uint64_t end);

void lp_tell_runtime(struct lp_intake *intake, pid_t pid, enum lp_route route, const char *version,
                     const char *file);

/* Each text is recorded once. A blind spot is Lua that ran unrecorded, which rules out a gate's
 * verdict. The reason for a miscount is part of a sentence. */
void lp_warn(const struct lp_intake *intake, const char *format, ...) LP_PRINTF(2, 3);
void lp_warn_blind_spot(const struct lp_intake *intake, const char *text);
void lp_warn_miscount(const struct lp_intake *intake, const char *reason);

void lp_intake_free(struct lp_intake *intake);

#endif
