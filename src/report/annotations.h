/* annotations.h: adds up what the program said of itself: counters, frames and its log. */
#ifndef LP_REPORT_ANNOTATIONS_H
#define LP_REPORT_ANNOTATIONS_H

#include "src/model/model.h"
#include "src/report/latency.h"

#define LP_LOG_LINES 100000 /* the last so many are kept, within LP_LOG_BYTES */
#define LP_LOG_BYTES (32u << 20)

struct lp_counter_total {
    char *name;
    double last, min, max;
};

struct lp_log_line {
    uint64_t time, coroutine; /* the coroutine's number, or 0 */
    int32_t pid, tid;
    char *text;
};

struct lp_annotations {
    struct lp_observer observer;
    LP_ARRAY(struct lp_counter_total) counters;
    struct lp_map counter_index;
    struct lp_latency frames;
    LP_ARRAY(struct lp_log_line) log;
    size_t log_bytes;
    uint64_t log_dropped; /* earlier lines */
};

void lp_annotations_init(struct lp_annotations *annotations, struct lp_model *model);
void lp_annotations_free(struct lp_annotations *annotations);

/* Whether it is a Lua heap's, in bytes, and not one of the program's own. */
bool lp_counter_is_heap(const char *name);

#endif
