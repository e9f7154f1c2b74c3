/* model.h: turns events into spans of state, in a stream.
 *
 * It holds only what is alive. Every output observes it. Each entity's spans touch, and cover its
 * life within the window exactly. Any order of events is accepted: an end without a start is how
 * a gap, a fork or a segment begins.
 */
#ifndef LP_MODEL_MODEL_H
#define LP_MODEL_MODEL_H

#include "src/model/lives.h"

void lp_model_init(struct lp_model *model, struct lp_window window);
void lp_model_observe(struct lp_model *model, struct lp_observer *observer);

/* The event's stack must be in the model's names. Events after the window are ignored. */
void lp_model_apply(struct lp_model *model, const struct lp_event *event);

/* Ends all that is alive, at `time` or at the window's end. */
void lp_model_finish(struct lp_model *model, uint64_t time);

/* Gives the events that would bring a new model to this one's present. */
void lp_model_snapshot(const struct lp_model *model, struct lp_sink *sink);

/* Forgets the Luas of processes that have ended, but for the last. */
void lp_model_forget_runtimes(struct lp_model *model);

void lp_model_free(struct lp_model *model);

/* The function by which a coroutine is shown. */
static inline uint32_t lp_shown_as(const struct lp_names *names,
                                   const struct lp_coroutine *coroutine) {
    return lp_frame_of(names, coroutine->label ? coroutine->label : coroutine->body)->function;
}

/* Defines on_whole_slice, for an observer whose inlined on_coroutine_span is all that it needs. */
#define LP_SLICE_AS_SPANS                                                                          \
    static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine, \
                               const struct lp_whole_slice *slice) {                               \
        struct lp_span before = {LP_MAX(coroutine->since, observer->model->window.begin),          \
                                 slice->begin, LP_SUSPENDED, coroutine->stack, NULL};              \
        struct lp_span within = {slice->begin, slice->end, LP_ON_CPU, 0, NULL};                    \
        on_coroutine_span(observer, coroutine, &before);                                           \
        on_coroutine_span(observer, coroutine, &within);                                           \
    }

#endif
