#include "src/report/travellers.h"

#include "src/wire/stamp.h"

#define LEAST_EXPLAINED 200000 /* nanoseconds of a suspension */
#define FEW_WAKES 4            /* a coroutine that its caller drives more often is a generator */
#define SETTLING_WAKES 16
#define LEAST_WORK 100000 /* nanoseconds of CPU time */
#define CROWD 10000       /* coroutines */
#define MOST_WARM 65536

static inline uint32_t body_of(const struct lp_requests *requests,
                               const struct lp_coroutine *coroutine) {
    return lp_frame_of(requests->lens->names, coroutine->body)->function;
}

static inline struct lp_yield_place *place_at(struct lp_requests *requests, uint32_t number) {
    return lp_yield_place(&requests->handlers.yields, number);
}

static inline uint64_t birth_of(const struct lp_requests *requests,
                                const struct lp_coroutine *coroutine) {
    return LP_MAX(coroutine->born, requests->observer.model->window.begin);
}

/* Room */

struct lp_traveller *lp_traveller_unpack(struct lp_requests *requests,
                                         struct lp_traveller_slot *slot) {
    struct lp_traveller *own = requests->spares.count
                                   ? requests->spares.items[--requests->spares.count]
                                   : lp_alloc(sizeof *own);
    struct lp_spending trip = own->trip.spending, earlier = own->earlier.spending;
    lp_spending_clear(&trip);
    lp_spending_clear(&earlier);
    trip.cpu_ns = slot->cpu_ns;
    *own = (struct lp_traveller){{trip, .spans = slot->spans}, {earlier},
                                 .caller = slot->caller,       .turns = slot->turns,
                                 .is_whole = slot->is_whole,   .is_warm = slot->is_warm};
    return slot->full = own;
}

static void release(struct lp_requests *requests, struct lp_traveller_slot *slot) {
    *LP_APPEND(requests->spares) = slot->full;
    *slot = (struct lp_traveller_slot){0};
}

static void pack_if_new(struct lp_requests *requests, struct lp_traveller_slot *slot) {
    const struct lp_traveller *own = slot->full;
    if (own->place || own->name || own->trip.spending.count) return;
    release(requests, slot);
    *slot = (struct lp_traveller_slot){NULL,        own->trip.spending.cpu_ns, own->caller,
                                       own->turns,  (uint32_t)own->trip.spans, own->is_whole,
                                       own->is_warm};
}

/* Handlers */

static uint32_t rank_of(struct lp_requests *requests, uint32_t body, uint32_t stack,
                        bool is_sample) {
    return lp_routers_follow(&requests->handlers.routers, body, stack, is_sample)->rank;
}

/* The first stack stays, since a slow request is more likely to add a step than to begin with one.
 * But a router that is known only by its name calls its handler last. */
static void prefer(struct lp_requests *requests, uint32_t body, uint32_t *known, uint32_t stack,
                   bool is_sample) {
    if (!stack || stack == *known) return;
    const struct lp_handling *handling =
        lp_routers_follow(&requests->handlers.routers, body, stack, is_sample);
    uint32_t rank = handling->rank;
    if (!handling->key) return;
    if (!*known ||
        (rank && rank + (rank == LP_ROUTED_BY_NAME) > rank_of(requests, body, *known, is_sample)))
        *known = stack;
}

static uint32_t root_of(const struct lp_names *names, uint32_t stack) {
    while (lp_frame_of(names, stack)->caller) stack = lp_frame_of(names, stack)->caller;
    return lp_frame_of(names, stack)->function;
}

/* A sample that falls at a switch may have the stack of the other coroutine. */
static bool sample_tells_more(struct lp_requests *requests, struct lp_way way) {
    const struct lp_names *names = requests->lens->names;
    return rank_of(requests, way.body, way.sampled, true) >
               rank_of(requests, way.body, way.waited, false) &&
           root_of(names, way.sampled) == root_of(names, way.waited);
}

