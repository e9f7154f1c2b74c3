/* blocks.h: where the units of an elf's unwind tables start. Each is a function, or a part of one,
 * so they tell functions apart in a file that has no symbols. The file is untrusted. */
#ifndef LP_NATIVE_BLOCKS_H
#define LP_NATIVE_BLOCKS_H

#include <gelf.h>

#include "src/base/alloc.h"

typedef LP_ARRAY(uint64_t) lp_code_blocks;

/* Adds them in order of address. Start `blocks` zeroed, and free its `items`. */
void lp_code_blocks_read(lp_code_blocks *blocks, Elf *elf);

#endif
