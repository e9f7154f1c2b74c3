/* annotations.h: reads the counters, game frames and names that a program gives, and the
 * zones of its GPU. */
#ifndef LP_COLLECT_SHARED_ANNOTATIONS_H
#define LP_COLLECT_SHARED_ANNOTATIONS_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_count, lp_read_gauge, lp_read_name, lp_read_thread_name;
lp_payload_reader lp_read_game_frame, lp_read_gpu_zone;

#endif
