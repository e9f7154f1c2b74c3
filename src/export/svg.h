/* svg.h: draws a statemap as a still picture of bounded size, with no script. */
#ifndef LP_EXPORT_SVG_H
#define LP_EXPORT_SVG_H

#include <stdio.h>

#include "src/export/picture.h"
#include "src/report/totals.h"

#define LP_SVG_LIMITS ((struct lp_limits){UINT32_MAX, 24, 8})

/* `totals` observed the same replay as the picture's plan. */
void lp_write_svg(const struct lp_picture *picture, const struct lp_totals *totals, FILE *out);

/* Writes text that is clean for a terminal as XML. */
void lp_svg_escape(FILE *out, const char *clean);

#endif
