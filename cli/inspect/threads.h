/* threads.h: which thread runs each active state, and what that thread is doing. */
#ifndef LP_INSPECT_THREADS_H
#define LP_INSPECT_THREADS_H

#include "cli/inspect/inspect.h"
#include "src/model/state.h"

struct lp_found_thread {
    pid_t tid; /* 0 if it is one of several that run */
    char name[17];
    enum lp_state state;
    bool stopped;
    enum lp_call call;
    char target[256];
    uint64_t stack_pointer; /* 0 while it runs */
};

struct lp_found_threads {
    const struct lp_inspection *inspection;
    LP_ARRAY(struct lp_found_thread) all;
};

void lp_threads_read(struct lp_found_threads *threads, const struct lp_inspection *inspection);

/* The thread whose C stack holds an active state. NULL if none does: the host has switched away
 * from that stack. */
const struct lp_found_thread *lp_thread_of(const struct lp_found_threads *threads,
                                           const struct lp_found_state *state);

/* Whether an active state is on a C stack that the host has made itself, and not on a thread's. */
bool lp_is_on_made_stack(const struct lp_found_threads *threads,
                         const struct lp_found_state *state);

/* Whether it is on such a stack, and no thread is known to be running that. */
bool lp_is_switched_away(const struct lp_found_threads *threads,
                         const struct lp_found_state *state);

bool lp_are_on_one_stack(const struct lp_found_threads *threads, const struct lp_found_state *inner,
                         const struct lp_found_state *outer);

#endif
