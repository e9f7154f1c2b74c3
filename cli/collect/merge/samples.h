/* samples.h: makes CPU samples of readings and captures, which cli/collect/queue/tip.h explains. */
#ifndef LP_COLLECT_MERGE_SAMPLES_H
#define LP_COLLECT_MERGE_SAMPLES_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_reading, lp_take_capture;

#endif
