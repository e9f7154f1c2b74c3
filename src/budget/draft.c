/* draft.c: only what is sure to be seen again gets an entry, and a constant is added to each limit,
 * since small figures swing most. */
#include "src/budget/draft.h"

#include <string.h>

#include "src/report/match.h"

#define MOST_ENTRIES 8   /* in each list */
#define SURE_SAMPLES 50  /* so many that another run cannot have none */
#define LEAST_SHARE 0.05 /* of the run's cost */
#define MEGABYTE (1 << 20)

static const struct {
    double times, plus;
} headroom[LP_QUANTITIES] = {
    [LP_STALL_TIME] = {3, 0},
    [LP_LEAKED] = {2, 10},
    [LP_FAILURES] = {1.5, 0},
    [LP_CPU_TIME] = {2, 30e6},
    [LP_CPU_PERCENT] = {1.5, 10},
    [LP_BLOCKED_TIME] = {3, 100e6},
    [LP_RESUMES] = {2, 100},
    [LP_INSTRUCTIONS] = {1.1, 1000},
    [LP_PAUSE_TIME] = {3, 10e6},
    [LP_HEAP_SIZE] = {2, 4 * MEGABYTE},
    [LP_ALLOCATED] = {2, 4 * MEGABYTE},
};

/* To two digits, or to three for instructions, whose headroom is small. */
static double round_up(double value, enum lp_quantity quantity) {
    uint64_t step = lp_quantities[quantity].unit == LP_BYTES ? MEGABYTE : 1;
    uint64_t digits = quantity == LP_INSTRUCTIONS ? 1000 : 100;
    while (value > (double)step * (double)digits) step *= 10;
    uint64_t rounded = (uint64_t)(value / (double)step) * step;
    return (double)((double)rounded < value ? rounded + step : rounded);
}

static void limit(struct lp_entry *entry, const struct lp_measurement *reading,
                  enum lp_quantity quantity) {
    double amount = reading->amounts[quantity];
    bool stays_zero = amount == 0 && quantity == LP_LEAKED;
    entry->most[quantity] =
        stays_zero
            ? 0
            : round_up(amount * headroom[quantity].times + headroom[quantity].plus, quantity);
    entry->has[quantity] = quantity != LP_CPU_PERCENT || entry->most[quantity] < 100;
}

/* A limit gives a later run no verdict if it cannot be measured, or is worth only a few samples. */
static void limit_memory(const struct lp_meter *meter, struct lp_entry *entry,
                         const struct lp_measurement *reading, enum lp_quantity quantity) {
    if (lp_meter_memory_doubt(meter, quantity)) return;
    limit(entry, reading, quantity);
    if (quantity == LP_ALLOCATED)
        entry->has[quantity] = entry->most[quantity] >=
                               LP_FEW_MEMORY_SAMPLES * (double)meter->report.model.run.memory_rate;
}

static bool counts(const struct lp_meter *meter) {
    return meter->report.model.run.counts_instructions;
}

static bool is_well_sampled(const struct lp_meter *meter, double cpu_ns) {
    const struct lp_functions *all = &meter->report.functions;
    return lp_meter_has_samples(meter) &&
           cpu_ns * (double)all->samples >= SURE_SAMPLES * (double)all->cpu_ns;
}

static void limit_entry(const struct lp_meter *meter, struct lp_entry *entry,
                        const struct lp_measurement *reading) {
    bool of_coroutines = entry->scope == LP_OF_COROUTINES;
    if (of_coroutines) limit(entry, reading, LP_RESUMES);
    if (reading->allocated.samples >= SURE_SAMPLES)
        limit_memory(meter, entry, reading, LP_ALLOCATED);
    if (counts(meter)) {
        limit(entry, reading, LP_INSTRUCTIONS);
        return;
    }
    if (!reading->is_sampled || lp_meter_has_samples(meter)) limit(entry, reading, LP_CPU_TIME);
    if (!of_coroutines) limit(entry, reading, LP_CPU_PERCENT);
    if (of_coroutines && !reading->has_idled) limit(entry, reading, LP_BLOCKED_TIME);
}

