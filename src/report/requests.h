/* requests.h: follows each request, and notes where its time goes.
 *
 * A request is a coroutine's life or, for one that has an idle place (yields.h), a trip from there
 * and back. Each goes to its task's set (handlers.h).
 */
#ifndef LP_REPORT_REQUESTS_H
#define LP_REPORT_REQUESTS_H

#include "src/report/delays.h"
#include "src/report/handlers.h"
#include "src/report/stuck.h"

struct lp_request_listener {
    uint64_t least_ns;
    /* Once for each request that took longer. It is lent for the call. */
    void (*found)(struct lp_request_listener *, const struct lp_request *, uint32_t task);
};

struct lp_requests {
    struct lp_observer observer;
    struct lp_lens *lens;
    uint64_t threshold;
    struct lp_request_listener *listener; /* may be set; then nothing is filed */
    struct lp_handlers handlers;
    struct lp_delays delays;
    struct lp_sites sites;
    struct lp_findings stuck;
    LP_ARRAY(struct lp_traveller_slot) travellers; /* by coroutine handle */
    LP_ARRAY(struct lp_traveller *) spares;
    struct lp_map warm; /* a process and a body that have had a request */
    uint64_t last_warm; /* the last of those keys */
    uint64_t ended;     /* requests */
    uint32_t turns;     /* counts resumes and idle waits */
    uint64_t last_turn;
    uint64_t resumed; /* the coroutine whose resume has been seen, and its suspension not yet */
    bool is_settled;
};

/* `threshold` is that of stalls. */
void lp_requests_init(struct lp_requests *requests, struct lp_model *model, struct lp_lens *lens,
                      uint64_t threshold);

/* A slow request takes at least so much longer than the median. */
static inline uint64_t lp_least_slow(const struct lp_requests *requests) {
    return requests->threshold / 2;
}

/* On a model that is still being fed: ends the trips of the coroutines that are idle now. */
void lp_requests_look(struct lp_requests *requests);

/* Fills `handlers.list`, once. The finish does it too, but perhaps after another observer's. */
void lp_requests_settle(struct lp_requests *requests);

void lp_requests_free(struct lp_requests *requests);

#endif
