/* zones.h: adds up the program's zones, by their paths. */
#ifndef LP_REPORT_ZONES_H
#define LP_REPORT_ZONES_H

#include "src/report/latency.h"
#include "src/report/totals.h"

struct lp_zone_total {
    uint32_t path;
    struct lp_tally wall;
    struct lp_latency latency; /* of those that ended by themselves */
    uint64_t cpu_ns;
    uint64_t endings[LP_ZONE_ENDINGS];
    bool on_gpu;
};

/* At the finish each zone is followed by those within it, the longest in all first. */
struct lp_zones {
    struct lp_observer observer;
    LP_ARRAY(struct lp_zone_total) list;
    LP_ARRAY(uint32_t) numbers; /* by path: its place in `list` plus 1, until the finish */
};

void lp_zones_init(struct lp_zones *zones, struct lp_model *model);

/* Warns of zones that were not closed by their own end. */
void lp_zones_warn(const struct lp_zones *zones, struct lp_model *model);

void lp_zones_free(struct lp_zones *zones);

/* The innermost name of a path. */
const char *lp_zone_name(const struct lp_names *names, uint32_t path);

#endif
