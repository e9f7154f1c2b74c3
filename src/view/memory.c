#include "src/view/memory.h"

#define MAX_PAUSES 20000

static uint64_t length_of(const struct lp_view_pause *pause) {
    return pause->end - pause->begin;
}

static int longest_first(const void *a, const void *b) {
    return LP_DESCENDING(length_of(a), length_of(b));
}

void lp_view_memory_pause(struct lp_view_memory *memory, struct lp_view_pause pause) {
    if (length_of(&pause) <= memory->too_short) return;
    *LP_APPEND(memory->pauses) = pause;
    if (memory->pauses.count < MAX_PAUSES) return;
    LP_SORT(memory->pauses, longest_first);
    memory->pauses.count /= 2;
    memory->too_short = length_of(&memory->pauses.items[memory->pauses.count]);
}

void lp_view_memory_finish(struct lp_view_memory *memory, const struct lp_model *model,
                           struct lp_sheet *sheet) {
    lp_view_samples_put(&memory->allocations, &sheet->parts[LP_PART_ALLOCATIONS]);
    for (uint32_t stack = 0; stack < model->live.count; stack++)
        if (model->live.items[stack])
            LP_PUT_NUMBERS(&sheet->parts[LP_PART_LIVE], stack, model->live.items[stack]);
    LP_EACH (pause, memory->pauses)
        LP_PUT_NUMBERS(&sheet->parts[LP_PART_PAUSES], pause->begin, length_of(pause),
                       (uint32_t)pause->pid, pause->thread_row, pause->coroutine_row);
    free(memory->allocations.list.items);
    free(memory->pauses.items);
}
