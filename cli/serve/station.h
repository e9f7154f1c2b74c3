/* station.h: the loop of the process that answers scrapers. */
#ifndef LP_SERVE_STATION_H
#define LP_SERVE_STATION_H

#include "cli/serve/post.h"

/* For an outpost. When the launcher ends, it gives those who wait what there is, and exits. */
_Noreturn void lp_serve_scrapers(const struct lp_post *post);

#endif
