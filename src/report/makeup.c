#include "src/report/makeup.h"

#include <string.h>

#include "src/report/spots.h"
#include "src/wire/stamp.h"

#define MAX_SAMPLES 8192
#define MAX_SITES 128
#define SLIGHT 25 /* a part of its own needs one in so many of the whole */
#define SAMPLING_ERROR (10 * LP_MS)

/* Of each pair the heavier stays, with the weight of both. */
static void halve(struct lp_weighted_samples *samples) {
    struct lp_weighted_sample *all = samples->items;
    for (size_t i = 0; i < samples->count / 2; i++) {
        struct lp_weighted_sample a = all[2 * i], b = all[2 * i + 1];
        all[i] = a.cpu_ns > b.cpu_ns ? a : b;
        all[i].cpu_ns = a.cpu_ns + b.cpu_ns;
    }
    samples->count /= 2;
}

void lp_makeup_add_sample(struct lp_makeup *makeup, struct lp_weighted_sample sample) {
    if (makeup->samples.count == MAX_SAMPLES) halve(&makeup->samples);
    sample.cpu_ns++;
    *LP_APPEND(makeup->samples) = sample;
}

void lp_makeup_add_pause(struct lp_makeup *makeup, struct lp_weighted_sample pause) {
    if (makeup->pauses.count == MAX_SAMPLES) halve(&makeup->pauses);
    *LP_APPEND(makeup->pauses) = pause;
}

static struct lp_site_waits *waits_at(struct lp_makeup *makeup, uint32_t site) {
    LP_EACH (known, makeup->waits)
        if (known->site == site) return known;
    if (site && makeup->waits.count >= MAX_SITES) return waits_at(makeup, 0);
    struct lp_site_waits *added = LP_APPEND(makeup->waits);
    *added = (struct lp_site_waits){site};
    return added;
}

void lp_makeup_add_waits(struct lp_makeup *makeup, const struct lp_site_waits *waits) {
    struct lp_site_waits *sum = waits_at(makeup, waits->site);
    makeup->asleep_ns += waits->tally.total_ns;
    sum->tally.count += waits->tally.count;
    sum->tally.total_ns += waits->tally.total_ns;
    sum->delays_others |= waits->delays_others;
    if (waits->tally.max_ns <= sum->tally.max_ns) return;
    sum->tally.max_ns = waits->tally.max_ns;
    sum->worst_end = waits->worst_end;
    free(sum->target);
    sum->target = waits->target && sum->site ? lp_copy(waits->target) : NULL;
}

void lp_makeup_clear(struct lp_makeup *makeup) {
    LP_EACH (waits, makeup->waits) free(waits->target);
    makeup->samples.count = makeup->pauses.count = makeup->waits.count = makeup->asleep_ns = 0;
}

void lp_makeup_free(struct lp_makeup *makeup) {
    lp_makeup_clear(makeup);
    free(makeup->samples.items);
    free(makeup->pauses.items);
    free(makeup->waits.items);
    *makeup = (struct lp_makeup){0};
}

/* The frames that both have. A function that they share on different lines keeps that of `a`. */
static uint32_t common_stack(const struct lp_names *names, uint32_t a, uint32_t b) {
    while (a != b) {
        const struct lp_frame *left = lp_frame_of(names, a), *right = lp_frame_of(names, b);
        if (left->caller == right->caller && left->function == right->function) break;
        if (left->depth >= right->depth) a = left->caller;
        if (right->depth >= left->depth) b = right->caller;
    }
    return a;
}

static void join(const struct lp_names *names, struct lp_part *rest, struct lp_part part) {
    rest->stack = rest->total_ns ? common_stack(names, rest->stack, part.stack) : part.stack;
    rest->total_ns += part.total_ns;
    rest->count += part.count;
}

/* The samples that one function leads, and the heaviest stack at their heaviest line. */
struct group {
    uint64_t weight;
    uint64_t heaviest; /* the sums of that line and of that stack, as a pair */
    struct lp_weighted_sample sample;
};

struct groups {
    struct group *items;
    size_t count, capacity;
};

/* Adds a sample to a sum in microseconds. */
static void weigh(struct lp_map *sums, uint64_t key, const struct lp_weighted_sample *sample) {
    uint64_t sum = lp_map_get(sums, key) + sample->cpu_ns / 1000 + 1;
    lp_map_put(sums, key, (uint32_t)LP_MIN(sum, UINT32_MAX));
}

