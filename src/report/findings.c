#include "src/report/findings.h"

#include "src/wire/mix.h"

/* To rank leaks among stalls, a leaked coroutine counts as this many nanoseconds of stall. */
#define LEAK_WEIGHT 250000
#define UNCONFIRMED_WEIGHT 50000

const char *lp_finding_kind_name(enum lp_finding_kind kind) {
    return kind == LP_FOUND_BLOCKED ? "blocked" : kind == LP_FOUND_HOG ? "hog" : "leak";
}

void lp_finding_free(const struct lp_finding *finding) {
    free(finding->call);
    free(finding->target);
}

static uint64_t key_of(const struct lp_finding *finding) {
    return lp_mix(lp_mix(finding->kind, 0), finding->key);
}

bool lp_findings_have(const struct lp_findings *findings, const struct lp_finding *cases) {
    return lp_map_get(&findings->index, key_of(cases)) != 0;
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
    known->confirmed |= lesser.confirmed;
    known->per_second += lesser.per_second;
    lp_finding_free(&lesser);
}

static uint64_t weight(const struct lp_finding *finding) {
    if (finding->kind != LP_FOUND_LEAK) return finding->tally.total_ns;
    return finding->tally.count * (finding->confirmed ? LEAK_WEIGHT : UNCONFIRMED_WEIGHT);
}

static int worst_first(const void *a, const void *b) {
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
