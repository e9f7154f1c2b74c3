/* soundness.h: why a recording allows no verdict. Each reason is a sentence, for the caller to
 * free and not yet clean for any medium; NULL if there is none. */
#ifndef LP_GATE_SOUNDNESS_H
#define LP_GATE_SOUNDNESS_H

#include "src/model/run.h"

char *lp_workload_failure(int wait_status);

/* A failed workload, a cut-off recording, lost events, or a Lua that was not found, hooked or
 * recorded. */
char *lp_unsound(const struct lp_run *run);

/* For a verdict by instructions: they were not counted, or counted wrongly. */
char *lp_uncounted(const struct lp_run *run);

#endif
