/* table.h: text for a terminal: aligned columns and wrapped paragraphs. Both clean what they get.
 */
#ifndef LP_REPORT_TABLE_H
#define LP_REPORT_TABLE_H

#include <stdbool.h>
#include <stdio.h>

#include "src/base/alloc.h"

struct lp_screen {
    size_t width;
    bool colour;
};

#define LP_BOLD "1"
#define LP_FAINT "2"
#define LP_RED "1;31"
#define LP_YELLOW "1;33"

/* `style` is one of the above, or NULL. */
void lp_print_styled(FILE *out, struct lp_screen screen, const char *style, const char *text);

/* Starts at column `indent`, and goes on there in each further line. Ends the line. */
void lp_print_wrapped(FILE *out, struct lp_screen screen, size_t indent, const char *text);

/* The same on one line, shortened if need be. */
void lp_print_cut(FILE *out, struct lp_screen screen, size_t indent, const char *text);

/* The first row is the heading. `alignment` has a letter for each column: 'r' for right, and for
 * left 'l', 'p' or 's'. Where room is short, a 'p' holds a place, which keeps its end, and an 's'
 * holds source, which gives way first. */
struct lp_table {
    const char *alignment;
    LP_ARRAY(char *) cells;
};

void lp_table_add(struct lp_table *table, const char *text);

/* As lp_table_add, and frees `text`. */
void lp_table_take(struct lp_table *table, char *text);

/* Shortens the left-aligned columns to fit the screen, prints the table, and empties it. */
void lp_table_print(struct lp_table *table, struct lp_screen screen, FILE *out);

#endif
