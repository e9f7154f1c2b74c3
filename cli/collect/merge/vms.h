/* vms.h: gives each Lua state its handle and its name. */
#ifndef LP_COLLECT_MERGE_VMS_H
#define LP_COLLECT_MERGE_VMS_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_vm, lp_take_in_vm;

/* The handle of the state whose key is the item's `global`, and which runs the item's `stack`. It
 * is added if it is new. 0 if there is no such key, or no room. */
uint32_t lp_vm_running(struct lp_merge *merge, struct lp_merged_image *image,
                       const struct lp_item *item);

/* Records whose sample it is, for one outside coroutines. */
void lp_vm_before_sample(struct lp_merge *merge, const struct lp_merged_thread *thread,
                         const struct lp_item *item);

/* For an LP_ITEM_HEAP. */
void lp_vm_note_heap(struct lp_merge *merge, const struct lp_merged_thread *thread,
                     const struct lp_item *item);

void lp_end_vm(struct lp_merge *merge, struct lp_merged_image *image, uint32_t key, uint64_t time);
void lp_end_vms(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time);

#endif
