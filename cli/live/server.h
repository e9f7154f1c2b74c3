/* server.h: the process that serves the live page. */
#ifndef LP_LIVE_SERVER_H
#define LP_LIVE_SERVER_H

#include "cli/live/site.h"

/* Its first message on the channel is an empty string, or why it cannot serve. When the channel
 * closes it gives each open page the last sheet, and exits. */
_Noreturn void lp_serve(const struct lp_web_site *site);

#endif
