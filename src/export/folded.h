/* folded.h: writes a line for each stack: its frames from the outermost, and its time or bytes. */
#ifndef LP_EXPORT_FOLDED_H
#define LP_EXPORT_FOLDED_H

#include <stdio.h>

#include "src/export/weights.h"
#include "src/report/spots.h"

/* After the replay that `weights` observed. */
void lp_write_folded(const struct lp_weights *weights, enum lp_grouping by, FILE *out);

#endif
