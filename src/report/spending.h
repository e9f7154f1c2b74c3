/* spending.h: where the time of a request went, or of many. */
#ifndef LP_REPORT_SPENDING_H
#define LP_REPORT_SPENDING_H

#include "src/report/findings.h"
#include "src/report/sites.h"

/* LP_PART_RUNNABLE with a stack is time behind other Lua that held the thread there. Without one it
 * is time preempted, or in a queue of brief work. For LP_PART_CPU, `ns` only weighs a sample. */
struct lp_spent {
    enum lp_part_kind kind;
    uint32_t stack;
    uint32_t site; /* of a wait */
    uint32_t count;
    uint64_t ns;
};

/* Start it zeroed. It stays bounded: the smallest items lose their stacks. */
struct lp_spending {
    struct lp_spent *items;
    uint32_t count, capacity;
    uint64_t cpu_ns;   /* with the collector's */
    uint64_t doubt_ns; /* of its waits, what may have been a wait for a CPU after a wake */
};

void lp_spending_add_new(struct lp_spending *spending, struct lp_spent spent);

static inline void lp_spending_add(struct lp_spending *spending, struct lp_spent spent) {
    LP_EACH (known, *spending) {
        if (known->stack != spent.stack || known->kind != spent.kind || known->site != spent.site)
            continue;
        known->ns += spent.ns;
        known->count += spent.count;
        return;
    }
    lp_spending_add_new(spending, spent);
}

static inline void lp_spending_merge(struct lp_spending *into, const struct lp_spending *from) {
    into->cpu_ns += from->cpu_ns;
    into->doubt_ns += from->doubt_ns;
    LP_EACH (spent, *from)
        if (spent->ns) lp_spending_add(into, *spent);
}

static inline void lp_spending_clear(struct lp_spending *spending) {
    spending->cpu_ns = spending->doubt_ns = spending->count = 0;
}

void lp_spending_free(struct lp_spending *spending);

/* Time that no code is to blame for. */
static inline bool lp_is_excused(const struct lp_spent *spent) {
    return spent->kind == LP_PART_RUNNABLE && !spent->stack;
}

/* Items with one cause have one key: CPU time, the collector, a line of the user's that waits, or a
 * function of the user's that held the thread. It is never 0. */
uint64_t lp_cause_key(struct lp_lens *lens, const struct lp_spent *spent);

/* All the time of that cause, at its heaviest stack. */
struct lp_spent lp_spent_on(const struct lp_spending *spending, struct lp_lens *lens, uint64_t key);

/* The cause with most time, of those that are not excused. Its `ns` is 0 if there is none. */
struct lp_spent lp_largest_cause(const struct lp_spending *spending, struct lp_lens *lens);

/* Of the items of a kind, the heaviest stack of the user's function that leads most; else 0. */
uint32_t lp_heaviest_stack(const struct lp_spending *spending, struct lp_lens *lens,
                           enum lp_part_kind kind);

uint64_t lp_spent_as(const struct lp_spending *spending, enum lp_part_kind kind);

/* A part for each cause, the largest first. */
struct lp_parts lp_spending_parts(const struct lp_spending *spending, struct lp_lens *lens,
                                  const struct lp_sites *sites);

#endif
