/* growth.h: judges whether the memory of a process keeps growing. docs/reference/findings.md gives
 * the rules.
 */
#ifndef LP_REPORT_GROWTH_H
#define LP_REPORT_GROWTH_H

#include "src/report/chronicle.h"

/* The part of a process's life that is judged. */
struct lp_growth_terms {
    const struct lp_chronicle *chronicle;
    size_t first;        /* the moment at which start-up was over */
    uint64_t closing_ns; /* CPU time at the end in which no Lua ran, as when a state is freed */
    uint64_t rate;       /* bytes that a sample stands for */
    bool has_loop;
    bool omits_buffers; /* its Lua leaves the long strings that C builds out of a heap's size */
};

enum lp_growth_verdict {
    LP_NO_GROWTH,
    LP_UNCOLLECTED, /* it rises, but too few collections ran to tell it from garbage */
    LP_UNCONFIRMED, /* it rises with the floors, but too few of those are major */
    LP_CONFIRMED
};

struct lp_growth {
    enum lp_growth_verdict verdict;
    uint64_t bytes, begin, end;
};

struct lp_growth lp_growth_of_line(struct lp_growth_terms terms, const struct lp_live_series *line);

/* For a heap without samples. It is confirmed or none. */
struct lp_growth lp_growth_of_floors(struct lp_growth_terms terms, const struct lp_floors *floors);

/* Whether there were major collections enough to confirm any. */
bool lp_growth_can_be_judged(struct lp_growth_terms terms);

#endif
