/* descriptions.h: the long records that describe sources, functions and stacks.
 *
 * Sources, functions and stacks are described once and then named by their place in the thread's
 * cache. The launcher keeps a copy of each cache, so a later description replaces an earlier one
 * on both sides. Place 0 means none. A stack is described as
 *
 *   STACK_BEGIN { [ [SOURCE] FUNCTION ] FRAME } STACK_END              innermost frame first
 *
 * Instructions are counted in shared memory, so that a kill or an exec loses none. Each place has a
 * counter, which only rises. A counted stack's STACK_END says from which value on it is that
 * stack's.
 */
#ifndef LP_WIRE_DESCRIPTIONS_H
#define LP_WIRE_DESCRIPTIONS_H

#include <stdint.h>

#define LP_CACHE_PLACES 4032 /* as many 8-byte keys as fit in a chunk, rounded down */
#define LP_MAX_SOURCE 24576  /* longer chunk names are cut; both count the NUL */
#define LP_MAX_NAME 128

/* Text: the chunk name, as Lua holds it. */
struct lp_long_source {
    uint32_t place;
};

/* `source` is 0 for a C function. Text: a C function's name in package.loaded. */
struct lp_long_function {
    uint32_t place, source;
    int32_t defined;
    uint32_t shape;
};

/* `function` is 0 for frames left out. Text: the name at the call site. */
struct lp_long_frame {
    uint32_t function;
    int32_t line;
};

struct lp_long_stack_end {
    uint32_t place;
    uint32_t caller;       /* the place of a stack that lies beyond the frames, or 0 */
    uint64_t counted_from; /* plus 1; 0 for a stack that is not counted */
};

#endif
