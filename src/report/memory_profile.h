/* memory_profile.h: the collector's time, and allocated or live bytes, as a profile. */
#ifndef LP_REPORT_MEMORY_PROFILE_H
#define LP_REPORT_MEMORY_PROFILE_H

#include "src/report/memory_use.h"
#include "src/report/profile.h"

/* After the replay that `use` observed, into `names`. */
struct lp_profile lp_profile_of_memory(const struct lp_memory_use *use, struct lp_names *names,
                                       enum lp_memory_cost cost);

/* The sentence that heads such a profile, for the caller to free. */
char *lp_memory_profile_heading(const struct lp_memory_use *use, enum lp_memory_cost cost,
                                uint64_t total);

#endif
