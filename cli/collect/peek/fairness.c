#include "cli/collect/peek/fairness.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/wire/stamp.h"

#define CALM_AFTER (50 * LP_MS)   /* without a wait for a CPU, a thread is taken to have one */
#define SWITCH_TIME (2 * LP_US)   /* that the launcher waits even if it goes first */
#define WAKE_TIME (100 * LP_US)   /* that its timer may be late */
#define UNSEEN_TIME (100 * LP_US) /* of a round, that neither of the two is charged for */

static bool was_delayed(struct lp_own_delays *own, uint64_t now) {
    char text[96] = "", *at = text;
    if (own->asked_at == now) return own->was_delayed;
    if (!own->asked_at) own->fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    (void)!pread(own->fd, text, sizeof text - 1, 0);
    (void)strtoull(at, &at, 10);
    uint64_t total = strtoull(at, NULL, 10);
    *own = (struct lp_own_delays){own->fd, now, total, total > own->total_ns + SWITCH_TIME};
    return own->was_delayed;
}

/* The kernel counts a slice when a thread comes on a CPU, and a switch when it leaves. */
static bool is_preempted(const struct lp_reading *reading) {
    return !reading->asleep && reading->slices <= reading->sleeps + reading->preemptions;
}

/* The CPU time of a thread is up to date only while it is off its CPU. */
static bool has_run_until_now(const struct lp_reading *before, const struct lp_reading *reading) {
    return is_preempted(before) &&
           reading->cpu_ns + UNSEEN_TIME > before->cpu_ns + (reading->time - before->time);
}

static bool is_fair_by_polling(struct lp_own_delays *own, struct lp_track *track, uint64_t due,
                               uint64_t now) {
    struct lp_fairness_watch *watch = &track->fairness;
    struct lp_reading before = watch->last, reading = {0};
    if (!lp_track_read_schedstat(track, &reading)) return true;
    if (reading.delay_ns != before.delay_ns) watch->contended_until = now + CALM_AFTER;
    if (now >= watch->contended_until) return true;
    if (is_preempted(&before) && reading.slices == before.slices)
        reading = before; /* it has not run since */
    else if (!lp_track_read_switches(track, &reading))
        return true;
    /* The kernel does not count every wait for a CPU, and the clock does not show a brief one. */
    bool is_late = was_delayed(own, now) || now > due + WAKE_TIME;
    /* A clock that stands still while the launcher runs, as the thread would on a shared CPU. */
    reading.time = lp_monotonic() - lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    watch->last = reading;
    if (!is_preempted(&reading)) return true;
    return !is_late && (reading.sleeps != before.sleeps || has_run_until_now(&before, &reading));
}

/* Perf events tell when the thread lost its CPU. */
bool lp_reading_is_fair(struct lp_own_delays *own, struct lp_track *track, uint64_t due,
                        uint64_t now) {
    if (track->source == LP_FROM_PROC) return is_fair_by_polling(own, track, due, now);
    return track->cpu != LP_CPU_PREEMPTED || (track->cpu_since >= due && now <= due + WAKE_TIME);
}

void lp_own_delays_free(struct lp_own_delays *own) {
    if (own->asked_at && own->fd >= 0) close(own->fd);
}