static int heaviest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct group *)a)->weight, ((const struct group *)b)->weight);
}

static struct groups group_samples(const struct lp_weighted_samples *samples,
                                   struct lp_lens *lens) {
    struct groups groups = {0};
    struct lp_map numbers = {0}, stacks = {0}, lines = {0}, estimates = {0};
    LP_EACH (sample, *samples) {
        uint64_t line = lp_spot_key(lens->names, LP_BY_LINE, lp_lead_frame(lens, sample->stack));
        weigh(&stacks, sample->stack, sample);
        weigh(&lines, line, sample);
        if (sample->estimated) weigh(&estimates, line, sample);
    }
    LP_EACH (sample, *samples) {
        uint32_t lead = lp_lead_frame(lens, sample->stack);
        uint32_t leader = lp_frame_of(lens->names, lead)->function;
        uint64_t line = lp_spot_key(lens->names, LP_BY_LINE, lead);
        if (!lp_map_get(&numbers, leader)) lp_map_put(&numbers, leader, (uint32_t)groups.count + 1);
        struct group *group = LP_AT(groups, lp_map_get(&numbers, leader) - 1);
        uint64_t sums = lp_pair(lp_map_get(&lines, line), lp_map_get(&stacks, sample->stack));
        group->weight += sample->cpu_ns;
        if (sums <= group->heaviest) continue;
        group->heaviest = sums;
        group->sample = *sample;
        group->sample.estimated = lp_is_estimate(
            (struct lp_amount){lp_map_get(&lines, line), lp_map_get(&estimates, line)});
    }
    lp_map_free(&numbers);
    lp_map_free(&stacks);
    lp_map_free(&lines);
    lp_map_free(&estimates);
    LP_SORT(groups, heaviest_first);
    return groups;
}

/* Samples by where they were: in the collector itself, in a finalizer, or in neither. */
struct sorted_samples {
    struct lp_weighted_samples collector, finalizers, others;
};

static struct sorted_samples sort_samples(const struct lp_makeup *makeup,
                                          const struct lp_names *names) {
    struct sorted_samples sorted = {0};
    LP_EACH (each, makeup->samples) {
        struct lp_weighted_sample sample = *each;
        uint32_t remark = lp_collector_frame(names, sample.stack);
        struct lp_weighted_samples *list = !remark                  ? &sorted.others
                                           : remark == sample.stack ? &sorted.collector
                                                                    : &sorted.finalizers;
        if (list == &sorted.collector) sample.stack = lp_frame_of(names, remark)->caller;
        *LP_APPEND(*list) = sample;
    }
    return sorted;
}

static uint64_t weight_of(const struct lp_weighted_samples *samples) {
    uint64_t sum = 0;
    LP_EACH (sample, *samples) sum += sample->cpu_ns;
    return sum;
}

/* Pauses are exact. Samples stand in where they see far more: in a pause that is not over, or in a
 * collector that is not hooked. */
static struct lp_part collector_part(const struct lp_makeup *makeup,
                                     const struct sorted_samples *sorted,
                                     struct lp_makeup_context context) {
    uint64_t exact = weight_of(&makeup->pauses), in_finalizers = weight_of(&sorted->finalizers);
    uint64_t sampled = weight_of(&sorted->collector) + in_finalizers;
    bool is_exact = sampled <= 2 * exact + SAMPLING_ERROR;
    struct lp_part part = {LP_PART_GC,
                           .total_ns = LP_MIN(is_exact ? exact : sampled, context.cpu_ns)};
    struct groups groups = group_samples(2 * in_finalizers > part.total_ns ? &sorted->finalizers
                                         : is_exact                        ? &makeup->pauses
                                                                           : &sorted->collector,
                                         context.lens);
    if (groups.count) part.stack = groups.items->sample.stack;
    free(groups.items);
    return part;
}

static void add_cpu(struct lp_parts *parts, const struct lp_weighted_samples *samples,
                    struct lp_makeup_context context, uint64_t least) {
    struct groups groups = group_samples(samples, context.lens);
    struct lp_part rest = {LP_PART_CPU, context.fallback, .estimated = true};
    long double weight = 0;
    uint64_t given = 0;
    LP_EACH (group, groups) weight += group->weight;
    LP_EACH (group, groups) {
        struct lp_part part = {LP_PART_CPU, group->sample.stack,
                               (uint64_t)(context.cpu_ns * (group->weight / weight)),
                               .estimated = group->sample.estimated};
        if (part.total_ns < least) {
            join(context.lens->names, &rest, part);
            continue;
        }
        *LP_APPEND(*parts) = part;
        given += part.total_ns;
    }
    if (!groups.count || rest.total_ns)
        rest.total_ns = context.cpu_ns - LP_MIN(given, context.cpu_ns);
    else if (given) /* what rounding has left */
        parts->items[parts->count - 1].total_ns += context.cpu_ns - given;
    if (rest.total_ns) *LP_APPEND(*parts) = rest;
    free(groups.items);
}

