/* chronicle.h: how the memory of one process changed, in a bounded number of periods.
 *
 * Period i lasts from moment i - 1 to moment i. The last moment is the present, and moves on until
 * its period is long enough. Periods are joined as the process grows old.
 */
#ifndef LP_REPORT_CHRONICLE_H
#define LP_REPORT_CHRONICLE_H

#include <stdbool.h>

#include "src/base/alloc.h"
#include "src/base/map.h"

#define LP_MOMENTS 320
#define LP_NO_READING INT64_MAX

/* A server may sit idle long after its load, so work done is a measure of progress too. Neither
 * time counts the collector's, and the first leaves out time preempted. */
enum lp_progress { LP_IN_TIME, LP_IN_CPU, LP_IN_DISPATCHES, LP_PROGRESSES };

/* Running totals, but for `longest_ns`. */
struct lp_moment {
    uint64_t time, progress[LP_PROGRESSES];
    uint64_t cpu_ns, gc_ns, cycles, turns;
    uint64_t longest_ns; /* of the pauses in the period that it ends */
};

struct lp_period {
    int64_t low;                 /* or LP_NO_READING */
    uint64_t allocated, samples; /* running totals */
};

/* The bytes that are live, counted from the start of the window. */
struct lp_live_series {
    uint32_t lead; /* a stack whose innermost frame is the line; 0 for all lines together */
    uint64_t line;
    uint64_t first_sample, last_sample; /* their times */
    uint64_t by_c;                      /* bytes that C functions under it have allocated */
    int64_t value;
    int64_t at_major; /* the value at the major collection whose number follows */
    uint64_t majors;
    struct lp_period periods[LP_MOMENTS];
};

/* A floor is the size of a heap after a collection. */
struct lp_floors {
    uint64_t size, rose; /* at the last look from outside; and when such a look last saw a rise */
    struct lp_period major[LP_MOMENTS], any[LP_MOMENTS];
};

/* Start it zeroed, and then call lp_chronicle_begin. */
struct lp_chronicle {
    LP_ARRAY(struct lp_moment) moments;
    struct lp_live_series *whole; /* NULL until there is a sample */
    LP_ARRAY(struct lp_live_series *) lines;
    LP_ARRAY(struct lp_floors *) heaps;
    struct lp_map line_index, heap_index; /* to a place plus 1 */
    uint64_t majors, last_major;          /* their number, and the time of the last */
};

void lp_chronicle_begin(struct lp_chronicle *chronicle, uint64_t time);

/* What follows is noted at this moment. Its `longest_ns` is that of a pause which just ended. */
void lp_chronicle_advance(struct lp_chronicle *chronicle, struct lp_moment now);

/* `line` is any key for the line of `lead`. Of very many lines, the least recent is forgotten. */
void lp_chronicle_allocate(struct lp_chronicle *chronicle, uint64_t line, uint32_t lead,
                           uint64_t bytes, bool is_by_c);
void lp_chronicle_keep(struct lp_chronicle *chronicle, uint64_t line, int64_t change);

void lp_chronicle_collect(struct lp_chronicle *chronicle, uint32_t heap, uint64_t bytes,
                          bool is_major);
void lp_chronicle_look(struct lp_chronicle *chronicle, uint32_t heap, uint64_t bytes);

/* The first moment that is not before `time`, or the last. */
size_t lp_moment_from(const struct lp_chronicle *chronicle, uint64_t time);

static inline int64_t lp_live_at_major(const struct lp_chronicle *chronicle,
                                       const struct lp_live_series *series) {
    return series->majors == chronicle->majors ? series->at_major : series->value;
}

void lp_chronicle_free(struct lp_chronicle *chronicle);

#endif
