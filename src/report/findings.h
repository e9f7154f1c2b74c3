/* findings.h: what went wrong, and where. docs/reference/findings.md gives the rules. */
#ifndef LP_REPORT_FINDINGS_H
#define LP_REPORT_FINDINGS_H

#include "src/report/lens.h"
#include "src/report/totals.h"

enum lp_finding_kind {
    LP_FOUND_BLOCKED,
    LP_FOUND_HOG,
    LP_FOUND_LEAK,
    LP_FOUND_SLOW,
    LP_FOUND_STUCK,
    LP_FOUND_GC,
    LP_FOUND_GROWTH,
    LP_FOUND_ERROR
};

enum lp_part_kind { LP_PART_CPU, LP_PART_WAIT, LP_PART_RUNNABLE, LP_PART_GC, LP_PART_SUSPENDED };

/* Some of the time of a stall, of a request, or of start-up. */
struct lp_part {
    enum lp_part_kind kind;
    uint32_t stack;
    uint64_t total_ns;
    uint64_t count;      /* of waits */
    char *call, *target; /* NULL unless it is a wait */
    bool estimated;      /* the innermost frame is */
};

struct lp_parts {
    struct lp_part *items;
    size_t count, capacity;
};

const char *lp_part_kind_name(enum lp_part_kind kind);

/* The largest first. */
void lp_parts_sort(struct lp_parts *parts);

void lp_parts_free(struct lp_parts *parts);

struct lp_finding {
    enum lp_finding_kind kind;
    uint64_t key;          /* cases of one kind with one key are one finding */
    struct lp_tally tally; /* for a leak: the coroutines, and how long they had been suspended */
    /* Of the worst case: */
    uint32_t stack;
    uint64_t begin, end;
    char *call, *target; /* NULL unless it is blocked */
    bool estimated;      /* the innermost frame is */
    struct lp_parts parts;
    bool is_ongoing; /* it had not ended when the recording did */
    /* Of waits that are each too short to be a stall, the part of their loop's time. Of a collector
     * that is a finding by its total, the part of its processes' CPU time. Else 0. */
    double share;
    uint32_t processes, other_processes; /* with such a collector, and with a calmer one */
    uint64_t bytes; /* of growth; or the live heap that a collector had to go through, if known */
    char *message;  /* of the first error; NULL for other kinds */
    bool messages_differ; /* a later one had another */
    /* Of a leak, and some of growth: */
    bool is_held;                     /* the program is known to keep them */
    bool may_time_out;                /* a long timeout would look the same */
    bool confirmed;                   /* the first holds, and the second does not */
    uint64_t woken;                   /* how many of them have been resumed at this stack */
    uint64_t started, ended, span_ns; /* of all with their body, and in what time */
    double per_second;
    /* Of slow requests, of which `started` counts all that their task had: */
    uint32_t task;
    enum lp_part_kind cause;
    uint64_t extra_ns; /* that they spent on it, beyond what the others did */
    uint64_t usual_ns; /* the median; of a stuck coroutine, its mean time between wakes */
    bool is_echo;      /* a stall is the cause, and has a finding of its own */
};

static inline bool lp_is_stall(const struct lp_finding *finding) {
    return (finding->kind == LP_FOUND_BLOCKED || finding->kind == LP_FOUND_HOG ||
            finding->kind == LP_FOUND_GC) &&
           !(finding->share > 0);
}

/* Slow requests for which a stall or other code is to blame. These are sorted last. */
static inline bool lp_only_tells_cost(const struct lp_finding *finding) {
    return finding->is_echo || finding->cause == LP_PART_RUNNABLE;
}

static inline bool lp_is_about_memory(const struct lp_finding *finding) {
    return finding->kind == LP_FOUND_GC || finding->kind == LP_FOUND_GROWTH;
}

/* With texts and parts of its own. */
struct lp_finding lp_finding_copy(const struct lp_finding *finding);

/* Frees its texts and parts. */
void lp_finding_free(struct lp_finding *finding);

/* Start it zeroed. */
struct lp_findings {
    LP_ARRAY(struct lp_finding) list;
    struct lp_map index;
};

/* Adds cases, and takes over their texts. */
void lp_findings_add(struct lp_findings *findings, struct lp_finding cases);

/* Worst first. Nothing may be added afterwards. */
void lp_findings_sort(struct lp_findings *findings);

void lp_findings_free(struct lp_findings *findings);

const char *lp_finding_kind_name(enum lp_finding_kind kind);  /* "hog" */
const char *lp_finding_kind_label(enum lp_finding_kind kind); /* "HOG" */

/* The part of a stack that ends in LP_COLLECTOR, or 0. */
uint32_t lp_collector_frame(const struct lp_names *names, uint32_t stack);

/* Whether its innermost frame is `collectgarbage`. */
bool lp_asks_to_collect(const struct lp_names *names, uint32_t stack);

#endif
