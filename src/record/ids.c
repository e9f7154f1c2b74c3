#include "src/record/ids.h"

#define SLACK 1024

uint32_t lp_ids_find_other(const struct lp_ids *ids, uint64_t id) {
    uint32_t number = lp_map_get(&ids->others, id);
    return number ? number : LP_UNDEFINED;
}

uint32_t lp_ids_define(struct lp_ids *ids, uint32_t id) {
    uint32_t number = lp_ids_find(ids, id);
    if (number != LP_UNDEFINED) return number;
    if (!ids->others.count && id / 2 < ids->rises + SLACK) {
        ids->rises++;
        return ids->last_kept = id;
    }
    number = ids->last_kept + (uint32_t)ids->others.count + 1;
    lp_map_put(&ids->others, id, number);
    return number;
}
