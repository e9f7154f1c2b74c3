/* jumps.h: where the jumps in a function's bytecode land. */
#ifndef LP_LUA_JUMPS_H
#define LP_LUA_JUMPS_H

#include "src/lua/bytecode.h"

/* Whether some jump lands at a position. In a huge function only those nearby are seen. */
bool lp_is_jump_target(const struct lp_bytecode *code, int32_t position);

#endif
