#include "src/serve/gathering.h"

#define MOST_ROWS 100000

static uint64_t key_of(const struct lp_cost_row *row) {
    uint64_t key =
        lp_mix(lp_mix(lp_pair((uint32_t)row->pid, row->stack), 0), (uintptr_t)row->remark);
    key = lp_mix(key, lp_pair(row->native, row->detail));
    return lp_mix(key, row->is_live ? UINT64_MAX : row->task);
}

void lp_gathering_add(struct lp_gathering *gathering, struct lp_cost_row cost) {
    uint32_t number = lp_map_get(&gathering->index, key_of(&cost));
    if (!number && gathering->rows.count >= MOST_ROWS) {
        cost.task = LP_SEVERAL_TASKS;
        cost.stack = cost.native = 0;
        cost.remark = "(further stacks)";
        number = lp_map_get(&gathering->index, key_of(&cost));
    }
    if (!number) {
        *LP_APPEND(gathering->rows) = cost;
        lp_map_put(&gathering->index, key_of(&cost), (uint32_t)gathering->rows.count);
        return;
    }
    struct lp_cost_row *row = &gathering->rows.items[number - 1];
    if (cost.count > 0 && row->task != cost.task)
        row->task = row->count > 0 ? LP_SEVERAL_TASKS : cost.task;
    row->count += cost.count;
    row->amount += cost.amount;
    row->live += cost.live;
}

void lp_gathering_keep(struct lp_gathering *gathering, const struct lp_map *pids,
                       const struct lp_map *more_pids) {
    size_t kept = 0;
    lp_map_free(&gathering->index);
    LP_EACH (row, gathering->rows) {
        if (!lp_map_get(pids, (uint32_t)row->pid) && !lp_map_get(more_pids, (uint32_t)row->pid))
            continue;
        gathering->rows.items[kept++] = *row;
        lp_map_put(&gathering->index, key_of(row), (uint32_t)kept);
    }
    gathering->rows.count = kept;
}

void lp_gathering_free(struct lp_gathering *gathering) {
    free(gathering->rows.items);
    lp_map_free(&gathering->index);
}
