/* travellers.h: cuts each coroutine's life into trips, and files both as requests. */
#ifndef LP_REPORT_TRAVELLERS_H
#define LP_REPORT_TRAVELLERS_H

#include "src/report/requests.h"

/* A stretch of a coroutine's life. */
struct lp_leg {
    struct lp_spending spending;
    uint32_t waited, sampled; /* the stacks that tell most of its handler */
    uint32_t votes;           /* by how many more samples `sampled` leads */
    uint64_t spans;
};

struct lp_traveller {
    struct lp_leg trip;           /* since it last left or reached its idle place */
    struct lp_leg earlier;        /* all before that */
    uint64_t trip_begin, yielded; /* times plus 1; 0 if it was not seen, or is over */
    uint64_t visited;             /* the bits of the places at which it was woken */
    uint64_t came, came_twice;    /* those at which it has yielded since it was idle */
    uint64_t passed;              /* and in this trip */
    uint64_t longest_ns;          /* of those suspensions */
    uint32_t wakes;
    uint32_t idle, place; /* the second is where it last yielded */
    uint32_t name;        /* see struct lp_way */
    uint32_t caller;      /* the coroutine that first resumed it */
    uint32_t turns;       /* of all coroutines, when its last slice ended */
    bool is_whole;        /* all of its life so far was seen */
    bool is_warm;         /* when it began, its process had finished a request with its body */
    bool is_scheduled;    /* it takes turns with others, and is no generator */
    bool has_returned;    /* to its idle place */
    bool has_gone_round;  /* and once by way of another */
    bool has_paced;       /* in this trip it has paused as it does when it is idle */
    bool has_strayed;     /* it has yielded elsewhere since it was there */
};

/* Where very many coroutines are alive, most have only run once. Those are kept in less room. */
struct lp_traveller_slot {
    struct lp_traveller *full; /* or NULL, and then the rest stands for it */
    uint64_t cpu_ns;
    uint32_t caller, turns, spans;
    bool is_whole, is_warm;
};

struct lp_traveller *lp_traveller_unpack(struct lp_requests *requests,
                                         struct lp_traveller_slot *slot);

static inline struct lp_traveller *lp_traveller_at(struct lp_requests *requests, uint32_t handle) {
    struct lp_traveller_slot *slot = LP_AT(requests->travellers, handle);
    return slot->full ? slot->full : lp_traveller_unpack(requests, slot);
}

static inline struct lp_traveller *lp_traveller_of(struct lp_requests *requests,
                                                   const struct lp_coroutine *coroutine) {
    return lp_traveller_at(requests, coroutine->handle);
}

/* The coroutine is as it was before the resume. */
void lp_traveller_resume(struct lp_requests *requests, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine, uint64_t time);

/* Its slice ends. */
void lp_traveller_leave(struct lp_requests *requests, uint32_t thread,
                        const struct lp_coroutine *coroutine, uint64_t time);

/* It has been suspended at its stack since `time`. This may be told more than once. */
void lp_traveller_arrive(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                         uint64_t time);

void lp_traveller_see_sample(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                             uint32_t stack);
void lp_traveller_end(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                      enum lp_fate fate);
void lp_travellers_free(struct lp_requests *requests);

#endif