static bool has_room(const struct lp_budget *budget, const struct lp_entry *entry) {
    size_t count = 0;
    LP_EACH (known, budget->entries) {
        if (known->scope != entry->scope) continue;
        if (strcmp(known->match, entry->match) == 0) return false;
        count++;
    }
    return count < MOST_ENTRIES;
}

static bool is_worthwhile(const struct lp_meter *meter, enum lp_scope scope,
                          const struct lp_measurement *reading) {
    const struct lp_functions *all = &meter->report.functions;
    const double *amounts = reading->amounts;
    if (!reading->has_match) return false;
    if (counts(meter)) return amounts[LP_INSTRUCTIONS] >= LEAST_SHARE * (double)all->instructions;
    bool is_sure = !reading->is_sampled || is_well_sampled(meter, amounts[LP_CPU_TIME]) ||
                   (scope == LP_OF_COROUTINES && amounts[LP_RESUMES] > 0);
    return is_sure && amounts[LP_CPU_TIME] >= LEAST_SHARE * (double)all->cpu_ns;
}

static void consider(struct lp_meter *meter, struct lp_budget *budget, enum lp_scope scope,
                     uint32_t function) {
    struct lp_entry entry = {scope, lp_lasting_match(&meter->report.model.names, function)};
    struct lp_measurement reading = {0};
    if (entry.match && has_room(budget, &entry)) reading = lp_meter_read(meter, &entry);
    if (!is_worthwhile(meter, scope, &reading)) {
        free(entry.match);
        return;
    }
    limit_entry(meter, &entry, &reading);
    *LP_APPEND(budget->entries) = entry;
}

static void add_run(struct lp_meter *meter, struct lp_budget *budget, uint64_t least_stall) {
    struct lp_entry *run = LP_APPEND(budget->entries);
    struct lp_measurement reading = lp_meter_read(meter, run);
    limit(run, &reading, LP_LEAKED);
    limit(run, &reading, LP_FAILURES);
    limit(run, &reading, counts(meter) ? LP_INSTRUCTIONS : LP_CPU_TIME);
    limit_memory(meter, run, &reading, LP_ALLOCATED);
    if (meter->report.memory.cycles) limit_memory(meter, run, &reading, LP_HEAP_SIZE);
    if (counts(meter)) return;
    limit_memory(meter, run, &reading, LP_PAUSE_TIME);
    limit(run, &reading, LP_STALL_TIME);
    run->most[LP_STALL_TIME] = LP_MAX(run->most[LP_STALL_TIME], (double)least_stall);
}

/* Reading an entry takes a pass over all stacks, so what is plainly small is not tried. */
static bool is_notable(const struct lp_meter *meter, uint64_t cpu_ns, uint64_t instructions) {
    const struct lp_functions *all = &meter->report.functions;
    return 100 * cpu_ns >= all->cpu_ns || (instructions && 100 * instructions >= all->instructions);
}

struct lp_budget lp_draft_budget(struct lp_meter *meter, uint64_t least_stall) {
    struct lp_report *report = &meter->report;
    struct lp_budget budget = {0};
    add_run(meter, &budget, least_stall);
    LP_EACH (task, report->tasks.tasks) /* a name that the program gave may hold an id */
        if (is_notable(meter, task->cpu_ns, 0))
            consider(meter, &budget, LP_OF_COROUTINES, lp_meter_unnamed(meter, task->function));
    LP_EACH (total, report->functions.functions) {
        const struct lp_function *function = lp_function_of(&report->model.names, total->function);
        if (function->name && function->defined && lp_is_users(&report->lens, total->function) &&
            is_notable(meter, total->total_ns, total->total_instructions))
            consider(meter, &budget, LP_OF_FUNCTIONS, total->function);
    }
    return budget;
}
