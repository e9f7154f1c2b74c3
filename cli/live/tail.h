/* tail.h: follows a recording as it grows, and copies its last seconds into one that is whole. */
#ifndef LP_LIVE_TAIL_H
#define LP_LIVE_TAIL_H

#include "src/model/model.h"
#include "src/record/backlog.h"

struct lp_tail {
    int fd;        /* -1 until there is a file */
    uint64_t size; /* of the file, up to the end of its last whole block */
    /* In the run's time: where the file begins, and the window that is worth showing. */
    uint64_t origin;
    struct lp_window window;
    struct lp_backlog
        backlog; /* a part for each block, from the segment in which the window begins */
};

/* Takes over `fd`, in place of the file so far. */
void lp_tail_follow(struct lp_tail *tail, int fd);

/* Reads the headers of new blocks, and moves the window. */
void lp_tail_update(struct lp_tail *tail);

/* Returns a new file that covers the window and counts time from the origin; or -1, with errno. */
int lp_tail_copy(const struct lp_tail *tail);

#endif
