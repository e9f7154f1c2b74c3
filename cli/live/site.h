/* site.h: what the launcher hands to the process that serves the live page. */
#ifndef LP_LIVE_SITE_H
#define LP_LIVE_SITE_H

#include "cli/live/board.h"
#include "cli/web/outpost.h"
#include "src/report/report.h"

#define LP_TOKEN_LENGTH 32

struct lp_web_site {
    struct lp_outpost outpost;
    struct lp_board *board;
    char token[LP_TOKEN_LENGTH + 1];
    struct lp_analysis_options analysis;
    bool shows_secrets; /* see src/export/conceal.h */
};

#endif
