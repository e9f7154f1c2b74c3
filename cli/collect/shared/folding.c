#include "cli/collect/shared/folding.h"

#include "src/wire/mix.h"

static uint64_t key_of(uint64_t address, uint32_t stack) {
    return lp_mix(lp_mix(address, 0), stack);
}

struct lp_folded_slices *lp_fold_find(struct lp_fold *fold, uint32_t stack) {
    uint32_t number = lp_map_get(&fold->index, key_of(fold->open, stack));
    if (!number) {
        *LP_APPEND(fold->all) = (struct lp_folded_slices){fold->open, .stack = stack};
        lp_map_put(&fold->index, key_of(fold->open, stack), number = (uint32_t)fold->all.count);
    }
    return fold->latest = &fold->all.items[number - 1];
}

static int by_last_end(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_folded_slices *)b)->last_end,
                         ((const struct lp_folded_slices *)a)->last_end);
}

static void queue_slices(struct lp_track *track, const struct lp_folded_slices *slices,
                         uint64_t begin) {
    uint64_t end = begin + slices->total_ns;
    struct lp_event rest = {end, LP_EVENT_FOLDED, .stack = slices->stack,
                            .value = slices->count - 1, .extra = slices->longest_ns};
    lp_track_push(track, LP_QUEUE_THREAD, (struct lp_item){begin, slices->address, LP_ITEM_RESUME});
    if (rest.value) lp_track_push(track, LP_QUEUE_THREAD, lp_event_item(rest));
    lp_track_push(track, LP_QUEUE_THREAD,
                  (struct lp_item){end, slices->address, LP_ITEM_YIELD, .stack = slices->stack});
}

/* In the order of their ends, so that each coroutine is left at its true stack. The time outside
 * coroutines is spread before them, so the last one yields when it truly did. */
void lp_fold_flush(struct lp_fold *fold, struct lp_track *track) {
    uint64_t time = fold->begin, outside_ns = fold->end - fold->begin;
    LP_SORT(fold->all, by_last_end);
    LP_EACH (slices, fold->all) outside_ns -= slices->total_ns;
    LP_EACH (slices, fold->all) {
        time += outside_ns / fold->all.count;
        queue_slices(track, slices, time);
        time += slices->total_ns;
        lp_map_remove(&fold->index, key_of(slices->address, slices->stack));
    }
    if (fold->open)
        lp_track_push(track, LP_QUEUE_THREAD,
                      (struct lp_item){fold->open_since, fold->open, LP_ITEM_RESUME});
    fold->all.count = fold->open = 0;
    fold->latest = NULL;
}

void lp_fold_free(struct lp_fold *fold) {
    free(fold->all.items);
    lp_map_free(&fold->index);
}
