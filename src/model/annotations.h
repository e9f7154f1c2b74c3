/* annotations.h: the part of the model that holds what the program says of itself: zones and
 * gauges. */
#ifndef LP_MODEL_ANNOTATIONS_H
#define LP_MODEL_ANNOTATIONS_H

#include "src/model/model.h"

/* Takes in an event from LP_EVENT_ZONE on. Either entity may be NULL; the CPU time of both has
 * been charged. */
void lp_annotations_apply(struct lp_model *model, struct lp_thread *thread,
                          struct lp_coroutine *coroutine, const struct lp_event *event);

/* Adds CPU time to the zones that are open on a thread. */
void lp_zones_charge(struct lp_model *model, const struct lp_thread *thread, uint64_t ns);

/* Ends all zones of the coroutine, or if that is NULL, of the thread. */
void lp_zones_end(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  enum lp_zone_ending ending);

/* Ends the zones of a suspended coroutine at its last yield, as it was never going to go on. */
void lp_zones_drop(struct lp_model *model, struct lp_coroutine *coroutine);

/* Tells each gauge's value. */
void lp_gauges_repeat(const struct lp_model *model);

#endif
