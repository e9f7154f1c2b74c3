/* foreign.h: makes a sheet of a statemap file. */
#ifndef LP_VIEW_FOREIGN_H
#define LP_VIEW_FOREIGN_H

#include "src/view/sheet.h"
#include "src/view/statemap_file.h"

#define LP_FOREIGN_PIECES 2500000

/* Past `pieces`, rows lose resolution and keep their time per state. */
void lp_sheet_of_statemap(struct lp_sheet *sheet, const struct lp_statemap_file *file,
                          struct lp_window window, uint64_t pieces);

#endif
