/* memory.h: the events of Lua's collector, and the bytes that stay allocated. */
#ifndef LP_MODEL_MEMORY_H
#define LP_MODEL_MEMORY_H

#include "src/model/entities.h"

lp_applier lp_on_pause, lp_on_pause_end, lp_on_steps, lp_on_collection, lp_on_live;

#endif
