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

struct samples {
    const struct lp_timed_sample *items;
    size_t count;
};

static uint32_t heaviest_leader(struct samples samples, struct lp_lens *lens) {
    struct lp_map sums = {0};
    uint32_t heaviest = 0, most = 0;
    LP_EACH (each, samples) {
        uint32_t function = leader(lens, each->sample.stack);
        uint32_t sum = weigh(&sums, function, each->sample.cpu_ns);
        if (sum <= most) continue;
        most = sum;
        heaviest = function;
    }
    lp_map_free(&sums);
    return heaviest;
}

static struct lp_blame heaviest_stack(struct samples samples, struct lp_lens *lens,
                                      uint32_t function) {
    struct lp_map sums = {0};
    struct lp_blame blame = {0};
    uint32_t most = 0;
    LP_EACH (each, samples) {
        const struct lp_sample *sample = &each->sample;
        if (leader(lens, sample->stack) != function) continue;
        uint32_t sum = weigh(&sums, sample->stack, sample->cpu_ns);
        if (sum <= most) continue;
        most = sum;
        blame = (struct lp_blame){sample->stack, sample->flags & LP_SAMPLE_ESTIMATED};
    }
    lp_map_free(&sums);
    return blame;
}

static bool has_function(const struct lp_names *names, uint32_t stack, uint32_t function) {
    while (stack && lp_frame_of(names, stack)->function != function)
        stack = lp_frame_of(names, stack)->caller;
    return stack != 0;
}

static bool is_in_most(struct samples samples, const struct lp_names *names, uint32_t function) {
    size_t count = 0;
    LP_EACH (each, samples) count += has_function(names, each->sample.stack, function);
    return 4 * count >= 3 * samples.count;
}

/* Two callers of one helper are two culprits. One caller of two helpers, of which now this and now
 * that is heavier, is one. The callers beyond the nearest only tell how it was reached. */
static uint64_t culprits(struct samples samples, struct lp_lens *lens, uint32_t stack) {
    uint32_t found[2] = {0, 0};
    stack = lp_lead_frame(lens, stack);
    bool users_only = lp_is_users(lens, lp_frame_of(lens->names, stack)->function);
    for (size_t count = 0; stack && count < LP_COUNT(found);
         stack = lp_frame_of(lens->names, stack)->caller) {
        uint32_t function = lp_frame_of(lens->names, stack)->function;
        if (function != found[0] && (!users_only || lp_is_users(lens, function)) &&
            is_in_most(samples, lens->names, function))
            found[count++] = function;
    }
    return lp_pair(found[0], found[1]);
}

struct lp_blame lp_stretch_blame(const struct lp_stretch *stretch, struct lp_lens *lens,
                                 uint64_t begin) {
    size_t first = stretch->count;
    while (first && stretch->items[first - 1].time >= begin) first--;
    if (first == stretch->count) return (struct lp_blame){0};
    struct samples samples = {stretch->items + first, stretch->count - first};
    struct lp_blame blame = heaviest_stack(samples, lens, heaviest_leader(samples, lens));
    blame.culprits = culprits(samples, lens, blame.stack);
    return blame;
}
