/* calls.h: reads the record of a slow call, which may have slept. */
#ifndef LP_COLLECT_SHARED_CALLS_H
#define LP_COLLECT_SHARED_CALLS_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_wait;

#endif
