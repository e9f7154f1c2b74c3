/* stalls_internal.h: the rules of stalls.c, by which stalls_live.c judges what is not yet over. */
#ifndef LP_REPORT_STALLS_INTERNAL_H
#define LP_REPORT_STALLS_INTERNAL_H

#include "src/report/stalls.h"
#include "src/report/stretch.h"

struct lp_stall_thread {
    struct lp_stretch samples;
    uint64_t callback_begin, callback_ns;
    uint64_t unseen_ns; /* since its last sample: the callback's only if no turn has come */
    bool in_callback;
    uint64_t last_resumed;           /* from outside any slice */
    bool drives_generator;           /* the running coroutine is part of a callback */
    uint64_t busy_since, busy_until; /* the latest slices that followed each other closely */
    /* Stalls outside coroutines, from before the loop's first wait and from after. They count once
     * the loop proves to have been waiting for them. */
    struct lp_findings before_loop, since_loop;
    struct lp_findings doubtful; /* for a listener: waits that may yet prove to be the loop's */
};

struct lp_stall_slice {
    uint64_t cpu_ns; /* with that of the coroutines that it ran for itself, such as generators */
    uint64_t last_resumed, last_resumed_at; /* the last of those, and when */
    bool last_was_waiting;                  /* since before this slice */
    bool is_loop;
};

enum lp_doubt { LP_NO_DOUBT, LP_MAY_BE_START_UP, LP_MAY_BE_SHUT_DOWN };

/* Takes over the stall's texts. */
void lp_stall_confirm(struct lp_stalls *stalls, struct lp_finding stall);

/* `fallback` is the stack to show without samples. */
struct lp_finding lp_hog_of(struct lp_stalls *stalls, const struct lp_thread *thread,
                            uint64_t begin, uint64_t cpu_ns, uint32_t fallback);

/* Whether a stall outside coroutines held up the loop. */
bool lp_stall_was_callback(struct lp_stalls *stalls, const struct lp_thread *thread,
                           const struct lp_finding *stall, enum lp_doubt doubt);

bool lp_stall_is_loops(const struct lp_stalls *stalls, const struct lp_finding *stall);

/* Confirms those of `pending` that held up the loop, and empties it. */
void lp_stalls_confirm_callbacks(struct lp_stalls *stalls, const struct lp_thread *thread,
                                 struct lp_findings *pending, enum lp_doubt doubt);

/* Returns whether the wait is the loop's. */
bool lp_stalls_note_wait(struct lp_stalls *stalls, const struct lp_thread *thread);

bool lp_wait_blocks_lua(const struct lp_stalls *stalls, const struct lp_thread *thread,
                        uint64_t asleep_ns);

/* Its texts are the wait's own. */
struct lp_finding lp_blocked_of(const struct lp_stalls *stalls, const struct lp_thread *thread,
                                uint64_t asleep_ns);

/* Where the loop is the host's, all Lua since its first wait is a callback. */
enum lp_doubt lp_doubt_at_end(const struct lp_thread_loop *loop);

#endif
