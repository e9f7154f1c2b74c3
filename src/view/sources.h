/* sources.h: the lines of source that a page shows, which are those around each frame. */
#ifndef LP_VIEW_SOURCES_H
#define LP_VIEW_SOURCES_H

#include "src/report/report.h"

/* Adds `sources`: for each lp_source_of, the texts by their line numbers. Code that lp_conceal has
 * taken out has none. If there is too much, the frames of findings come first. */
void lp_view_add_sources(cJSON *facts, const struct lp_report *report);

#endif
