/* follower.h: replays a recording as it grows, and on through each file that replaces it. */
#ifndef LP_SERVE_FOLLOWER_H
#define LP_SERVE_FOLLOWER_H

#include "src/record/reader.h"
#include "src/serve/watch.h"

/* Start it with the options, and both descriptors at -1. */
struct lp_follower {
    struct lp_analysis_options analysis;
    struct lp_recording recording;
    int next; /* the file that has replaced that one */
    struct lp_reader *reader;
    struct lp_watch *watch; /* NULL until there is a file */
    /* How often it fell so far behind that it began again, with a new watch, at a later file. */
    uint64_t restarts;
};

/* Takes over `fd`. */
void lp_follower_take(struct lp_follower *follower, int fd);

/* Reads on for a moment. Returns whether there is no more to read. */
bool lp_follower_advance(struct lp_follower *follower);

#endif
