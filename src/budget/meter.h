/* meter.h: measures, in one replay, all that a budget can limit. */
#ifndef LP_BUDGET_METER_H
#define LP_BUDGET_METER_H

#include "src/budget/budget.h"
#include "src/report/report.h"

struct lp_meter {
    struct lp_observer observer;
    struct lp_report report; /* its stalls are those beyond the limit */
    struct lp_stalls lesser_stalls;
    struct lp_findings lesser;
    LP_ARRAY(struct lp_usage_total) costs; /* by body, name and stack */
    struct lp_map cost_index;
    struct lp_map collected; /* the stacks at which a suspended coroutine was */
    uint64_t unsampled_ns;
};

/* What one entry's coroutines or functions took, each cost counted once. */
struct lp_measurement {
    bool has_match;
    bool is_sampled;                  /* its CPU time is not exact */
    bool has_idled;                   /* some of its blocked time is an event loop's own wait */
    const struct lp_handler *slowest; /* its task with the highest 99th percentile, or NULL */
    double amounts[LP_QUANTITIES];
    struct lp_allocated allocated;
    uint32_t heaviest[LP_QUANTITIES]; /* the stack with most of each; may be 0 */
};

/* Ready for lp_replay into `report.model`, and lp_report_conclude. It must not move afterwards.
 * Which stalls are found depends on the threshold, so the limit, unless it is 0, gets a search of
 * its own. */
void lp_meter_init(struct lp_meter *meter, struct lp_analysis_options options, uint64_t max_stall);

struct lp_measurement lp_meter_read(struct lp_meter *meter, const struct lp_entry *entry);

/* A task's own function, or for a name that the program gave, the body of its coroutines. */
uint32_t lp_meter_unnamed(const struct lp_meter *meter, uint32_t task);

/* The longest of these findings; NULL if there is none. With `only_blocked`, hogs are left out. */
const struct lp_finding *lp_longest_stall(const struct lp_findings *findings, bool only_blocked);

/* False for an unconfirmed leak at a place where Lua has been seen to collect such coroutines. */
bool lp_meter_counts_leak(const struct lp_meter *meter, const struct lp_finding *finding);

/* Whether the CPU time at a stack may be another line's. */
bool lp_meter_is_estimate(const struct lp_meter *meter, uint32_t stack);

/* Whether samples tell where the CPU time went. */
bool lp_meter_has_samples(const struct lp_meter *meter);

/* Why a figure about memory may be too low, as a sentence. NULL if it is sound, or another's. */
const char *lp_meter_memory_doubt(const struct lp_meter *meter, enum lp_quantity quantity);

void lp_meter_free(struct lp_meter *meter);

#endif
