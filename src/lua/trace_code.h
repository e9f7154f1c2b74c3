/* trace_code.h: which instruction of a trace's IR a piece of its machine code was made from. */
#ifndef LP_LUA_TRACE_CODE_H
#define LP_LUA_TRACE_CODE_H

#include "src/lua/alignment.h"
#include "src/lua/trace_ir.h"

/* Whether the machine code of an instruction is a call. */
bool lp_ir_calls(struct lp_ir ir);

/* The ref for the byte at `offset`, which is in the stretch of `snapshot`. Clears `exact` in
 * doubt. `alignment` is room to work in. */
uint32_t lp_trace_ref_at(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint32_t offset, struct lp_alignment *alignment, bool *exact);

#endif
