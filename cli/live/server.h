/* server.h: the process that serves the live page. */
#ifndef LP_LIVE_SERVER_H
#define LP_LIVE_SERVER_H

#include "cli/live/board.h"
#include "cli/live/guard.h"
#include "src/report/report.h"

struct lp_web_site {
    int listener, channel;
    struct lp_board *board;
    char token[LP_TOKEN_LENGTH + 1];
    struct lp_analysis_options analysis;
};

/* Its first message on the channel is an empty string, or why it cannot serve. When the channel
 * closes it gives each open page the last sheet, and exits. */
_Noreturn void lp_serve(const struct lp_web_site *site);

#endif
