/* flame.h: a differential flame graph, as an SVG file with no script and no outside reference. */
#ifndef LP_COMPARE_FLAME_H
#define LP_COMPARE_FLAME_H

#include "src/compare/comparison.h"

/* Of a comparison that has been judged. `labels` name the two sides. */
void lp_flame_write(const struct lp_comparison *comparison, char *const labels[2], FILE *out);

#endif
