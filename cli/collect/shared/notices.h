/* notices.h: turns what the library could not do into warnings. */
#ifndef LP_COLLECT_SHARED_NOTICES_H
#define LP_COLLECT_SHARED_NOTICES_H

#include "cli/collect/shared/shared.h"

/* Follows the name of a process. */
#define LP_HIDDEN_SWITCH_TEXT                                                                      \
    "switches C stacks under Lua, in a way that luaprof cannot follow. Its fibers are not "        \
    "recorded, and time whose fiber is unknown has no stack; `luaprof dump` lists them."

lp_payload_reader lp_read_notice;

#endif
