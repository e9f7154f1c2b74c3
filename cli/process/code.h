/* code.h: where the functions that have been seen on a process's Lua stacks lie in its memory.
 *
 * It turns the value of a register into a function, with no look at the process.
 */
#ifndef LP_PROCESS_CODE_H
#define LP_PROCESS_CODE_H

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/lua/function.h"

#define LP_MAX_C_FUNCTIONS 65534

/* The addresses that an interpreter holds only while it runs one Lua function: those of its
 * instructions or, in a Lua that keeps no pc in a register, that of its constants. */
struct lp_code_range {
    uint64_t first, last;
    struct lp_lua_function function;
    const struct lp_lua_layout *layout;
    uint32_t id;                  /* in the names */
    uint32_t identity;            /* the same, whatever name it was called by */
    uint32_t first_era, last_era; /* in which it was seen here */
    bool is_reused;               /* another function was here before it */
};

struct lp_known_c_function {
    uint32_t id;      /* in the names; 0 if only its call sites name it */
    bool has_a_frame; /* it has been seen on a C stack, so it does not end in a tail call */
};

/* The machine code that LuaJIT has made of one path. */
struct lp_known_trace {
    uint64_t code;
    uint32_t size, number;
    uint64_t state; /* the main thread of its Lua, with the runtime's tag */
};

/* Start it zeroed. */
struct lp_known_code {
    /* An era ends when new code may have taken over the addresses of Lua functions. */
    uint32_t era;
    uint64_t era_began, era_checked; /* when that was noticed, and last looked for */
    bool misses_loads;               /* so eras go by the clock, and code may change within one */
    LP_ARRAY(struct lp_code_range) ranges; /* by address; those of past eras too */
    struct lp_map positions; /* for the caller: what it has worked out about addresses in them */
    LP_ARRAY(struct lp_known_c_function) c_functions;
    struct lp_map c_numbers; /* an address to a place in `c_functions` plus 1 */
    LP_ARRAY(struct lp_known_trace) traces;
    struct lp_map listed_traces; /* those, by a hash of their state and number */
    uint64_t next_trace_search;
};

void lp_code_add_lua(struct lp_known_code *code, const struct lp_lua_layout *layout,
                     struct lp_memory *memory, const struct lp_lua_function *function, uint32_t id,
                     uint32_t identity);

/* NULL if the address is in none of this era. It lasts until the next is added. */
const struct lp_code_range *lp_code_range_at(const struct lp_known_code *code, uint64_t address);

/* Whether the range's function is sure to have been there at a time in the recent past. */
bool lp_code_was_there(const struct lp_known_code *code, const struct lp_code_range *range,
                       uint64_t time);

void lp_code_begin_era(struct lp_known_code *code, uint64_t now);

/* Returns the function's number, or 0 if there are too many. */
uint32_t lp_code_add_c(struct lp_known_code *code, uint64_t address, uint32_t id);

/* NULL if the address is in none. */
const struct lp_known_trace *lp_code_trace_at(const struct lp_known_code *code, uint64_t address);

void lp_code_free(struct lp_known_code *code);

#endif
