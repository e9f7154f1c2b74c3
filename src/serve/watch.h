/* watch.h: a live model with all that --serve tells of it, in memory that does not grow with time.
 */
#ifndef LP_SERVE_WATCH_H
#define LP_SERVE_WATCH_H

#include "src/report/report.h"
#include "src/serve/metrics.h"
#include "src/serve/profiles.h"

struct lp_watch {
    struct lp_model model; /* for the caller to feed */
    struct lp_lens lens;
    struct lp_metrics metrics;
    struct lp_profiles profiles;
    uint64_t next_tidying;
};

struct lp_watch *lp_watch_new(struct lp_analysis_options options);

/* A few times a second, when the model has had all events before `present`. */
void lp_watch_look(struct lp_watch *watch, uint64_t present);

void lp_watch_free(struct lp_watch *watch);

#endif