static inline struct lp_way way_of(struct lp_requests *requests,
                                   const struct lp_coroutine *coroutine, const struct lp_leg *leg) {
    const struct lp_traveller *own = lp_traveller_of(requests, coroutine);
    struct lp_way way = {body_of(requests, coroutine), own->name, own->idle, leg->waited,
                         leg->sampled};
    if (coroutine->label) way.name = lp_shown_as(requests->lens->names, coroutine);
    if (way.waited && way.sampled && !sample_tells_more(requests, way)) way.sampled = 0;
    return way;
}

/* A sample may have the callers of the request before, so the handler with most of them wins. */
void lp_traveller_see_sample(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                             uint32_t stack) {
    struct lp_routers *routers = &requests->handlers.routers;
    struct lp_leg *leg = &lp_traveller_of(requests, coroutine)->trip;
    uint32_t body = body_of(requests, coroutine), known = leg->sampled;
    struct lp_handling now = *lp_routers_follow(routers, body, stack, true);
    struct lp_handling before = *lp_routers_follow(routers, body, known, true);
    if (!known || now.rank <= LP_ROUTED_BY_NAME || now.rank != before.rank)
        prefer(requests, body, &leg->sampled, stack, true);
    else if (now.handler == before.handler)
        leg->votes++;
    else if (!leg->votes--)
        leg->sampled = stack;
    if (leg->sampled != known) leg->votes = 0;
}

/* The end of a request */

static uint64_t warm_key(const struct lp_requests *requests, const struct lp_coroutine *coroutine) {
    return lp_pair((uint32_t)coroutine->pid, body_of(requests, coroutine)) + 1;
}

static inline bool is_warm(const struct lp_requests *requests,
                           const struct lp_coroutine *coroutine) {
    uint64_t key = warm_key(requests, coroutine);
    return key == requests->last_warm || lp_map_get(&requests->warm, key);
}

static inline void make_warm(struct lp_requests *requests, const struct lp_coroutine *coroutine) {
    if (requests->last_warm == warm_key(requests, coroutine)) return;
    if (requests->warm.count == MOST_WARM) lp_map_free(&requests->warm);
    lp_map_put(&requests->warm, requests->last_warm = warm_key(requests, coroutine), 1);
}

static void tell(struct lp_requests *requests, struct lp_way way, const struct lp_request *request,
                 unsigned blame) {
    struct lp_handlers *handlers = &requests->handlers;
    if (request->end - request->begin <= requests->listener->least_ns ||
        blame == LP_BLAME_NOTHING || way.is_trip != lp_yields_is_idle(&handlers->yields, way.idle))
        return;
    uint32_t stack = way.sampled ? way.sampled : way.waited;
    requests->listener->found(
        requests->listener, request,
        way.name ? way.name
                 : lp_routers_follow(&handlers->routers, way.body, stack, true)->handler);
}

struct request_end {
    struct lp_window span;
    const struct lp_leg *leg;
    bool is_trip;
    unsigned blame;
};

static void end_request(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                        struct request_end ending) {
    const struct lp_traveller *own = lp_traveller_of(requests, coroutine);
    struct lp_way way = way_of(requests, coroutine, ending.leg);
    struct lp_request request = {coroutine->ordinal,
                                 coroutine->number,
                                 coroutine->pid,
                                 ending.span.begin,
                                 ending.span.end,
                                 ++requests->ended,
                                 .spans = ending.leg->spans,
                                 .spending = ending.leg->spending};
    way.is_trip = ending.is_trip;
    if (requests->listener) {
        tell(requests, way, &request, ending.blame);
        return;
    }
    struct lp_way_file *file = lp_handlers_file(&requests->handlers, way);
    lp_request_set_add(
        &file->set, requests->lens, &request,
        (struct lp_request_facts){ending.blame, !own->is_warm, lp_least_slow(requests)});
    if (!way.sampled) return;
    double samples = (double)(request.spending.cpu_ns + LP_MS / 1000) *
                     (double)LP_MAX(requests->observer.model->run.rate, 1) / LP_SECOND;
    if (samples < 1) file->unsampled += 1 / samples - 1;
}

