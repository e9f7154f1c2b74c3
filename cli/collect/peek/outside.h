/* outside.h: reads the Lua stack of a thread from the launcher. */
#ifndef LP_COLLECT_PEEK_OUTSIDE_H
#define LP_COLLECT_PEEK_OUTSIDE_H

#include "cli/collect/peek/peek.h"

struct lp_outside {
    enum { LP_UNREADABLE, LP_NOT_IN_LUA, LP_TORN, LP_IN_LUA, LP_ON_SOME_FIBER } result;
    uint32_t stack;
    bool estimated, is_only_line; /* as the flags of a sample */
    uint64_t state, time;         /* whose stack it is, and when it was read */
    enum lp_jit_mode mode;
    uint32_t callee; /* see lp_stack_callee */
};

struct lp_outside lp_outside_look(struct lp_peek *peek, struct lp_track *track);

/* The same for a thread that is running, whose place in a trace of LuaJIT is drawn by `random`. */
struct lp_outside lp_outside_sample(struct lp_peek *peek, struct lp_track *track, uint32_t random);

/* Makes sure that new code has been looked for since `time`. */
void lp_outside_check_code(struct lp_peek *peek, const struct lp_track *track, uint64_t time);

#endif
