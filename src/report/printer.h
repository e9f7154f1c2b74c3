/* printer.h: what the terminal's views of a profile share: their figures, and the mark of an
 * estimate. */
#ifndef LP_REPORT_PRINTER_H
#define LP_REPORT_PRINTER_H

#include "src/report/spots.h"
#include "src/report/table.h"

struct lp_printer {
    struct lp_angle angle;
    struct lp_screen screen;
    FILE *out;
    bool has_marked; /* a figure as an estimate */
};

/* "~" for an estimate, and else nothing. */
const char *lp_mark(struct lp_printer *printer, struct lp_amount amount);

/* "34%" of the whole profile. */
struct lp_figure lp_show_share(const struct lp_printer *printer, uint64_t amount);

/* Each adds a cell: "~12 ms" and "34%", or "-" for nothing. */
void lp_add_amount(struct lp_printer *printer, struct lp_table *table, struct lp_amount amount);
void lp_add_share(const struct lp_printer *printer, struct lp_table *table, uint64_t amount);

/* "FUNCTION", "LINE" or "FILE" */
const char *lp_grouping_heading(enum lp_grouping by);

/* Faint, on a line of its own. Frees `text`. */
void lp_print_remark(const struct lp_printer *printer, char *text);

/* Says what the mark means, if it was used. */
void lp_explain_marks(const struct lp_printer *printer);

#endif
