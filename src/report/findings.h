/* findings.h: what went wrong, and where. docs/findings.md gives the rules. */
#ifndef LP_REPORT_FINDINGS_H
#define LP_REPORT_FINDINGS_H

#include "src/report/frames.h"
#include "src/report/totals.h"

enum lp_finding_kind { LP_FOUND_BLOCKED, LP_FOUND_HOG, LP_FOUND_LEAK };

struct lp_finding {
    enum lp_finding_kind kind;
    uint64_t key;          /* cases of one kind with one key are one finding */
    struct lp_tally tally; /* for a leak: the coroutines, and how long they had been suspended */
    /* Of the worst case: */
    uint32_t stack;
    uint64_t begin, end;
    char *call, *target; /* NULL unless it is blocked */
    bool estimated;      /* the innermost frame is */
    /* Of a leak: */
    bool confirmed;
    double per_second;
};

/* Frees its texts. */
void lp_finding_free(const struct lp_finding *finding);

/* Start it zeroed. */
struct lp_findings {
    LP_ARRAY(struct lp_finding) list;
    struct lp_map index;
};

/* Adds cases, and takes over their texts. */
void lp_findings_add(struct lp_findings *findings, struct lp_finding cases);

/* Whether these cases would join a finding that is there. */
bool lp_findings_have(const struct lp_findings *findings, const struct lp_finding *cases);

/* Worst first. Nothing may be added afterwards. */
void lp_findings_sort(struct lp_findings *findings);

void lp_findings_free(struct lp_findings *findings);

const char *lp_finding_kind_name(enum lp_finding_kind kind);

#endif
