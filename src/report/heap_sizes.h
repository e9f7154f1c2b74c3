/* heap_sizes.h: the size at which each Lua heap was last seen. */
#ifndef LP_REPORT_HEAP_SIZES_H
#define LP_REPORT_HEAP_SIZES_H

#include "src/model/model.h"

struct lp_heap_sizes {
    struct lp_observer observer;
    LP_ARRAY(uint64_t) bytes;
    struct lp_map index; /* a heap's number and its process to a place in `bytes` plus 1 */
};

void lp_heap_sizes_init(struct lp_heap_sizes *sizes, struct lp_model *model);

/* 0 if it has not been seen. The next Lua state may take over the number, so it can be reset. */
uint64_t *lp_heap_size(struct lp_heap_sizes *sizes, int32_t pid, uint32_t heap);

/* Of the open Lua states of a process, or with 0 of all. */
uint64_t lp_heap_total(struct lp_heap_sizes *sizes, int32_t pid);

/* Forgets the heaps of states that are closed. */
void lp_heap_sizes_prune(struct lp_heap_sizes *sizes);

void lp_heap_sizes_free(struct lp_heap_sizes *sizes);

#endif
