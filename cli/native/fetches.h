/* fetches.h: whether an interpreter is about to fetch an instruction, and through which register.
 */
#ifndef LP_NATIVE_FETCHES_H
#define LP_NATIVE_FETCHES_H

#include "cli/native/elves.h"

/* A bit for each register that the next few machine instructions read four bytes through, or add 4
 * to, before they change it in any other way. */
uint32_t lp_fetching_registers(const struct lp_code_spot *spot);

#endif
