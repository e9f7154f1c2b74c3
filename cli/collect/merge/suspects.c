#include "cli/collect/merge/suspects.h"

#include "cli/collect/merge/coroutines.h"

#define MAX_VISITS 16384 /* coroutines of one state, in one survey */

/* One that is known to be held is still looked at, since the program may let go of it. */
void lp_suspects_pick(struct lp_suspects *suspects, const struct lp_image *image, uint32_t global,
                      size_t most, uint32_t *cursor) {
    const struct lp_merge *merge = (struct lp_merge *)suspects;
    const struct lp_known_coroutine *known = merge->coroutines.items;
    uint32_t handle = *cursor;
    if (!image->merged) return;
    if (!handle || known[handle].global != global ||
        lp_map_get(&image->merged->coroutines, known[handle].address) != handle)
        handle = lp_map_get(&image->merged->states, global);
    for (int visits = 0; handle && visits < MAX_VISITS && most; visits++) {
        const struct lp_coroutine *each = &merge->model->coroutines.items[handle];
        if (each->state == LP_SUSPENDED &&
            each->since + LP_SURVEY_INTERVAL < merge->lanes->merged) {
            *LP_APPEND(suspects->all) = (struct lp_suspect){known[handle].address, image->token,
                                                            each->ordinal, each->since, handle};
            most--;
        }
        handle = known[handle].next;
    }
    *cursor = handle;
}

static void settle(struct lp_merge *merge, const struct lp_suspect *suspect) {
    const struct lp_coroutine *coroutine = &merge->model->coroutines.items[suspect->handle];
    if (coroutine->ordinal != suspect->ordinal || coroutine->since != suspect->since) return;
    struct lp_merged_image *image = lp_merged_image_with(merge, suspect->image_token);
    if (image && !lp_map_get(&image->censuses, merge->coroutines.items[suspect->handle].global))
        lp_coroutine_exists(merge, image, suspect->handle, suspect->exists, suspect->settled);
}

void lp_suspects_settle(struct lp_merge *merge) {
    struct lp_suspect *all = merge->suspects.all.items;
    size_t done = 0;
    while (done < merge->suspects.all.count && all[done].time <= merge->lanes->merged)
        settle(merge, &all[done++]);
    if (!done) return;
    merge->suspects.all.count -= done;
    memmove(all, all + done, merge->suspects.all.count * sizeof *all);
}
