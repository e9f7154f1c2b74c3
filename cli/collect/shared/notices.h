/* notices.h: turns what the library could not do into warnings. */
#ifndef LP_COLLECT_SHARED_NOTICES_H
#define LP_COLLECT_SHARED_NOTICES_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_notice;

#endif
