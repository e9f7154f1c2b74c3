/* formats.h: the formats of `luaprof export`. A new one is a row in formats.c.
 *
 * An export has two steps, so that a bad recording is refused before any output is opened.
 */
#ifndef LP_EXPORT_FORMATS_H
#define LP_EXPORT_FORMATS_H

#include <stdio.h>

#include "src/export/plan.h"
#include "src/export/weights.h"
#include "src/record/reader.h"
#include "src/report/spots.h"
#include "src/report/stalls.h"
#include "src/report/totals.h"
#include "src/report/zones.h"

enum lp_format_trait { LP_TAKES_WEIGHT = 1, LP_TAKES_EXACT = 2, LP_IS_BINARY = 4, LP_TAKES_BY = 8 };

/* Start it zeroed but for the request, and do not move it. */
struct lp_export {
    /* The request: */
    const struct lp_export_format *format;
    struct lp_recording *recording;
    struct lp_window window;
    enum lp_weight weight;
    enum lp_detail detail;
    enum lp_grouping by;
    bool exact;
    bool shows_secrets; /* see conceal.h */
    /* The first replay, and those of its observers that the format needs: */
    struct lp_model model;
    struct lp_plan plan;
    struct lp_totals totals;
    struct lp_zones zones;
    struct lp_weights weights;
    struct lp_lens lens;
    struct lp_findings findings;
    struct lp_stalls stalls;
    char *note; /* what the user should know of the output; may be NULL */
};

struct lp_export_format {
    const char *name;
    unsigned traits;
    void (*observe)(struct lp_export *); /* may be NULL */
    char *(*write)(struct lp_export *, FILE *out);
};

extern const struct lp_export_format lp_export_formats[]; /* ends in a row without a name */

/* Each returns NULL, or what is wrong with the recording, for the caller to free. */
char *lp_export_read(struct lp_export *job);
char *lp_export_write(struct lp_export *job, FILE *out);

void lp_export_free(struct lp_export *job);

#endif
