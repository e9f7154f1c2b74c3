/* site.h: what the launcher hands to the process that serves the live page. */
#ifndef LP_LIVE_SITE_H
#define LP_LIVE_SITE_H

#include "cli/live/board.h"
#include "cli/live/guard.h"
#include "src/report/report.h"

struct lp_web_site {
    int listener; /* for browsers */
    int channel;  /* the socket between the launcher and the server; see board.h */
    struct lp_board *board;
    char token[LP_TOKEN_LENGTH + 1];
    struct lp_analysis_options analysis;
    bool shows_secrets; /* see src/export/conceal.h */
};

#endif