/* Ends the leg `trip`, which becomes part of `earlier`. */
static inline void end_leg(struct lp_requests *requests, uint32_t body, struct lp_traveller *own) {
    lp_spending_merge(&own->earlier.spending, &own->trip.spending);
    lp_spending_clear(&own->trip.spending);
    if (own->trip.waited) prefer(requests, body, &own->earlier.waited, own->trip.waited, false);
    if (own->trip.sampled) prefer(requests, body, &own->earlier.sampled, own->trip.sampled, true);
    own->earlier.spans += own->trip.spans;
    own->trip.waited = own->trip.sampled = 0;
    own->trip_begin = own->trip.spans = own->passed = 0;
    own->has_strayed = own->has_paced = false;
}

/* Yields */

/* Nobody waits for the trip of a lone ticker, or for a routine that paces itself. */
static inline void end_trip(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                            struct lp_traveller *own, uint64_t time, unsigned blame) {
    const struct lp_yield_place *idle = place_at(requests, own->idle);
    if (!own->is_scheduled || own->has_paced || (idle->is_sleep && idle->keepers == 1))
        blame = LP_BLAME_NOTHING;
    if (own->trip_begin)
        end_request(requests, coroutine,
                    (struct request_end){{own->trip_begin - 1, time}, &own->trip, true, blame});
    if (own->has_returned) make_warm(requests, coroutine);
    own->name = 0;
    end_leg(requests, body_of(requests, coroutine), own);
}

static inline void come_back(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                             struct lp_traveller *own, uint64_t time) {
    struct lp_yield_place *idle = place_at(requests, own->idle);
    if (own->has_strayed) {
        unsigned relation = lp_yields_relate(&requests->handlers.yields, own->idle, own->place);
        bool works = (relation & LP_OTHER_WORKS) && (relation & LP_SAYS_IDLE);
        own->has_gone_round = true;
        idle->has_work |= works;
        idle->takes_input |= works && (relation & LP_SAYS_INPUT);
    }
    if (idle->is_pause && !own->has_strayed && own->trip.spending.cpu_ns < LEAST_WORK)
        own->trip_begin = 0; /* it looked for work, and found none */
    idle->trips++;
    requests->handlers.yields.bodies.items[idle->body].last = time;
    end_trip(requests, coroutine, own, time,
             idle->always_yields ? LP_BLAME_ANYTHING : LP_BLAME_RUNNING | LP_BLAME_SUSPENSIONS);
    own->has_returned = true;
    own->came = own->came_twice = 0;
}

/* A coroutine that finds more work does not yield at its idle place. That shows when it is in
 * another handler, or back at a place that most trips pass once. */
static bool has_new_work(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                         const struct lp_traveller *own, const struct lp_yield_place *place) {
    const struct lp_yield_place *idle = place_at(requests, own->idle);
    if (!own->trip.waited || !own->trip_begin || !idle->has_work || idle->always_yields)
        return false;
    if ((own->passed & place->bit) && !place->takes_lock &&
        place->trips_here > 2 * place->loops_here)
        return true;
    struct lp_routers *routers = &requests->handlers.routers;
    uint32_t body = body_of(requests, coroutine);
    struct lp_handling now = *lp_routers_follow(routers, body, coroutine->stack, false);
    const struct lp_handling *before = lp_routers_follow(routers, body, own->trip.waited, false);
    return now.rank > LP_ROUTED_BY_NAME && now.rank == before->rank &&
           now.handler != before->handler;
}

