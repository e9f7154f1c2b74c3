/* pprof.h: writes a gzipped profile in pprof's format.
 *
 * Samples hold no address, pid or host, so equal stacks of different runs merge.
 */
#ifndef LP_EXPORT_PPROF_H
#define LP_EXPORT_PPROF_H

#include <stdio.h>

#include "src/export/weights.h"

/* After the replay that `weights` observed. */
void lp_write_pprof(const struct lp_weights *weights, FILE *out);

#endif
