#include "src/export/trace_detail.h"

#include "src/base/text.h"

/* There is room for so many states to each of these. */
#define STATES_AN_ANNOTATION 2
#define STATES_A_VALUE 4
#define STATES_A_LINE 8

#define STEPS 8 /* classes between two powers of two */

static size_t class_of(uint64_t length) {
    size_t shifts = 0;
    for (; length / 2 >= STEPS; length /= 2) shifts++;
    return shifts * STEPS + length;
}

static uint64_t shortest_of(size_t class) {
    return class < STEPS ? class : (uint64_t)(STEPS + class % STEPS) << (class / STEPS - 1);
}

bool lp_trace_keeps(struct lp_trace_detail *detail, uint64_t length) {
    detail->census.lengths[class_of(length)]++;
    detail->census.too_short += length < detail->shortest;
    return length >= detail->shortest;
}

static uint64_t shortest_kept(const struct lp_trace_census *census, uint64_t room) {
    for (size_t class = LP_LENGTH_CLASSES; class --; room -= census->lengths[class])
        if (census->lengths[class] > room) return shortest_of(class + 1);
    return 0;
}

static uint64_t grain_for(const struct lp_trace_census *census, struct lp_window window,
                          uint64_t room) {
    if (census->values <= room) return 0;
    return (window.end - window.begin) / LP_MAX(room / 3 / census->counters, 1) + 1;
}

void lp_trace_reduce(struct lp_trace_detail *detail, struct lp_plan *plan, uint64_t states) {
    const struct lp_trace_census *census = &detail->census;
    plan->coarse = lp_share_data(plan->rows.items, plan->rows.count, states);
    detail->plan = plan;
    detail->shortest = shortest_kept(census, states / STATES_AN_ANNOTATION);
    detail->counter_grain =
        grain_for(census, plan->observer.model->window, states / STATES_A_VALUE);
    detail->first_line = census->lines - LP_MIN(census->lines, states / STATES_A_LINE);
}

/* Frees both. */
static char *join(char *text, char *part) {
    char *both = text ? lp_format("%s, %s", text, part) : lp_copy(part);
    free(text);
    free(part);
    return both;
}

char *lp_trace_shortfall(const struct lp_trace_detail *detail) {
    char *text = detail->plan ? lp_plan_shortfall(detail->plan) : NULL;
    if (detail->shortest)
        text = join(
            text, lp_format("no zones, frames, stalls, pauses or start-ups under %s (%s left out)",
                            lp_show_time(detail->shortest).text,
                            lp_show_count(detail->census.too_short).text));
    if (detail->counter_grain)
        text = join(text, lp_format("only a counter's lowest, highest and last value of each %s",
                                    lp_show_time(detail->counter_grain).text));
    if (detail->first_line)
        text = join(text, lp_format("the last %s of %s lines of the log",
                                    lp_show_count(detail->census.lines - detail->first_line).text,
                                    lp_show_count(detail->census.lines).text));
    return text;
}
