/* requests_observer.c: hands the model's events to the travellers, and notes what their time goes
 * to. */
#include "src/report/travellers.h"

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    struct lp_requests *requests = (struct lp_requests *)observer;
    lp_traveller_resume(requests, thread, coroutine, observer->model->now);
    if (coroutine->state == LP_SUSPENDED) requests->resumed = coroutine->ordinal;
}

static void on_slice_end(struct lp_observer *observer, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine) {
    lp_traveller_leave((struct lp_requests *)observer, thread->handle, coroutine,
                       observer->model->now);
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    struct lp_requests *requests = (struct lp_requests *)observer;
    lp_traveller_resume(requests, &observer->model->threads.items[slice->thread], coroutine,
                        slice->begin);
    struct lp_leg *trip = &lp_traveller_of(requests, coroutine)->trip;
    trip->spending.cpu_ns += slice->end - slice->begin;
    trip->spans += slice->end > slice->begin;
    lp_traveller_leave(requests, slice->thread, coroutine, slice->end);
}

/* The time of a coroutine is also that of those which resumed it. */
#define EACH_LEG(leg, requests, coroutine)                                                         \
    for (uint32_t lp_at = (coroutine)->handle;                                                     \
         lp_at && ((leg) = &lp_traveller_at(requests, lp_at)->trip);                               \
         lp_at = (requests)->observer.model->coroutines.items[lp_at].resumer)

static void spend(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                  struct lp_spent spent) {
    struct lp_leg *leg;
    EACH_LEG(leg, requests, coroutine) lp_spending_add(&leg->spending, spent);
}

static void spend_asleep(struct lp_requests *requests, const struct lp_coroutine *coroutine,
                         const struct lp_span *span) {
    uint64_t length = span->end - span->begin;
    uint64_t noise = lp_delays_noise(&requests->delays, span->end);
    uint32_t site = span->wait ? lp_site_number(&requests->sites, span->wait) : 0;
    struct lp_leg *leg;
    spend(requests, coroutine, (struct lp_spent){LP_PART_WAIT, span->stack, site, 1, length});
    lp_traveller_see_sample(requests, coroutine, span->stack);
    EACH_LEG(leg, requests, coroutine)
    leg->spending.doubt_ns = LP_MAX(leg->spending.doubt_ns, LP_MIN(noise, length));
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    struct lp_requests *requests = (struct lp_requests *)observer;
    struct lp_traveller *own = lp_traveller_of(requests, coroutine);
    uint64_t length = span->end - span->begin;
    struct lp_leg *leg;
    own->trip.spans += length && span->state != LP_SUSPENDED;
    if (span->state == LP_ON_CPU) {
        EACH_LEG(leg, requests, coroutine) leg->spending.cpu_ns += length;
    } else if (span->state == LP_SUSPENDED) {
        if (requests->resumed != coroutine->ordinal)
            lp_traveller_arrive(requests, coroutine, span->begin);
        requests->resumed = 0;
    } else if (span->state == LP_UNKNOWN) {
        own->is_whole = false;
        own->trip_begin = own->yielded = 0;
    } else if (span->state == LP_RESUMING || !length) {
        return;
    } else if (lp_is_held_back(&observer->model->threads.items[coroutine->thread], span->state)) {
        spend(requests, coroutine, (struct lp_spent){LP_PART_RUNNABLE, .ns = length});
    } else {
        spend_asleep(requests, coroutine, span);
    }
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    lp_delays_see_span(&((struct lp_requests *)observer)->delays, thread, span);
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_requests *requests = (struct lp_requests *)observer;
    const struct lp_coroutine *coroutine = sample->coroutine;
    if (!thread || !sample->stack) return;
    lp_delays_see_sample(&requests->delays, thread, sample->stack, sample->cpu_ns + 1);
    if (!coroutine || !coroutine->thread) return;
    spend(requests, coroutine,
          (struct lp_spent){LP_PART_CPU, sample->stack, .ns = sample->cpu_ns + 1});
    lp_traveller_see_sample(requests, coroutine, sample->stack);
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    (void)thread;
    if (coroutine)
        spend((struct lp_requests *)observer, coroutine,
              (struct lp_spent){LP_PART_GC, pause->stack, .ns = pause->cpu_ns});
}

static void on_poll(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_wait *wait) {
    struct lp_requests *requests = (struct lp_requests *)observer;
    if (!lp_delays_see_wait(&requests->delays, thread, wait)) return;
    requests->turns++;
    requests->last_turn = observer->model->now;
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    on_poll(observer, thread, &thread->wait);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    lp_delays_end_thread(&((struct lp_requests *)observer)->delays, thread);
}

/* A job may take its name off before its coroutine is idle again. */
static void on_rename(struct lp_observer *observer, const struct lp_coroutine *coroutine) {
    if (coroutine->label)
        lp_traveller_of((struct lp_requests *)observer, coroutine)->name =
            lp_shown_as(&observer->model->names, coroutine);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    lp_traveller_end((struct lp_requests *)observer, coroutine, fate);
}

void lp_requests_settle(struct lp_requests *requests) {
    if (requests->is_settled) return;
    requests->is_settled = true;
    lp_travellers_free(requests);
    lp_handlers_settle(&requests->handlers);
}

static void on_finish(struct lp_observer *observer) {
    lp_requests_settle((struct lp_requests *)observer);
}

void lp_requests_init(struct lp_requests *requests, struct lp_model *model, struct lp_lens *lens,
                      uint64_t threshold) {
    *requests = (struct lp_requests){.observer = {.thread_span = on_thread_span,
                                                  .coroutine_span = on_coroutine_span,
                                                  .resume = on_resume,
                                                  .slice_end = on_slice_end,
                                                  .whole_slice = on_whole_slice,
                                                  .sample = on_sample,
                                                  .pause = on_pause,
                                                  .rename = on_rename,
                                                  .wait_end = on_wait_end,
                                                  .poll = on_poll,
                                                  .thread_end = on_thread_end,
                                                  .coroutine_end = on_coroutine_end,
                                                  .finish = on_finish},
                                     .lens = lens,
                                     .threshold = threshold,
                                     .handlers = {.routers.lens = lens, .yields.lens = lens},
                                     .delays = {model, lens, threshold},
                                     .sites.names = &model->names};
    lp_model_observe(model, &requests->observer);
}

void lp_requests_look(struct lp_requests *requests) {
    LP_EACH (coroutine, requests->observer.model->coroutines)
        if (coroutine->ordinal && coroutine->state == LP_SUSPENDED)
            lp_traveller_arrive(requests, coroutine, coroutine->since);
}

void lp_requests_free(struct lp_requests *requests) {
    lp_travellers_free(requests);
    lp_handlers_free(&requests->handlers);
    lp_delays_free(&requests->delays);
    lp_sites_free(&requests->sites);
    lp_findings_free(&requests->stuck);
    lp_map_free(&requests->warm);
}
