/* state.h: the states of threads and coroutines. Values, names and colours are an interface. */
#ifndef LP_MODEL_STATE_H
#define LP_MODEL_STATE_H

#include <stdbool.h>

#include "src/wire/calls.h"

enum lp_state {
    LP_ON_CPU,
    LP_WAITING,
    LP_FUTEX,
    LP_IO,
    LP_BLOCKED,
    LP_DEAD,
    LP_RUNNABLE,
    LP_SUSPENDED,
    LP_RESUMING,
    LP_FAILED,
    LP_UNKNOWN,
    LP_STATE_COUNT
};

struct lp_state_info {
    const char *name;
    const char *statemap_colour; /* in statemap files, which other tools draw */
    /* In our own pictures, on a light page and on a dark one; empty if the state is not drawn.
     * They follow Okabe and Ito's set, which colour-blind readers can tell apart. Idle states are
     * pale, so that work stands out. */
    const char *light_colour, *dark_colour;
};

extern const struct lp_state_info lp_states[LP_STATE_COUNT];

/* NULL if no state has this name. */
const struct lp_state_info *lp_state_named(const char *name);

/* Whether the state is a thread's sleep, which a coroutine shares only by holding the thread. */
static inline bool lp_state_is_asleep(enum lp_state state) {
    return state >= LP_WAITING && state <= LP_BLOCKED;
}

/* The state of a thread that sleeps in a call. */
static inline enum lp_state lp_state_of_call(enum lp_call_kind kind) {
    if (kind == LP_KIND_OTHER) return LP_BLOCKED;
    return kind == LP_KIND_IO ? LP_IO : kind == LP_KIND_LOCK ? LP_FUTEX : LP_WAITING;
}

#endif
