/* failures.h: records why coroutines fail.
 *
 * Only the first few messages of each cause are kept, and then one a second. So each error is
 * judged here, while its message is at hand.
 */
#ifndef LP_COLLECT_MERGE_FAILURES_H
#define LP_COLLECT_MERGE_FAILURES_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_failure;

void lp_failures_free(struct lp_merge *merge);

#endif