/* The last slice was shared by two trips, so its time is no reason to call the first slow. */
static void stray(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                  struct lp_traveller *own, uint32_t number, uint64_t time) {
    struct lp_yield_place *place = place_at(requests, number);
    if (own->has_returned && has_new_work(requests, coroutine, own, place)) {
        end_trip(requests, coroutine, own, time, LP_BLAME_SUSPENSIONS);
        own->trip_begin = time + 1;
    }
    place->trips_here += !(own->came & place->bit);
    place->loops_here += (own->came & ~own->came_twice & place->bit) != 0;
    own->came_twice |= own->came & place->bit;
    own->came |= place->bit;
    own->passed |= place->bit;
    own->has_strayed = true;
    if (place->is_pause && own->idle)
        own->has_paced |= (lp_yields_relate(&requests->handlers.yields, own->idle, number) &
                           LP_PAUSES_ALIKE) != 0;
    prefer(requests, body_of(requests, coroutine), &own->trip.waited, coroutine->stack, false);
}

/* A coroutine that found work at its start makes its first trip before it comes to its idle place.
 */
static void take_for_idle(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                          struct lp_traveller *own, uint32_t place, uint64_t time) {
    uint64_t born = birth_of(requests, coroutine);
    bool has_worked =
        own->idle && own->is_whole && !own->has_returned &&
        lp_yields_relate(&requests->handlers.yields, place, own->idle) & LP_OTHER_WORKS;
    if (own->idle) {
        struct lp_yield_place *left = place_at(requests, own->idle);
        left->keepers--;
        left->leavers += own->has_returned;
        left->births -= (double)born;
    }
    own->idle = place;
    own->has_returned = own->has_gone_round = false;
    place_at(requests, place)->keepers++;
    place_at(requests, place)->births += (double)born;
    end_leg(requests, body_of(requests, coroutine), own);
    if (has_worked)
        end_request(requests, coroutine,
                    (struct request_end){{born, time}, &own->earlier, true, LP_BLAME_NOTHING});
}

/* A place that no coroutine has come back to may be one of setting up. It gets some time first. */
static bool is_idler(struct lp_requests *requests, const struct lp_traveller *own, uint32_t place) {
    struct lp_yields *yields = &requests->handlers.yields;
    if (!own->idle) return true;
    bool is_repeated = place_at(requests, place)->is_repeated;
    if (is_repeated == place_at(requests, own->idle)->is_repeated)
        return lp_yields_relate(yields, place, own->idle) & LP_IS_IDLER;
    unsigned likely = LP_IS_IDLER | LP_SAYS_IDLE;
    if (!is_repeated)
        return (lp_yields_relate(yields, place, own->idle) & likely) == likely &&
               own->wakes < SETTLING_WAKES;
    return own->wakes >= SETTLING_WAKES || place_at(requests, place)->takes_input ||
           (lp_yields_relate(yields, own->idle, place) & likely) != likely;
}

/* The model tells a yield's stack only after the slice's end, so this may be called much later. */
LP_INLINE void arrive(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                      struct lp_traveller *own, uint64_t time) {
    if (own->yielded || !coroutine->has_yielded) return;
    uint32_t body = body_of(requests, coroutine);
    uint32_t number = lp_yields_number(&requests->handlers.yields, body, coroutine->stack);
    struct lp_yield_place *place = place_at(requests, number);
    place->is_repeated |= (own->visited & place->bit) != 0;
    own->yielded = time + 1;
    if (number == own->idle) {
        come_back(requests, coroutine, own, time);
    } else if (!place->is_final && is_idler(requests, own, number)) {
        take_for_idle(requests, coroutine, own, number, time);
        prefer(requests, body, &own->earlier.waited, coroutine->stack, false);
    } else {
        stray(requests, coroutine, own, number, time);
    }
    own->place = number;
}

void lp_traveller_arrive(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                         uint64_t time) {
    arrive(requests, coroutine, lp_traveller_of(requests, coroutine), time);
}

/* Resumes */

/* Steps towards the median, by long steps at first. */
static inline void note_length(struct lp_yield_place *place, uint64_t length) {
    uint64_t step = place->usual_ns / 16 + 1000;
    if (place->first_wakes < SETTLING_WAKES)
        step = place->first_wakes++ ? place->usual_ns / 2 + 1000 : length;
    if (length > place->usual_ns)
        place->usual_ns += LP_MIN(step, length - place->usual_ns);
    else
        place->usual_ns -= LP_MIN(step, place->usual_ns - length);
    place->longest_ns = LP_MAX(place->longest_ns, length);
}

