/* leaks.h: finds coroutines that keep coming and do not end. */
#ifndef LP_REPORT_LEAKS_H
#define LP_REPORT_LEAKS_H

#include "src/report/findings.h"

struct lp_leaks {
    struct lp_observer observer;
    struct lp_findings *findings;
    struct lp_lens *lens;
    uint64_t resumes, finishes;
    LP_ARRAY(struct lp_newcomer) coroutines; /* by coroutine handle */
    LP_ARRAY(struct lp_leak_site) sites;
    LP_ARRAY(struct lp_leak_body) bodies;   /* by function */
    LP_ARRAY(uint32_t) site_numbers;        /* by stack: its place in `sites` plus 1 */
    LP_ARRAY(struct lp_survivor) survivors; /* all of which ended at `survivors_end` */
    uint64_t survivors_end;
};

void lp_leaks_init(struct lp_leaks *leaks, struct lp_model *model, struct lp_lens *lens,
                   struct lp_findings *findings);

/* For a program with a loop, which may have timers: withdraws the confirmation of each leak whose
 * wait may have a timeout. */
void lp_leaks_doubt(struct lp_findings *findings, struct lp_lens *lens);

void lp_leaks_free(struct lp_leaks *leaks);

#endif
