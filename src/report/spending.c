#include "src/report/spending.h"

#define MOST_STACKS 32

static void drop_smallest_stack(struct lp_spending *spending) {
    struct lp_spent *smallest = NULL;
    LP_EACH (spent, *spending)
        if ((spent->stack || spent->site) && (!smallest || spent->ns < smallest->ns))
            smallest = spent;
    if (!smallest) return;
    struct lp_spent rest = {smallest->kind, .count = smallest->count, .ns = smallest->ns};
    *smallest = spending->items[--spending->count];
    lp_spending_add(spending, rest);
}

void lp_spending_add_new(struct lp_spending *spending, struct lp_spent spent) {
    if (spending->count >= MOST_STACKS && (spent.stack || spent.site))
        drop_smallest_stack(spending);
    if (spending->count == spending->capacity) {
        spending->capacity = 2 * spending->capacity + 1;
        spending->items = lp_must(realloc(spending->items, spending->capacity * sizeof spent));
    }
    spending->items[spending->count++] = spent;
}

void lp_spending_free(struct lp_spending *spending) {
    free(spending->items);
    *spending = (struct lp_spending){0};
}

static uint32_t leader_of(struct lp_lens *lens, uint32_t stack) {
    return lp_frame_of(lens->names, lp_lead_frame(lens, stack))->function;
}

uint64_t lp_cause_key(struct lp_lens *lens, const struct lp_spent *spent) {
    uint32_t place = 0;
    if (spent->kind == LP_PART_SUSPENDED || spent->kind == LP_PART_WAIT)
        place = lp_lead_frame(lens, spent->stack);
    if (spent->kind == LP_PART_RUNNABLE) place = leader_of(lens, spent->stack);
    return lp_pair(spent->kind + 1, place);
}

uint64_t lp_spent_as(const struct lp_spending *spending, enum lp_part_kind kind) {
    uint64_t sum = 0;
    LP_EACH (spent, *spending) sum += spent->kind == kind ? spent->ns : 0;
    return sum;
}

uint32_t lp_heaviest_stack(const struct lp_spending *spending, struct lp_lens *lens,
                           enum lp_part_kind kind) {
    struct lp_spent best = {0};
    uint64_t most = 0;
    LP_EACH (spent, *spending) {
        if (spent->kind != kind || !spent->stack) continue;
        uint32_t leader = leader_of(lens, spent->stack);
        uint64_t sum = 0;
        LP_EACH (other, *spending)
            if (other->kind == kind && leader_of(lens, other->stack) == leader) sum += other->ns;
        if (sum < most || (sum == most && spent->ns <= best.ns)) continue;
        most = sum;
        best = *spent;
    }
    return best.stack;
}

/* Brief steps of the collector are told in lumps, so a request may get more than its own. */
static struct lp_spent spent_on_cpu(const struct lp_spending *spending, struct lp_lens *lens,
                                    enum lp_part_kind kind) {
    uint64_t collecting = lp_spent_as(spending, LP_PART_GC);
    collecting = LP_MIN(collecting, spending->cpu_ns);
    return (struct lp_spent){kind, lp_heaviest_stack(spending, lens, kind),
                             .ns = kind == LP_PART_GC ? collecting : spending->cpu_ns - collecting};
}

struct lp_spent lp_spent_on(const struct lp_spending *spending, struct lp_lens *lens,
                            uint64_t key) {
    struct lp_spent heaviest = {(enum lp_part_kind)((key >> 32) - 1)}, sum = heaviest;
    if (sum.kind == LP_PART_CPU || sum.kind == LP_PART_GC)
        return spent_on_cpu(spending, lens, sum.kind);
    LP_EACH (spent, *spending) {
        if (spent->kind != sum.kind || lp_cause_key(lens, spent) != key) continue;
        sum.ns += spent->ns;
        sum.count += spent->count;
        if (spent->ns >= heaviest.ns) heaviest = *spent;
    }
    sum.stack = heaviest.stack;
    sum.site = heaviest.site;
    return sum;
}

struct lp_spent lp_largest_cause(const struct lp_spending *spending, struct lp_lens *lens) {
    struct lp_spent largest = spent_on_cpu(spending, lens, LP_PART_CPU);
    LP_EACH (spent, *spending) {
        if (spent->kind == LP_PART_CPU || lp_is_excused(spent)) continue;
        struct lp_spent sum = lp_spent_on(spending, lens, lp_cause_key(lens, spent));
        if (sum.ns > largest.ns) largest = sum;
    }
    return largest;
}

static void add_part(struct lp_parts *parts, const struct lp_sites *sites, struct lp_spent spent) {
    if (!spent.ns) return;
    struct lp_part *part = LP_APPEND(*parts);
    *part = (struct lp_part){spent.kind, spent.stack, spent.ns, spent.count};
    if (spent.kind != LP_PART_WAIT) return;
    part->call = lp_copy(spent.site ? sites->all.items[spent.site].call : "");
    part->target = lp_copy("");
}

struct lp_parts lp_spending_parts(const struct lp_spending *spending, struct lp_lens *lens,
                                  const struct lp_sites *sites) {
    struct lp_parts parts = {0};
    struct lp_map told = {0};
    add_part(&parts, sites, spent_on_cpu(spending, lens, LP_PART_CPU));
    LP_EACH (spent, *spending) {
        uint64_t key = lp_cause_key(lens, spent);
        if (spent->kind == LP_PART_CPU || lp_map_get(&told, key)) continue;
        lp_map_put(&told, key, 1);
        add_part(&parts, sites, lp_spent_on(spending, lens, key));
    }
    lp_map_free(&told);
    lp_parts_sort(&parts);
    return parts;
}
