#include "cli/collect/dozing.h"

#include "cli/collect/shared/stream.h"

/* A program that works for a hundredth of its time is mostly seen at it within this long. */
#define ALERT_FOR (500 * LP_MS)
#define SETTLING (3 * LP_NAP) /* for a new wait to be named; one that stirs sooner is at work */
#define LONGEST_DOZE (50 * LP_MS)
#define LONGEST_POLLING_DOZE (LP_LAG / 3)

/* A thread cannot run without a record of perf events, or else seldom without one of its own. */
static bool has_stirred(const struct lp_dozing *dozing, const struct lp_intake *intake,
                        const struct lp_perf *perf) {
    if (perf && lp_perf_has_news(perf)) return true;
    if (dozing->polls)
        LP_EACH (track, intake->tracks)
            if (lp_stream_has_news(*track)) return true;
    return false;
}

bool lp_dozes_on(struct lp_dozing *dozing, struct lp_intake *intake, const struct lp_perf *perf,
                 uint64_t now) {
    if (has_stirred(dozing, intake, perf)) {
        /* One short run may show in two ticks. */
        if (now < dozing->stirred_at + 2 * LP_TICK) return false;
        if (now < dozing->stirred_at + SETTLING) dozing->awake_at = now;
        dozing->stirred_at = now;
    }
    if (now >= dozing->next_tick || now < dozing->stirred_at + SETTLING) return false;
    intake->glanced_at = now;
    return true;
}

static bool is_at_work(const struct lp_track *track) {
    return !track->retired && track->cpu != LP_CPU_ASLEEP && !track->call.seen_stamp;
}

bool lp_may_doze(struct lp_dozing *dozing, const struct lp_intake *intake) {
    dozing->next_tick = 0;
    dozing->polls = false;
    LP_EACH (track, intake->tracks) {
        if (is_at_work(*track)) {
            dozing->awake_at = intake->now;
            return false;
        }
        dozing->polls |= (*track)->source != LP_FROM_PERF;
    }
    if (intake->now < dozing->awake_at + ALERT_FOR) return false;
    dozing->next_tick = intake->now + (dozing->polls ? LONGEST_POLLING_DOZE : LONGEST_DOZE);
    return true;
}