LP_INLINE void wake(struct lp_requests *requests, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, struct lp_traveller *own, uint64_t time) {
    struct lp_yield_place *place = place_at(requests, own->place);
    struct lp_window span = {own->yielded - 1, time};
    struct lp_spending *spending =
        &(own->place == own->idle ? &own->earlier : &own->trip)->spending;
    uint64_t length = time - span.begin, delayed = 0;
    if (length > LP_MAX(place->usual_ns + place->usual_ns / 2, LEAST_EXPLAINED))
        delayed = lp_delays_explain(&requests->delays, thread, span, place->usual_ns, spending);
    lp_spending_add(spending,
                    (struct lp_spent){LP_PART_SUSPENDED, coroutine->stack, 0, 1, length - delayed});
    note_length(place, length);
    own->longest_ns = LP_MAX(own->longest_ns, length);
    own->visited |= place->bit;
    own->yielded = 0;
    own->wakes += own->wakes < UINT32_MAX;
    own->trip.spans++;
    if (own->place != own->idle) return;
    own->trip_begin = time + 1;
    own->is_warm |= own->has_returned && is_warm(requests, coroutine);
}

static void start(struct lp_requests *requests, const struct lp_thread *thread,
                  const struct lp_coroutine *coroutine, struct lp_traveller *own, uint64_t time) {
    struct lp_yield_body *body =
        LP_AT(requests->handlers.yields.bodies, body_of(requests, coroutine));
    if (!body->first) body->first = time + 1;
    own->is_whole = coroutine->state == LP_SUSPENDED && !coroutine->resumes;
    own->is_warm = is_warm(requests, coroutine);
    own->caller = thread->top;
}

/* One that has yielded is a task. What it resumes is part of its work. */
static inline bool is_within_task(const struct lp_model *model, uint32_t resumer) {
    return resumer && model->coroutines.items[resumer].has_yielded;
}

void lp_traveller_resume(struct lp_requests *requests, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine, uint64_t time) {
    const struct lp_model *model = requests->observer.model;
    struct lp_traveller *own = lp_traveller_of(requests, coroutine);
    struct lp_delayed_thread *delayed = lp_delays_of(&requests->delays, thread->handle);
    bool is_nested = is_within_task(model, thread->top);
    if (!is_nested) lp_delays_switch(&requests->delays, delayed, time, 0);
    if (thread->top && !is_nested)
        delayed->scheduler = model->coroutines.items[thread->top].ordinal;
    if (!coroutine->has_yielded) {
        start(requests, thread, coroutine, own, time);
    } else if (coroutine->state == LP_SUSPENDED) {
        arrive(requests, coroutine, own, LP_MAX(coroutine->since, model->window.begin));
        own->is_scheduled |=
            own->turns != requests->turns && !(is_nested && thread->top == own->caller);
        wake(requests, thread, coroutine, own, time);
    }
    requests->turns++;
    requests->last_turn = time;
}

void lp_traveller_leave(struct lp_requests *requests, uint32_t thread,
                        const struct lp_coroutine *coroutine, uint64_t time) {
    lp_traveller_of(requests, coroutine)->turns = requests->turns;
    if (coroutine->handle > CROWD)
        pack_if_new(requests, &requests->travellers.items[coroutine->handle]);
    if (!is_within_task(requests->observer.model, coroutine->resumer))
        lp_delays_switch(&requests->delays, lp_delays_of(&requests->delays, thread), time,
                         coroutine->body);
}

/* The end of a coroutine */

static unsigned blame_of_life(const struct lp_model *model, const struct lp_traveller *own) {
    if (own->is_scheduled) return LP_BLAME_ANYTHING;
    bool is_nested = own->caller < model->coroutines.count && is_within_task(model, own->caller);
    return own->wakes > FEW_WAKES || is_nested ? LP_BLAME_NOTHING
                                               : LP_BLAME_RUNNING | LP_BLAME_REPEATS;
}

