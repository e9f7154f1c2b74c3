/* counterparts.h: tells the page which functions of two recordings are the same one, though lines
 * have moved. It pairs them as `luaprof compare` does. */
#ifndef LP_VIEW_COUNTERPARTS_H
#define LP_VIEW_COUNTERPARTS_H

#include "src/base/json.h"
#include "src/compare/import.h"

/* The functions of one recording, kept after its replay. Start it zeroed. */
struct lp_view_version {
    struct lp_names names;
    struct lp_import import; /* from the ids that the sheet has */
};

void lp_view_version_keep(struct lp_view_version *version, const struct lp_names *names);

/* Adds `counterparts` to the base's facts: for each of its functions, the id in the other sheet, or
 * 0. Both versions must have been kept. */
void lp_view_add_counterparts(cJSON *facts, struct lp_view_version *base,
                              struct lp_view_version *new);

void lp_view_version_free(struct lp_view_version *version);

#endif
