/* readings.h: a thread's Lua stacks as they were read around the present, and the search among
 * them for the callers of a capture's tip. */
#ifndef LP_COLLECT_MERGE_READINGS_H
#define LP_COLLECT_MERGE_READINGS_H

#include "cli/collect/merge/state.h"
#include "cli/collect/queue/tip.h"

struct lp_kept_reading {
    uint64_t time, state;
    uint32_t stack;
    uint32_t function; /* the lp_function_key of its innermost Lua function, or 0 */
    uint32_t root;     /* the same of its outermost frame */
    int32_t line;
    uint32_t body; /* of its coroutine, once the merge has come to it */
    union lp_reading_facts facts;
    uint8_t flags;
    bool is_explained; /* a capture has found the thread at the same place */
    bool has_stood_in; /* for a capture that told too little */
};

/* What the readings are searched for: one of this thread's present coroutine, near this time. */
struct lp_search {
    struct lp_merge *merge;
    struct lp_merged_thread *thread;
    uint64_t time;
};

/* The same for a function under each name that it is called by. */
uint32_t lp_function_key(const struct lp_names *names, uint32_t function);

/* For each reading, when the merge comes to it. `payer` is its coroutine, or 0. */
void lp_readings_pass(const struct lp_search *search, const struct lp_item *item, uint32_t payer);

/* The nearest reading that ends as the tip does, or NULL. */
const struct lp_kept_reading *lp_reading_like(const struct lp_search *search,
                                              const struct lp_tip *tip);

/* For a tip in some C function that no reading is like: the nearest in any that is called from
 * there, or NULL. A function may be seen at work and still end in a tail call. */
const struct lp_kept_reading *lp_reading_in_callee(const struct lp_search *search,
                                                   const struct lp_tip *tip);

/* The stack up to a function, from the nearest reading that has it anywhere, or else from the last
 * one on any thread; or 0. */
uint32_t lp_reading_through(const struct lp_search *search, uint32_t function);

/* A reading to stand in for a tip that tells too little; NULL if there is none. Readings and
 * captures are drawn from the same run. So the places that lately were read more often than they
 * were captured are those that the captures could not tell. */
const struct lp_kept_reading *lp_reading_left_over(const struct lp_search *search,
                                                   const struct lp_tip *tip);

#endif
