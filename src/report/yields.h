/* yields.h: the places at which coroutines yield, and which of those are idle.
 *
 * A pooled or keep-alive coroutine has an idle place, where it waits for its next piece of work.
 * While it runs, each coroutine takes the likeliest of its places for that. Whether it was one, or
 * only a loop within one request, shows in how all those that took it have lived.
 */
#ifndef LP_REPORT_YIELDS_H
#define LP_REPORT_YIELDS_H

#include "src/report/words.h"

/* All stacks with one lead frame, those that end a request apart. Places are numbered from 1. */
struct lp_yield_place {
    uint32_t stack; /* the first of them */
    uint32_t body;  /* the function of the first coroutine here */
    uint64_t bit;   /* tells it from the body's other places; 0 beyond the first 64 */
    uint64_t usual_ns, longest_ns; /* of the suspensions that ended */
    uint8_t first_wakes;           /* counts the first few of those */
    bool is_repeated;              /* one coroutine has been here twice */
    bool always_yields; /* even with more work at hand, so that a trip is one piece of it */
    bool is_sleep;
    bool is_final;                   /* the host never resumes it, as after ngx.exit */
    bool has_work;                   /* between two visits, a coroutine has been in other work */
    bool takes_input;                /* it looks like the top of a server's loop */
    bool tops_loop;                  /* the task may call it at the top of an open loop */
    bool takes_lock, is_pause;       /* by the names of the user's calls */
    uint32_t trips_here, loops_here; /* trips that came here, and those that came twice */
    /* Of the coroutines that took it for their idle place: */
    uint64_t keepers, leavers; /* the second made trips, and then found a likelier one */
    uint64_t trips;
    uint64_t ended, finished; /* of the keepers; the second before the recording did */
    uint64_t escaped;         /* they went on to other places, and never came back */
    uint64_t passers;         /* they yielded elsewhere too, but never between two visits */
    double births, ends;      /* sums of times */
};

struct lp_yield_body {
    uint64_t first, last; /* when any of its coroutines ran; the first is a time plus 1 */
    uint32_t places;
};

/* Start it zeroed, but for `lens`. */
struct lp_yields {
    struct lp_lens *lens;
    LP_ARRAY(struct lp_yield_place) places;
    LP_ARRAY(uint32_t) numbers;            /* by stack */
    LP_ARRAY(struct lp_yield_body) bodies; /* by function */
    struct lp_map lead_index, relations;
};

/* What one place is to another of the same coroutine. */
enum lp_relation {
    LP_IS_IDLER = 1,      /* of the two, it is the likelier idle place */
    LP_SAYS_IDLE = 2,     /* a name says so, or it is a library's own and the other is not */
    LP_SAYS_INPUT = 4,    /* and it takes work there */
    LP_OTHER_WORKS = 8,   /* the other is within a function of the user's that is not for waiting */
    LP_IS_EARLIER = 16,   /* in the function that leads to both, its line comes first */
    LP_PAUSES_ALIKE = 32, /* that function pauses at both, with the same call */
    LP_RELATION_KNOWN = 64
};

uint32_t lp_yields_add(struct lp_yields *yields, uint32_t body, uint32_t stack);

static inline uint32_t lp_yields_number(struct lp_yields *yields, uint32_t body, uint32_t stack) {
    uint32_t number = *LP_AT(yields->numbers, stack);
    return number ? number : lp_yields_add(yields, body, stack);
}

static inline struct lp_yield_place *lp_yield_place(const struct lp_yields *yields,
                                                    uint32_t number) {
    return &yields->places.items[number];
}

/* A set of enum lp_relation. */
unsigned lp_yields_relate(struct lp_yields *yields, uint32_t place, uint32_t other);

/* Whether its keepers' requests are their trips and not their lives, by what is known so far. */
bool lp_yields_is_idle(const struct lp_yields *yields, uint32_t place);

void lp_yields_free(struct lp_yields *yields);

#endif
