#include "src/report/stretch.h"

#define MAX_SAMPLES 8192

/* Of each pair the heavier stays, with the weight of both. */
static void halve(struct lp_stretch *stretch) {
    for (size_t i = 0; i < stretch->count / 2; i++) {
        struct lp_timed_sample a = stretch->items[2 * i], b = stretch->items[2 * i + 1];
        stretch->items[i] = a.sample.cpu_ns > b.sample.cpu_ns ? a : b;
        stretch->items[i].sample.cpu_ns = a.sample.cpu_ns + b.sample.cpu_ns;
    }
    stretch->count /= 2;
}

void lp_stretch_add(struct lp_stretch *stretch, uint64_t time, const struct lp_sample *sample) {
    if (stretch->count == MAX_SAMPLES) halve(stretch);
    *LP_APPEND(*stretch) = (struct lp_timed_sample){time, *sample};
}

/* Adds a weight to a key, and returns the key's sum in microseconds. */
static uint32_t weigh(struct lp_map *sums, uint64_t key, uint64_t cpu_ns) {
    uint32_t sum = (uint32_t)LP_MIN(lp_map_get(sums, key) + cpu_ns / 1000 + 1, UINT32_MAX);
    lp_map_put(sums, key, sum);
    return sum;
}

static uint32_t leader(struct lp_lens *lens, uint32_t stack) {
    return lp_frame_of(lens->names, lp_lead_frame(lens, stack))->function;
}

struct lp_blame lp_stretch_blame(const struct lp_stretch *stretch, struct lp_lens *lens,
                                 uint64_t begin) {
    struct lp_map functions = {0}, stacks = {0};
    struct lp_blame blame = {0, false};
    uint32_t function = 0, most = 0, sum;
    size_t first = stretch->count;
    while (first && stretch->items[first - 1].time >= begin) first--;
    for (size_t i = first; i < stretch->count; i++) {
        const struct lp_sample *sample = &stretch->items[i].sample;
        if ((sum = weigh(&functions, leader(lens, sample->stack), sample->cpu_ns)) <= most)
            continue;
        most = sum;
        function = leader(lens, sample->stack);
    }
    most = 0;
    for (size_t i = first; i < stretch->count; i++) {
        const struct lp_sample *sample = &stretch->items[i].sample;
        if (leader(lens, sample->stack) != function ||
            (sum = weigh(&stacks, sample->stack, sample->cpu_ns)) <= most)
            continue;
        most = sum;
        blame = (struct lp_blame){sample->stack, sample->flags & LP_SAMPLE_ESTIMATED};
    }
    lp_map_free(&functions);
    lp_map_free(&stacks);
    return blame;
}
