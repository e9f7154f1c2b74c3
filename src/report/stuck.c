#include "src/report/stuck.h"

#define LEAST_WAKES 10
#define LEAST_AGE 25 /* times the threshold of stalls */
#define PERIODS 20   /* times its mean time between wakes */
#define PATIENCE 2   /* times the longest wait that did end */

static bool is_overdue(const struct lp_waiter *waiter, uint64_t longest_here, uint64_t threshold) {
    uint64_t age = waiter->until - LP_MIN(waiter->since, waiter->until);
    return waiter->wakes >= LEAST_WAKES && age / LEAST_AGE >= threshold &&
           age / PERIODS >= (waiter->since - waiter->born) / waiter->wakes &&
           age / PATIENCE >= LP_MAX(waiter->longest_ns, longest_here);
}

/* A place at which it never had to wait was passed if it comes before one that it has left. */
static bool is_in_its_work(struct lp_yields *yields, const struct lp_waiter *waiter) {
    if (lp_yield_place(yields, waiter->place)->takes_lock) return true;
    if (waiter->place == waiter->idle) return false;
    unsigned relation = lp_yields_relate(yields, waiter->place, waiter->idle);
    unsigned idle = lp_yields_relate(yields, waiter->idle, waiter->place);
    return !(relation & LP_IS_IDLER) && (idle & LP_SAYS_IDLE) &&
           (waiter->was_woken_here || (relation & LP_IS_EARLIER));
}

void lp_stuck_judge(struct lp_findings *stuck, struct lp_yields *yields,
                    const struct lp_waiter *waiter, uint64_t threshold) {
    uint64_t age = waiter->end - waiter->since;
    if (!is_overdue(waiter, lp_yield_place(yields, waiter->place)->longest_ns, threshold) ||
        lp_yield_place(yields, waiter->place)->is_sleep || !is_in_its_work(yields, waiter))
        return;
    lp_findings_add(
        stuck, (struct lp_finding){LP_FOUND_STUCK,
                                   waiter->stack,
                                   {1, age, age},
                                   waiter->stack,
                                   waiter->since,
                                   waiter->end,
                                   .is_ongoing = true,
                                   .woken = waiter->wakes,
                                   .usual_ns = (waiter->since - waiter->born) / waiter->wakes});
}

static bool is_leak(const struct lp_findings *findings, uint32_t stack) {
    LP_EACH (finding, findings->list)
        if (finding->kind == LP_FOUND_LEAK && finding->stack == stack) return true;
    return false;
}

void lp_stuck_report(const struct lp_findings *stuck, struct lp_findings *findings) {
    LP_EACH (finding, stuck->list)
        if (!is_leak(findings, finding->stack)) lp_findings_add(findings, lp_finding_copy(finding));
}
