/* landmarks.h: what both a trace's machine code and its IR show plainly. Each processor has a file
 * that finds it in the machine code. */
#ifndef LP_LUA_LANDMARKS_H
#define LP_LUA_LANDMARKS_H

#include <stdint.h>

#define LP_LANDMARK_BYTES 15 /* that are read for one instruction */

enum lp_landmark {
    LP_MARK_NONE,
    LP_MARK_CALL,
    LP_MARK_GUARD,
    LP_MARK_STORE,
    LP_MARK_ADD, /* these five are of floating point */
    LP_MARK_SUBTRACT,
    LP_MARK_MULTIPLY,
    LP_MARK_DIVIDE,
    LP_MARK_ROUND,
    LP_MARK_SUM,
    LP_MARK_BITS,
};

/* Of the instruction at `*offset` in a trace of `size` bytes. Moves `*offset` past it. `bytes`
 * starts with it, and is padded with zeros to twice LP_LANDMARK_BYTES. */
enum lp_landmark lp_landmark_in(const uint8_t *bytes, uint32_t *offset, uint32_t size);

#endif
