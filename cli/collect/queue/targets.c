#include "cli/collect/queue/targets.h"

uint32_t lp_target_add(struct lp_targets *targets, const char *text) {
    if (!text[0]) return 0;
    uint32_t number = targets->unused.count ? targets->unused.items[--targets->unused.count]
                                            : (uint32_t)LP_MAX(targets->all.count, 1);
    *LP_AT(targets->all, number) = (struct lp_kept_target){lp_copy(text), 1};
    return number;
}

void lp_target_release(struct lp_targets *targets, uint32_t number) {
    if (!number || --targets->all.items[number].references) return;
    free(targets->all.items[number].text);
    targets->all.items[number].text = NULL;
    *LP_APPEND(targets->unused) = number;
}

void lp_targets_free(struct lp_targets *targets) {
    LP_EACH (target, targets->all) free(target->text);
    free(targets->all.items);
    free(targets->unused.items);
}
