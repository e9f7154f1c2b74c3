/* places.h: finds a thread's idle waits among the places where it waits.
 *
 * Nothing marks an event loop. Its idle wait is the outermost place where the thread waits again
 * and again, which shows only with hindsight. So waits are noted as they come, and judged later.
 *
 * A thread's level is the number of resumes, and of calls from C into Lua, that are open.
 */
#ifndef LP_REPORT_PLACES_H
#define LP_REPORT_PLACES_H

#include "src/report/extent.h"
#include "src/report/lens.h"
#include "src/report/sites.h"

#define LP_MAX_PLACES 32 /* of one thread; then the one with fewest waits gives way */
#define LP_LEVELS 8      /* that are told apart */

#define LP_PLACE_OF_MARKS UINT32_MAX /* the key of the program's own marks of frames */

struct lp_place {
    uint32_t key, stack, level;
    uint64_t site; /* an lp_site_key */
    enum lp_fitness fitness;
    enum lp_call_kind kind;
    uint64_t first, last; /* the start of its first wait, and the end of its last */
    uint64_t waits, sleeps, asleep_ns;
    uint64_t repeats;           /* waits with no other place's since the last */
    uint64_t dispatches, wakes; /* waits after which it ran a callback or task; woke a task */
    uint64_t even_periods, even_sleeps; /* waits whose period, or length, was like the last */
    uint64_t least_sleep, least_sleeps; /* the shortest, and how many were like it */
    uint64_t own_work;                  /* samples after its waits, in the function that waits */
    uint64_t slices;                    /* of its coroutine, in which it waited */
    uint64_t period, last_sleep, last_begin;
    bool in_coroutine, has_yielded; /* the coroutine that waited, before one of its waits */
    bool is_known;                  /* a snapshot says that it is a loop's */
    /* From lp_places_rank: */
    bool is_candidate;
    bool is_proven;  /* to be a loop that runs Lua */
    bool is_paced;   /* it is where frames wait for their time */
    uint64_t until;  /* the end of the last wait here, or at a place that takes turns with it */
    uint32_t twin;   /* the key of the place that this is, but for a stack that was not read */
    uint32_t rivals; /* a bit for each place that lies further out */
};

/* Start it zeroed. */
struct lp_places {
    LP_ARRAY(struct lp_place) all;
    uint32_t latest;             /* the key of the place of the last wait */
    uint32_t open[LP_LEVELS];    /* by level, a place that has run nothing since its wait; plus 1 */
    uint32_t unwoken[LP_LEVELS]; /* the same, that has woken nothing */
    uint32_t task_level;         /* the lowest at which coroutines have taken turns, or 0 */
};

/* One wait, whether it slept or not. */
struct lp_visit {
    uint64_t site;
    uint32_t stack, level;
    enum lp_fitness fitness;
    enum lp_call_kind kind;
    uint64_t begin, end, asleep_ns;
    const struct lp_coroutine *waiter; /* NULL outside coroutines */
};

/* Calls with one Lua stack are one place. */
static inline uint32_t lp_place_key(uint64_t site, uint32_t stack, uint32_t level) {
    return stack ? stack
                 : UINT32_C(1) << 31 | LP_MIN(level, LP_LEVELS) << 26 | (uint32_t)(site >> 38);
}

/* Returns the place, which lasts until the next call; NULL if it can never be idle. */
struct lp_place *lp_places_visit(struct lp_places *places, uint32_t key,
                                 const struct lp_visit *visit);

/* A callback or a coroutine begins at `level`. One that had yielded did so at `since`. */
void lp_places_dispatch(struct lp_places *places, uint32_t level, bool has_yielded, uint64_t since);

/* The thread was seen computing. */
void lp_places_see(struct lp_places *places, const struct lp_names *names, uint32_t stack);

/* A snapshot tells of a loop, in an LP_EVENT_LOOP. */
void lp_places_recall(struct lp_places *places, const struct lp_event *event);

/* Gives such an event for each of a thread's loops. The places must have been ranked. */
void lp_places_retell(const struct lp_places *places, const struct lp_model *model, uint32_t thread,
                      struct lp_sink *sink);

/* Judges the places by all their waits so far. The functions below need it. */
void lp_places_rank(struct lp_places *places, struct lp_lens *lens);

/* The place, if its wait at `time` was idle; else NULL. */
const struct lp_place *lp_idle_place(const struct lp_places *places, const struct lp_names *names,
                                     uint32_t key, uint64_t time);

const struct lp_place *lp_place_with(const struct lp_places *places, uint32_t key);

/* The place of the first idle wait; NULL if there is none. */
const struct lp_place *lp_first_idle_place(const struct lp_places *places,
                                           const struct lp_names *names);

/* Whether code that runs after a wait at the place is part of its loop. */
static inline bool lp_is_in_loop_of(const struct lp_names *names, const struct lp_place *place,
                                    uint32_t stack) {
    bool is_a_pause = place->kind != LP_KIND_EPOLL && 2 * place->dispatches < place->waits;
    return lp_lies_in_loop(names, place->stack, is_a_pause, stack);
}

#endif