/* What follows the last wake at an idle place is a trip only if it waited, as work does. */
static void end_life(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                     struct lp_traveller *own, uint64_t time) {
    if (own->has_strayed && !own->has_returned && own->idle)
        place_at(requests, own->idle)->escaped++;
    if (own->has_strayed && own->trip_begin && place_at(requests, own->idle)->is_repeated)
        end_request(requests, coroutine,
                    (struct request_end){{own->trip_begin - 1, time}, &own->trip, true});
    end_leg(requests, body_of(requests, coroutine), own);
    if (own->is_whole)
        end_request(requests, coroutine,
                    (struct request_end){{birth_of(requests, coroutine), time},
                                         &own->earlier,
                                         false,
                                         blame_of_life(requests->observer.model, own)});
    make_warm(requests, coroutine);
}

static uint64_t scheduled_until(struct lp_requests *requests, int32_t pid) {
    const struct lp_model *model = requests->observer.model;
    LP_EACH (thread, model->threads)
        if (thread->ordinal && thread->pid == pid &&
            lp_delays_is_idle(&requests->delays, thread, &thread->wait))
            return model->now;
    return requests->last_turn;
}

static void judge_waiter(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                         const struct lp_traveller *own) {
    struct lp_waiter waiter = {coroutine->stack,
                               own->place,
                               own->idle,
                               own->visited & place_at(requests, own->place)->bit,
                               own->wakes,
                               own->longest_ns,
                               birth_of(requests, coroutine),
                               own->yielded - 1,
                               scheduled_until(requests, coroutine->pid),
                               requests->observer.model->now};
    lp_stuck_judge(&requests->stuck, &requests->handlers.yields, &waiter, requests->threshold);
}

static void leave_idle_place(struct lp_requests *requests, const struct lp_traveller *own,
                             enum lp_fate fate, uint64_t time) {
    struct lp_yield_place *idle = place_at(requests, own->idle);
    idle->ended++;
    idle->passers += !own->has_gone_round && (own->visited & ~idle->bit);
    idle->finished += fate != LP_FATE_OUTLIVED;
    idle->ends += (double)time;
}

/* One that is closed where it yielded has not been woken, and so has finished nothing. */
void lp_traveller_end(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                      enum lp_fate fate) {
    struct lp_traveller *own = lp_traveller_of(requests, coroutine);
    bool has_exited = own->yielded && place_at(requests, own->place)->is_final;
    uint64_t time = has_exited ? own->yielded - 1 : requests->observer.model->now;
    if (has_exited) fate = LP_FATE_FINISHED;
    if (own->idle) leave_idle_place(requests, own, fate, time);
    if (has_exited || (!own->yielded && fate <= LP_FATE_FAILED)) {
        struct lp_yield_body *body =
            LP_AT(requests->handlers.yields.bodies, body_of(requests, coroutine));
        body->last = LP_MAX(body->last, time);
        end_life(requests, coroutine, own, time);
    } else if (own->yielded && fate == LP_FATE_OUTLIVED && own->is_scheduled && own->idle) {
        judge_waiter(requests, coroutine, own);
    }
    release(requests, &requests->travellers.items[coroutine->handle]);
}

static void free_traveller(struct lp_traveller *own) {
    if (!own) return;
    lp_spending_free(&own->trip.spending);
    lp_spending_free(&own->earlier.spending);
    free(own);
}

void lp_travellers_free(struct lp_requests *requests) {
    LP_EACH (slot, requests->travellers) free_traveller(slot->full);
    LP_EACH (spare, requests->spares) free_traveller(*spare);
    free(requests->travellers.items);
    free(requests->spares.items);
    requests->travellers = (__typeof__(requests->travellers)){0};
    requests->spares = (__typeof__(requests->spares)){0};
}
