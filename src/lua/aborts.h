/* aborts.h: which code LuaJIT failed to compile, and why.
 *
 * LuaJIT leaves three signs. Its *penalty cache* has the last 64 loops and functions at which a
 * trace was given up, with the number of the error. After about ten failures it *blacklists* one,
 * by changing its bytecode. A branch that keeps failing gets a trace that only leaves for the
 * interpreter. `memory` is checked, never NULL.
 */
#ifndef LP_LUA_ABORTS_H
#define LP_LUA_ABORTS_H

#include "src/lua/bytecode.h"

/* Recordings store these. Those below LP_ABORT_OWN are LuaJIT's errors, the same since 2015. */
enum lp_abort_reason {
    LP_ABORT_BYTECODE = 7, /* that it cannot compile, and that is not in the loop itself */
    LP_ABORT_OWN = 64,
    LP_ABORT_NONE = LP_ABORT_OWN, /* it has been compiled after all */
    LP_ABORT_FORGOTTEN,           /* blacklisted, and no longer in the cache */
    LP_ABORT_BRANCH,
    LP_ABORT_CLOSURE,
    LP_ABORT_UPVALUE,
    LP_ABORT_VARARG,
    LP_ABORT_FUNCTION_OFF,
    LP_ABORT_ALL_OFF,
    LP_ABORT_REASONS
};

struct lp_abort {
    uint32_t reason;         /* enum lp_abort_reason */
    uint32_t start, culprit; /* positions in the function; the same if no bytecode is to blame */
};

/* Offsets from the global state, learnt on the way. Start them at 0. */
struct lp_compiler_offsets {
    uint16_t flags, penalties;
};

#define LP_PENALTIES 64

struct lp_penalty {
    uint64_t pc; /* of the loop, or of the function's header; 0 in an empty entry */
    uint32_t error;
};

/* Returns false while the cache has never had an entry, or if it cannot be found. */
bool lp_jit_penalties(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t global,
                      struct lp_compiler_offsets *offsets, struct lp_penalty out[LP_PENALTIES]);

/* Whether the compiler is known to be off, as after `jit.off()`. */
bool lp_jit_is_off(struct lp_memory *memory, uint64_t global, struct lp_compiler_offsets *offsets);

/* The start of the bytecode of the function that has `pc`, or 0. */
uint64_t lp_jit_code_around(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            uint64_t pc);

/* These return false if there is no such sign. */
bool lp_abort_of_penalty(const struct lp_bytecode *code, struct lp_penalty penalty,
                         struct lp_abort *abort);
bool lp_abort_of_branch(const struct lp_bytecode *code, uint64_t pc, struct lp_abort *abort);

/* The first loop or header at or after position `from` that is blacklisted or switched off. */
bool lp_abort_of_blacklist(const struct lp_bytecode *code, uint32_t from, struct lp_abort *abort);

#endif
