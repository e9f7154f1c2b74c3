/* listing.h: source with what each line costs.
 *
 * The text is the recording's own copy of the lines around each frame, so it is the text that ran,
 * whatever has become of the file.
 */
#ifndef LP_REPORT_LISTING_H
#define LP_REPORT_LISTING_H

#include "src/report/printer.h"

/* The lines of the Lua functions that `chosen` has as keys, file by file. */
void lp_print_listing(struct lp_printer *printer, const struct lp_map *chosen);

#endif
