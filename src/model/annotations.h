/* annotations.h: the part of the model that holds what the program says of itself: zones and
 * gauges. */
#ifndef LP_MODEL_ANNOTATIONS_H
#define LP_MODEL_ANNOTATIONS_H

#include "src/model/entities.h"

lp_applier lp_on_zone, lp_on_zone_end, lp_on_gpu_zone, lp_on_gauge, lp_on_game_frame, lp_on_log;

/* Ends all zones of the coroutine, or if that is NULL, of the thread. */
void lp_zones_end(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  enum lp_zone_ending ending);

/* Ends the zones of a suspended coroutine at its last yield, as it was never going to go on. */
void lp_zones_drop(struct lp_model *model, struct lp_coroutine *coroutine);

/* Tells each gauge's value. */
void lp_gauges_repeat(const struct lp_model *model);

#endif
