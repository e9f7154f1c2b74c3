/* tree.h: a profile as a tree of callees, or of the callers of some functions. */
#ifndef LP_REPORT_TREE_H
#define LP_REPORT_TREE_H

#include "src/report/printer.h"

/* From the outermost frames inwards. */
void lp_print_callees(struct lp_printer *printer);

/* From each function that `chosen` has as a key outwards. */
void lp_print_callers(struct lp_printer *printer, const struct lp_map *chosen);

#endif
