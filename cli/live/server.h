/* server.h: the process that serves the live page. */
#ifndef LP_LIVE_SERVER_H
#define LP_LIVE_SERVER_H

#include "cli/live/site.h"

/* For an outpost. When the launcher ends, it gives each open page the last sheet, and exits. */
_Noreturn void lp_serve_page(struct lp_web_site *site);

#endif
