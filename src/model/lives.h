/* lives.h: the changes of state of threads and coroutines. */
#ifndef LP_MODEL_LIVES_H
#define LP_MODEL_LIVES_H

#include "src/model/entities.h"

/* The two commonest events. */
void lp_model_resume(struct lp_model *model, uint64_t time, uint32_t thread, uint32_t coroutine);
void lp_model_yield(struct lp_model *model, uint64_t time, uint32_t coroutine, uint32_t stack);

/* The same as a resume and then a yield, but quicker. */
void lp_model_slice(struct lp_model *model, const struct lp_whole_slice *slice);

/* Takes in any event but a fact, and gives it to its applier. */
void lp_lives_apply(struct lp_model *model, const struct lp_event *event, lp_applier *applier);

/* Starts a new span, within a long pause for the collector or after it. */
void lp_lives_set_collecting(struct lp_model *model, struct lp_thread *thread, bool is_collecting);

/* Ends all that is alive, at `time`. */
void lp_lives_end(struct lp_model *model, uint64_t time);

lp_applier lp_on_thread, lp_on_thread_name, lp_on_thread_end, lp_on_under_way, lp_on_cpu, lp_on_gap;
lp_applier lp_on_wait, lp_on_wait_end, lp_on_poll, lp_on_depth;
lp_applier lp_on_coroutine, lp_on_coroutine_name, lp_on_coroutine_end, lp_on_held;
lp_applier lp_on_resume, lp_on_enter, lp_on_folded, lp_on_yield;

#endif
