/* tips.h: works out from a capture what its thread was running.
 *
 * The C stack is unwound as far as the innermost Lua function, and no further: the frames beyond it
 * are known from readings of the Lua stack.
 */
#ifndef LP_COLLECT_PEEK_TIPS_H
#define LP_COLLECT_PEEK_TIPS_H

#include "cli/collect/peek/capture.h"
#include "cli/collect/peek/interpreters.h"
#include "cli/collect/peek/peek.h"
#include "cli/collect/queue/tip.h"

/* Start it zeroed. */
struct lp_tip_finder {
    struct lp_elves elves;
    lp_interpreters interpreters;
    struct lp_unwinding unwinding;
};

/* Returns a tip for the caller to free, and adds to the sample's `flags`. The track has an image.
 */
struct lp_tip *lp_find_tip(struct lp_tip_finder *finder, struct lp_peek *peek,
                           const struct lp_track *track, const struct lp_capture *capture,
                           unsigned *flags);

void lp_tip_finder_free(struct lp_tip_finder *finder);

#endif
