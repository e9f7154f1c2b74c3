/* statemap.h: writes statemap JSON. docs/reference/formats.md has the rules that it keeps. */
#ifndef LP_EXPORT_STATEMAP_H
#define LP_EXPORT_STATEMAP_H

#include <stdio.h>

#include "src/export/plan.h"
#include "src/record/reader.h"

#define LP_STATEMAP_ENTITY_KIND "Thread or coroutine"

/* Replays the recording a second time. `first` is the finished model of the first replay,
 * with the window that it began with in `window`. Without a plan every span is written. Returns
 * NULL, or what is wrong with the recording, for the caller to free. */
char *lp_write_statemap(struct lp_recording *recording, struct lp_window window,
                        const struct lp_model *first, const struct lp_plan *plan, FILE *out);

#endif
