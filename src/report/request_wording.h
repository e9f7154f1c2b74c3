/* request_wording.h: the words for slow requests and stuck coroutines, as wording.h has them. */
#ifndef LP_REPORT_REQUEST_WORDING_H
#define LP_REPORT_REQUEST_WORDING_H

#include "src/report/findings.h"

/* "16 of 1,625 took 115 ms, not 8 ms". With a lens it names the task too. */
char *lp_slow_figures(struct lp_lens *lens, const struct lp_finding *slow);

/* "112 ms more in receive < load_price app.lua:16", with so many frames of the user's. */
char *lp_slow_cause(struct lp_lens *lens, const struct lp_finding *slow, unsigned frames);

char *lp_stuck_figures(const struct lp_finding *stuck);
char *lp_stuck_cause(const struct lp_finding *stuck);

/* Sentences that end the verdict, each after a space; may be empty. */
char *lp_requests_verdict(const struct lp_findings *findings);

#endif
