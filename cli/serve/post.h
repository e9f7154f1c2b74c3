/* post.h: what the launcher hands to the outpost of --serve. */
#ifndef LP_SERVE_POST_H
#define LP_SERVE_POST_H

#include "cli/web/outpost.h"
#include "src/report/report.h"

struct lp_post {
    struct lp_outpost *outpost;
    char *token; /* NULL if none is needed */
    struct lp_analysis_options analysis;
    pid_t launcher;
};

#endif
