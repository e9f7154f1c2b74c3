/* tarantool.h: finds the fiber that a state of Tarantool runs on, from outside.
 *
 * A fiber's stack holds the address of the fiber, and that holds an address on the stack. Each
 * thread has a "cord", which starts with the address of the running fiber and holds the
 * scheduler's.
 */
#ifndef LP_INSPECT_TARANTOOL_H
#define LP_INSPECT_TARANTOOL_H

#include "src/lua/memory.h"

/* What has been learnt of one cord. Start it zeroed. */
struct lp_cord {
    unsigned name_offset;
    uint64_t scheduler;
};

struct lp_found_fiber {
    bool is_parked;
    char name[256]; /* empty unless it tells something */
};

/* Returns false if `c_frame` is on no fiber's stack, as in any other host. */
bool lp_tarantool_fiber(struct lp_cord *cord, struct lp_memory *memory, uint64_t c_frame,
                        struct lp_found_fiber *found);

#endif
