/* handlers.h: calls the program's three handlers, from within its own calls.
 *
 * A handler in C may be called on any thread. A LuaJIT callback is called only on the thread that
 * set it, and only when LuaJIT can bear it; until then, what it is due waits. No lock is held while
 * a handler runs, so it may make any call, or never return.
 */
#ifndef LP_RMT_HANDLERS_H
#define LP_RMT_HANDLERS_H

#include "api/remotery/state.h"

/* A call of the program's. */
struct lp_rmt_call {
    const void *code, *stack; /* its return address and its frame */
};

/* In an exported function. */
#define LP_RMT_THIS_CALL                                                                           \
    ((struct lp_rmt_call){__builtin_return_address(0), __builtin_frame_address(0)})

enum lp_rmt_occasion {
    LP_RMT_ANY_CALL,
    LP_RMT_SAMPLE_END,
    LP_RMT_FRAME,
    LP_RMT_SNAPSHOT, /* which makes its callback due */
    LP_RMT_LAST_CALL
};

/* Runs the handlers that are due and can be run. The last thing that a call does. */
void lp_rmt_serve(struct lp_rmt_call call, enum lp_rmt_occasion occasion);

/* Makes a tree due to the handler, and takes it. It may be NULL. */
void lp_rmt_send(rmtSampleTree *tree);

/* Whether the handler for trees made this call. Its samples must not make more trees. */
bool lp_rmt_is_from_tree_handler(struct lp_rmt_call call);

/* Takes this thread for the one that sets handlers from now on. */
void lp_rmt_handlers_may_change(void);

/* Forgets what is due. Under the lock. */
void lp_rmt_handlers_reset(void);

#endif
