/* suspects.h: the one question that the merge asks of a source: whether coroutines that have long
 * been suspended still exist.
 *
 * The merge picks them in its past, and the source looks at them in the present. So an answer holds
 * only for one that turns out not to have been resumed in between.
 */
#ifndef LP_COLLECT_QUEUE_SUSPECTS_H
#define LP_COLLECT_QUEUE_SUSPECTS_H

#include "cli/collect/queue/lanes.h"

#define LP_SURVEY_INTERVAL (50 * LP_MS)

struct lp_suspect {
    uint64_t address; /* of its lua_State */
    uint64_t image_token;
    uint64_t ordinal, since; /* the coroutine, and the suspension that it was in */
    uint32_t handle;
    /* The answer: */
    bool exists;
    uint64_t time;    /* of the look */
    uint64_t settled; /* see lp_heap_settled */
};

struct lp_suspects {
    LP_ARRAY(struct lp_suspect) all; /* oldest first */
    /* Adds up to `most` of one global state. It goes on from `*cursor`, which starts at 0. */
    void (*pick)(struct lp_suspects *suspects, const struct lp_image *image, uint32_t global,
                 size_t most, uint32_t *cursor);
};

#endif