static void add_waits(struct lp_parts *parts, const struct lp_makeup *makeup,
                      struct lp_makeup_context context, uint64_t least) {
    struct lp_part rest = {LP_PART_WAIT};
    const char *rest_call = NULL;
    LP_EACH (waits, makeup->waits) {
        const struct lp_wait_site *site = lp_site_at(context.sites, waits->site);
        const char *call = site->call ? site->call : "";
        struct lp_part part = {LP_PART_WAIT, site->stack ? site->stack : context.fallback,
                               waits->tally.total_ns, waits->tally.count,
                               .estimated = !site->stack && context.fallback};
        if (part.total_ns < least) {
            rest_call = !rest_call || strcmp(rest_call, call) == 0 ? call : "";
            join(context.lens->names, &rest, part);
            continue;
        }
        part.call = lp_copy(call);
        part.target = lp_copy(waits->target ? waits->target : "");
        *LP_APPEND(*parts) = part;
    }
    if (!rest_call) return;
    rest.call = lp_copy(rest_call);
    rest.target = lp_copy("");
    *LP_APPEND(*parts) = rest;
}

struct lp_parts lp_makeup_parts(const struct lp_makeup *makeup, struct lp_makeup_context context) {
    struct lp_parts parts = {0};
    uint64_t whole = context.cpu_ns + makeup->asleep_ns;
    struct sorted_samples sorted = sort_samples(makeup, context.lens->names);
    struct lp_part collector = collector_part(makeup, &sorted, context);
    if (collector.total_ns > whole / SLIGHT) {
        *LP_APPEND(parts) = collector;
        context.cpu_ns -= collector.total_ns;
    }
    add_cpu(&parts, &sorted.others, context, LP_MIN(whole, 4 * context.cpu_ns) / SLIGHT);
    add_waits(&parts, makeup, context, LP_MIN(whole, 4 * makeup->asleep_ns) / SLIGHT);
    lp_parts_sort(&parts);
    free(sorted.collector.items);
    free(sorted.finalizers.items);
    free(sorted.others.items);
    return parts;
}

static bool has_function(const struct lp_names *names, uint32_t stack, uint32_t function) {
    while (stack && lp_frame_of(names, stack)->function != function)
        stack = lp_frame_of(names, stack)->caller;
    return stack != 0;
}

static bool is_in_most(const struct lp_makeup *makeup, const struct lp_names *names,
                       uint32_t function) {
    size_t count = 0;
    LP_EACH (sample, makeup->samples) count += has_function(names, sample->stack, function);
    return 4 * count >= 3 * makeup->samples.count;
}

/* Two callers of one helper are two culprits. One caller of two helpers, of which now this and now
 * that is heavier, is one. The callers beyond the nearest only tell how it was reached. */
uint64_t lp_makeup_culprits(const struct lp_makeup *makeup, struct lp_lens *lens, uint32_t stack) {
    uint32_t found[2] = {0, 0};
    stack = lp_lead_frame(lens, stack);
    uint32_t leader = lp_frame_of(lens->names, stack)->function;
    bool users_only = lp_is_users(lens, leader);
    for (size_t count = 0; stack && count < LP_COUNT(found);
         stack = lp_frame_of(lens->names, stack)->caller) {
        uint32_t function = lp_frame_of(lens->names, stack)->function;
        if (function != found[0] && (!users_only || lp_is_users(lens, function)) &&
            is_in_most(makeup, lens->names, function))
            found[count++] = function;
    }
    return lp_pair(found[0] ? found[0] : leader, found[1]);
}

uint64_t lp_pause_culprit(struct lp_lens *lens, uint32_t stack) {
    uint32_t lead = lp_lead_frame(lens, stack);
    if (lp_asks_to_collect(lens->names, stack)) return lp_pair(lead, 0);
    return lp_collector_frame(lens->names, stack) ? lp_frame_of(lens->names, lead)->function : 0;
}
