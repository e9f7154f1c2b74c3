/* request_sets.h: many requests, in memory that does not grow with their number.
 *
 * Which of them are slow shows only when all are known. So they are counted in bins, by their
 * length and their largest cause, and each bin keeps its worst.
 */
#ifndef LP_REPORT_REQUEST_SETS_H
#define LP_REPORT_REQUEST_SETS_H

#include "src/report/latency.h"
#include "src/report/spending.h"

#define LP_SLOWEST 5
#define LP_MOST_KEPT (LP_SLOWEST + 5) /* with the worst of other causes */

struct lp_request {
    uint64_t ordinal, number; /* of its coroutine */
    int32_t pid;
    uint64_t begin, end;
    uint64_t rank;      /* among all requests, by their ends */
    uint64_t judged_ns; /* its length, less what is excused or in doubt */
    uint64_t spans;
    struct lp_spending spending;
};

/* What may make a request slow. Nothing may if it is incomplete, or part of a generator. */
enum lp_blame {
    LP_BLAME_NOTHING = 0,
    LP_BLAME_RUNNING = 1,
    LP_BLAME_SUSPENSIONS = 2,
    LP_BLAME_REPEATS = 4, /* more waits at one place, for it cannot be several requests in one */
    LP_BLAME_ANYTHING = 7
};

struct lp_request_bin {
    uint64_t cause; /* an lp_cause_key, or 0 if these are not to be called slow */
    bool is_first;  /* they began before their process had finished any such */
    bool may_be_several;
    uint64_t count, judged_ns, length_ns;
    uint64_t cause_ns, cause_count;
    uint64_t episodes; /* those that began after the one before had ended */
    uint64_t last_end, last_rank;
    struct lp_request worst; /* only with a cause */
};

/* Start it zeroed. */
struct lp_request_set {
    struct lp_latency latency;
    struct lp_spending spending; /* of all */
    uint64_t first_rank, last_rank, firsts;
    uint64_t brief, brief_ns; /* those that are too short for a bin */
    LP_ARRAY(struct lp_request_bin) bins;
    struct lp_map bin_index;
    LP_ARRAY(struct lp_request) slowest; /* the longest first */
};

struct lp_request_facts {
    unsigned blame; /* a set of enum lp_blame */
    bool is_first;
    uint64_t least_slow; /* nanoseconds */
};

/* Sets its `judged_ns`, and copies what it keeps. */
void lp_request_set_add(struct lp_request_set *set, struct lp_lens *lens,
                        struct lp_request *request, struct lp_request_facts facts);

void lp_request_set_merge(struct lp_request_set *into, const struct lp_request_set *from);

/* Adds to `slowest` the worst request of each cause that it lacks. Nothing may be added afterwards.
 */
void lp_request_set_close(struct lp_request_set *set);

/* Of a closed set: the judged length that `percent` of them do not pass, roughly. */
uint64_t lp_judged_percentile(const struct lp_request_set *set, unsigned percent);

void lp_request_set_free(struct lp_request_set *set);

#endif
