/* samples.h: the events that measure: samples, counts of instructions, and counters. */
#ifndef LP_MODEL_SAMPLES_H
#define LP_MODEL_SAMPLES_H

#include "src/model/entities.h"

/* A sample's callers may have been read this much later than it was taken. */
#define LP_CALLERS_AHEAD (30 * LP_MS)

lp_applier lp_on_sample, lp_on_weight, lp_on_counter;
lp_applier lp_on_stack_instructions, lp_on_thread_instructions;

/* Tells of the time of coroutines that no sample came for. */
void lp_samples_end(struct lp_model *model);

#endif
