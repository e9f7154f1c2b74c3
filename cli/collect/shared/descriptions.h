/* descriptions.h: reads the records that describe stacks, texts and runtimes. */
#ifndef LP_COLLECT_SHARED_DESCRIPTIONS_H
#define LP_COLLECT_SHARED_DESCRIPTIONS_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_source, lp_read_target, lp_read_label, lp_read_function;
lp_payload_reader lp_read_stack_begin, lp_read_frame, lp_read_stack_end, lp_read_runtime;

#endif
