#include "src/report/findings.h"

#include <string.h>

#include "src/wire/mix.h"

/* To rank leaks among stalls, a leaked coroutine counts as this many nanoseconds of stall. */
#define LEAK_WEIGHT 250000
#define UNHELD_WEIGHT 50000
#define BYTE_WEIGHT 10         /* and a byte of growth as this many */
#define ERROR_WEIGHT 100000000 /* for each binary digit of the number of coroutines that failed */

const char *lp_finding_kind_name(enum lp_finding_kind kind) {
    return (const char *[]){
        "blocked", "hog", "leak", "slow", "stuck", "gc", "growth", "error"}[kind];
}

const char *lp_finding_kind_label(enum lp_finding_kind kind) {
    return (const char *[]){
        "BLOCKED", "HOG", "LEAK", "SLOW", "STUCK", "GC", "GROWTH", "ERROR"}[kind];
}

const char *lp_part_kind_name(enum lp_part_kind kind) {
    return (const char *[]){"cpu", "wait", "runnable", "gc", "suspended"}[kind];
}

static bool is_called(const struct lp_names *names, uint32_t stack, enum lp_origin origin,
                      const char *name) {
    const struct lp_function *function = lp_function_of(names, lp_frame_of(names, stack)->function);
    return function->origin == origin && strcmp(lp_text_of(names, function->name), name) == 0;
}

uint32_t lp_collector_frame(const struct lp_names *names, uint32_t stack) {
    while (stack && !is_called(names, stack, LP_FROM_NOWHERE, LP_COLLECTOR))
        stack = lp_frame_of(names, stack)->caller;
    return stack;
}

bool lp_asks_to_collect(const struct lp_names *names, uint32_t stack) {
    return is_called(names, stack, LP_FROM_C, "collectgarbage");
}

static int largest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_part *)a)->total_ns,
                         ((const struct lp_part *)b)->total_ns);
}

void lp_parts_sort(struct lp_parts *parts) {
    LP_SORT(*parts, largest_first);
}

void lp_parts_free(struct lp_parts *parts) {
    LP_EACH (part, *parts) {
        free(part->call);
        free(part->target);
    }
    free(parts->items);
    *parts = (struct lp_parts){0};
}

static char *copy_if_any(const char *text) {
    return text ? lp_copy(text) : NULL;
}

struct lp_finding lp_finding_copy(const struct lp_finding *finding) {
    struct lp_finding copy = *finding;
    copy.call = copy_if_any(finding->call);
    copy.target = copy_if_any(finding->target);
    copy.message = copy_if_any(finding->message);
    copy.parts = (struct lp_parts){0};
    LP_EACH (part, finding->parts) {
        struct lp_part *own = LP_APPEND(copy.parts);
        *own = *part;
        own->call = copy_if_any(part->call);
        own->target = copy_if_any(part->target);
    }
    return copy;
}

void lp_finding_free(struct lp_finding *finding) {
    free(finding->call);
    free(finding->target);
    free(finding->message);
    lp_parts_free(&finding->parts);
}

static uint64_t key_of(const struct lp_finding *finding) {
    return lp_mix(lp_mix(lp_pair(finding->kind, finding->share > 0), 0), finding->key);
}

void lp_findings_add(struct lp_findings *findings, struct lp_finding cases) {
    uint64_t key = key_of(&cases);
    uint32_t number = lp_map_get(&findings->index, key);
    if (!number) {
        *LP_APPEND(findings->list) = cases;
        lp_map_put(&findings->index, key, (uint32_t)findings->list.count);
        return;
    }
    struct lp_finding *known = &findings->list.items[number - 1], lesser = cases;
    if (cases.tally.max_ns > known->tally.max_ns) {
        lesser = *known;
        *known = cases;
    }
    known->tally.count += lesser.tally.count;
    known->tally.total_ns += lesser.tally.total_ns;
    known->is_held |= lesser.is_held;
    known->may_time_out |= lesser.may_time_out;
    known->confirmed = known->is_held && !known->may_time_out;
    known->per_second += lesser.per_second;
    known->share = LP_MAX(known->share, lesser.share);
    known->bytes += lesser.bytes;
    known->woken += lesser.woken;
    known->started += lesser.started;
    known->ended += lesser.ended;
    known->span_ns = LP_MAX(known->span_ns, lesser.span_ns);
    lp_finding_free(&lesser);
}

static uint64_t weight(const struct lp_finding *finding) {
    if (finding->kind == LP_FOUND_ERROR)
        return ERROR_WEIGHT * (uint64_t)(64 - __builtin_clzll(finding->tally.count));
    if (finding->kind == LP_FOUND_GROWTH) return finding->bytes * BYTE_WEIGHT;
    if (finding->kind != LP_FOUND_LEAK) return finding->tally.total_ns;
    return finding->tally.count * (finding->is_held ? LEAK_WEIGHT : UNHELD_WEIGHT);
}

/* What a stall cost its own requests comes after all else, and what any code cost others last. */
static int echo_rank(const struct lp_finding *finding) {
    return lp_only_tells_cost(finding) + (finding->cause == LP_PART_RUNNABLE);
}

static int worst_first(const void *a, const void *b) {
    if (echo_rank(a) != echo_rank(b)) return echo_rank(a) - echo_rank(b);
    return LP_DESCENDING(weight(a), weight(b));
}

void lp_findings_sort(struct lp_findings *findings) {
    LP_SORT(findings->list, worst_first);
    lp_map_free(&findings->index);
}

void lp_findings_free(struct lp_findings *findings) {
    LP_EACH (finding, findings->list) lp_finding_free(finding);
    free(findings->list.items);
    lp_map_free(&findings->index);
    *findings = (struct lp_findings){0};
}
