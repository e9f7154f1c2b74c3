/* outside.h: reads the Lua stack of a thread from the launcher. */
#ifndef LP_COLLECT_PEEK_OUTSIDE_H
#define LP_COLLECT_PEEK_OUTSIDE_H

#include "cli/collect/peek/peek.h"

struct lp_outside {
    enum { LP_UNREADABLE, LP_NOT_IN_LUA, LP_TORN, LP_IN_LUA, LP_ON_SOME_FIBER } result;
    uint32_t stack;
    bool estimated;
    uint64_t state, time; /* whose stack it is, and when it was read */
    enum lp_jit_mode mode;
};

struct lp_outside lp_outside_look(struct lp_peek *peek, struct lp_track *track);

#endif
