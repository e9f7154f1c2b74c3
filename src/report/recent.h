/* recent.h: the figures of a live model, one interval after another.
 *
 * An interval counts its part of every span, those that are still open included. Nothing is kept
 * of an interval that is over but its latest stalls.
 */
#ifndef LP_REPORT_RECENT_H
#define LP_REPORT_RECENT_H

#include "src/report/report.h"

#define LP_RECENT_STALLS 100

struct lp_recent_thread {
    int32_t tid; /* 0 for all those that ended in the interval, together */
    char name[32];
    enum lp_state state; /* at the end */
    uint64_t state_ns[LP_STATE_COUNT];
};

struct lp_recent_process {
    int32_t pid;
    char name[32];                      /* of its first thread */
    uint64_t threads, coroutines, heap; /* at the end */
    uint64_t cpu_ns, resumes;
    uint64_t stalls; /* in all intervals so far */
};

/* All coroutines with one body function. */
struct lp_recent_group {
    uint32_t body;
    uint64_t cpu_ns, blocking_ns; /* an event loop's own wait is not blocking */
    uint64_t count;               /* alive at the end */

    uint32_t site; /* the lead frame at which most of them are suspended, or 0 */
    uint64_t at_site;
    uint64_t oldest_ns; /* for how long the first of those has been, as far as that was seen */
};

/* The requests of one task that ended in the interval. */
struct lp_recent_task {
    uint32_t function;
    uint64_t count, median_ns, p99_ns, max_ns;
    struct lp_part largest; /* of the slowest request; its texts are lent by the lp_recent */
};

struct lp_recent_stall {
    struct lp_finding finding; /* of one case */
    bool in_progress;
};

struct lp_recent_memory {
    uint64_t heap; /* the largest size at which any one was seen; if none was, as before */
    uint64_t gc_ns, longest_pause_ns, allocated;
    struct lp_allocator first; /* the line that allocated most */
};

/* One interval. Its ids are those of the model's names. */
struct lp_glance {
    uint64_t begin, end;
    uint64_t resumes, started; /* the first resume starts a coroutine */
    uint64_t stall_count;      /* in all intervals so far */
    struct lp_recent_memory memory;
    char *owners; /* in words; NULL if none is notable */
    char *errors; /* of all intervals so far, in words; NULL for none */
    LP_ARRAY(struct lp_recent_process) processes; /* those that are alive at the end */
    LP_ARRAY(struct lp_recent_thread) threads;
    LP_ARRAY(struct lp_recent_group) groups;
    LP_ARRAY(struct lp_recent_task) tasks; /* those with most requests first */
    LP_ARRAY(struct lp_function_total) functions;
    LP_ARRAY(struct lp_recent_stall) stalls; /* those in progress, then the latest first */
};

enum lp_order { LP_BY_CPU, LP_BY_BLOCKING, LP_BY_COUNT };

struct lp_recent;

/* Observes `model` from its present on. Free it only once the model has had its last event. */
struct lp_recent *lp_recent_new(struct lp_model *model, struct lp_analysis_options options);
void lp_recent_free(struct lp_recent *recent);

struct lp_lens *lp_recent_lens(struct lp_recent *recent);

/* Ends the interval, and starts the next. The model has had all events before `time`. */
struct lp_glance lp_recent_take(struct lp_recent *recent, uint64_t time);

/* `order` is for groups, and processes and threads go by CPU. Functions go by their own time, or
 * with callees. */
void lp_glance_sort(struct lp_glance *glance, enum lp_order order, bool with_callees);

void lp_glance_free(struct lp_glance *glance);

#endif
