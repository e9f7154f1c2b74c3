/* fairness.h: whether the place where a thread stands is a fair sample of where it runs.
 *
 * A thread that has been preempted stands where it lost its CPU. That is most often a system call,
 * such as the one of `os.clock`, since the kernel then notices that its turn is over. So a reading
 * is fair only if the thread is on a CPU, or if the launcher has just taken that CPU from it, at a
 * moment of the launcher's own choice.
 */
#ifndef LP_COLLECT_PEEK_FAIRNESS_H
#define LP_COLLECT_PEEK_FAIRNESS_H

#include "cli/collect/tracks/track.h"

/* The launcher's own waits for a CPU. Start it zeroed. */
struct lp_own_delays {
    int fd;
    uint64_t asked_at; /* the round in which the next two were read */
    uint64_t total_ns;
    bool was_delayed; /* since the round before */
};

/* Once for each reading that is due. `due` is when its round should have begun, and `now` when it
 * did. */
bool lp_reading_is_fair(struct lp_own_delays *own, struct lp_track *track, uint64_t due,
                        uint64_t now);

void lp_own_delays_free(struct lp_own_delays *own);

#endif
