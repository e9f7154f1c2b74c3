/* names.h: reads why a coroutine failed, and whose code is running. */
#ifndef LP_COLLECT_SHARED_NAMES_H
#define LP_COLLECT_SHARED_NAMES_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_failure, lp_read_script, lp_read_handler;

#endif
