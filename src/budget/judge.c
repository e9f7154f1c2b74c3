#include "src/budget/judge.h"

#include <math.h>

#include "src/budget/blame.h"
#include "src/budget/definitions.h"
#include "src/gate/soundness.h"

#define FEW_SAMPLES 100
#define MISSABLE 4 /* samples' worth of allocations may get no sample at all */

#define INFLATED                                                                                   \
    "Counting instructions slowed the program, so this limit needs a run without "                 \
    "--count-instructions."

struct ruling {
    enum lp_verdict verdict;
    double amount;
    bool is_inflated;               /* which is why there is no verdict */
    const struct lp_finding *stall; /* that broke max_stall */
};

struct court {
    struct lp_outcome *outcome;
    struct lp_table *table;
    size_t counts[LP_NO_VERDICT + 1];
    char *worst; /* the limit that is exceeded by the largest factor */
    double factor;
    char *open; /* the first reason for no verdict */
    char *unmatched;
};

uint64_t lp_stall_limit(const struct lp_budget *budget) {
    const struct lp_entry *run = budget->entries.items;
    return run->has[LP_STALL_TIME] ? (uint64_t)LP_MAX(run->most[LP_STALL_TIME], 1) : 0;
}

static bool is_cpu(enum lp_quantity quantity) {
    return quantity == LP_CPU_TIME || quantity == LP_CPU_PERCENT;
}

static bool needs_loop(enum lp_quantity quantity) {
    return quantity == LP_START_UP_TIME || quantity == LP_GAME_FRAME_TIME;
}

static bool grows_by_counting(enum lp_quantity quantity) {
    return quantity == LP_CPU_TIME || quantity == LP_STALL_TIME || quantity == LP_P99_TIME ||
           needs_loop(quantity);
}

/* A lone task shows only by a stall, which may well be within the limit. */
static bool had_stalls_to_judge(const struct lp_meter *meter) {
    return lp_stalls_were_judged(&meter->report.stalls) ||
           lp_stalls_were_judged(&meter->lesser_stalls);
}

static bool lacks_samples(const struct lp_meter *meter, const struct lp_measurement *reading,
                          enum lp_quantity quantity) {
    return is_cpu(quantity) && reading->is_sampled && !lp_meter_has_samples(meter);
}

/* A limit of 0 is broken by any sample. */
static bool is_below_sampling(const struct lp_run *run, double most, double amount) {
    double missable = MISSABLE * (double)run->memory_rate;
    return most < missable && amount < missable && (most > 0 || amount == 0);
}

/* Counting only adds CPU time. So a time that is within its limit all the same has passed, and a
 * call that blocked has failed. A share may have moved either way. */
static struct ruling rule(const struct lp_meter *meter, const struct lp_entry *entry,
                          const struct lp_measurement *reading, enum lp_quantity quantity) {
    const struct lp_run *run = &meter->report.model.run;
    struct ruling ruling = {LP_NO_VERDICT, reading->amounts[quantity]};
    bool is_over = ruling.amount > entry->most[quantity];
    if (quantity == LP_INSTRUCTIONS && (!run->counts_instructions || run->miscount)) return ruling;
    if (lacks_samples(meter, reading, quantity)) return ruling;
    if (needs_loop(quantity) && ruling.amount == 0) return ruling;
    if (quantity == LP_P99_TIME && !reading->slowest && !entry->is_optional) return ruling;
    if (!is_over && lp_meter_memory_doubt(meter, quantity)) return ruling;
    if (quantity == LP_ALLOCATED && is_below_sampling(run, entry->most[quantity], ruling.amount))
        return ruling;
    if (quantity == LP_STALL_TIME && is_over) {
        ruling.stall = lp_longest_stall(&meter->report.findings, run->counts_instructions);
        if (!ruling.stall)
            ruling.stall = lp_longest_stall(&meter->lesser, run->counts_instructions);
        if (ruling.stall && (double)ruling.stall->tally.max_ns > entry->most[quantity])
            return (struct ruling){LP_FAILED_GATE, (double)ruling.stall->tally.max_ns, false,
                                   ruling.stall};
    }
    ruling.is_inflated = run->counts_instructions &&
                         (quantity == LP_CPU_PERCENT || (is_over && grows_by_counting(quantity)));
    if (!ruling.is_inflated) ruling.verdict = is_over ? LP_FAILED_GATE : LP_PASSED;
    return ruling;
}

bool lp_needs_timing(const struct lp_budget *budget, struct lp_meter *meter) {
    LP_EACH (entry, budget->entries) {
        struct lp_measurement reading = lp_meter_read(meter, entry);
        for (enum lp_quantity quantity = 0; quantity < LP_QUANTITIES; quantity++)
            if (entry->has[quantity] && rule(meter, entry, &reading, quantity).is_inflated)
                return true;
    }
    return false;
}

static char *why_open(const struct lp_meter *meter, enum lp_quantity quantity,
                      struct ruling ruling) {
    if (quantity == LP_INSTRUCTIONS) return lp_uncounted(&meter->report.model.run);
    if (ruling.is_inflated) return lp_copy(INFLATED);
    if (lp_meter_memory_doubt(meter, quantity))
        return lp_copy(lp_meter_memory_doubt(meter, quantity));
    if (quantity == LP_ALLOCATED)
        return lp_format("A sample in each %s cannot judge so small a limit; lower --memory-rate.",
                         lp_show_bytes(meter->report.model.run.memory_rate).text);
    if (quantity == LP_P99_TIME)
        return lp_copy(
            "It is no task that finished a request; the report's \"tasks\" lists those.");
    if (quantity == LP_START_UP_TIME)
        return lp_copy("The recording does not show a program that starts and then runs a loop.");
    if (quantity == LP_GAME_FRAME_TIME)
        return lp_copy("The program did not pace itself in frames, nor call luaprof.frame().");
    return lp_copy(
        meter->report.model.run.rate
            ? "Most of the CPU time has no samples, which this limit needs; see 'luaprof doctor'."
            : "This limit needs samples, and --rate 0 takes none.");
}

/* What a pass rests on, where that is less than it seems. */
static void qualify(struct lp_outcome *outcome, const struct lp_meter *meter,
                    const struct lp_measurement *reading, enum lp_quantity quantity) {
    const struct lp_report *report = &meter->report;
    if (report->model.run.counts_instructions && grows_by_counting(quantity))
        lp_outcome_note(
            outcome,
            "Counting instructions slowed the program: its own times are shorter than these.");
    if (quantity == LP_STALL_TIME && !had_stalls_to_judge(meter))
        lp_outcome_note(outcome,
                        "The program had no event loop or tasks, so max_stall judged nothing.");
    if (is_cpu(quantity) && reading->is_sampled && report->functions.samples < FEW_SAMPLES)
        lp_outcome_note(
            outcome,
            "CPU time by function rests on only %s samples. For a steady verdict run for "
            "longer, raise --rate, or limit instructions.",
            lp_show_count(report->functions.samples).text);
    if (quantity == LP_ALLOCATED && lp_rests_on_few(reading->allocated))
        lp_outcome_note(outcome,
                        "A figure of max_allocated rests on under %d samples. For a steady "
                        "verdict run for longer, or lower --memory-rate.",
                        LP_FEW_MEMORY_SAMPLES);
    if (quantity != LP_LEAKED) return;
    LP_EACH (finding, report->findings.list)
        if (finding->kind == LP_FOUND_LEAK && !lp_meter_counts_leak(meter, finding))
            lp_outcome_note(outcome,
                            "An unconfirmed leak of %s coroutines is not counted, since Lua "
                            "collected others that were left at the same place.",
                            lp_show_count(finding->tally.count).text);
}

static char *subject_of(const struct lp_entry *entry) {
    if (!entry->match) return lp_copy("the run");
    return lp_format("%s %s", entry->scope == LP_OF_COROUTINES ? "coroutine" : "function",
                     entry->match);
}

static char *measured(const struct lp_meter *meter, enum lp_quantity quantity,
                      struct ruling ruling) {
    if (ruling.verdict == LP_NO_VERDICT) return lp_copy("-");
    if (quantity == LP_STALL_TIME && !had_stalls_to_judge(meter)) return lp_copy("no loop");
    if (quantity == LP_ALLOCATED && ruling.amount == 0) return lp_copy("no sample");
    if (quantity == LP_STALL_TIME && ruling.amount == 0)
        return lp_format("under %s", lp_show_time(meter->lesser_stalls.rules.threshold).text);
    return lp_copy(lp_show_quantity(quantity, ruling.amount).text);
}

static char *detail_of(struct lp_meter *meter, const struct lp_measurement *reading,
                       enum lp_quantity quantity, struct ruling ruling) {
    if (ruling.verdict == LP_PASSED) return lp_copy("");
    if (ruling.verdict == LP_NO_VERDICT) return why_open(meter, quantity, ruling);
    return ruling.stall ? lp_blame_stall(meter, ruling.stall)
                        : lp_blame_amount(meter, reading, quantity);
}

/* A regression breaks the limits of its callers and of the run too, but its own by most. */
static void rank(struct court *court, const char *name, double amount, double most) {
    double factor = most > 0 ? amount / most : INFINITY;
    if (court->worst && factor <= court->factor) return;
    free(court->worst);
    court->worst = lp_copy(name);
    court->factor = factor;
}

static void judge_limit(struct court *court, struct lp_meter *meter, const struct lp_entry *entry,
                        const struct lp_measurement *reading, enum lp_quantity quantity) {
    static const char *const words[] = {
        [LP_PASSED] = "ok", [LP_FAILED_GATE] = "BROKEN", [LP_NO_VERDICT] = "NO VERDICT"};
    struct ruling ruling = rule(meter, entry, reading, quantity);
    struct lp_figure most = lp_show_quantity(quantity, entry->most[quantity]);
    const char *key = lp_quantities[quantity].key;
    char *subject = subject_of(entry), *amount = measured(meter, quantity, ruling);
    char *name = entry->match ? lp_format("%s of %s", key, subject) : lp_copy(key);
    char *detail = detail_of(meter, reading, quantity, ruling);
    char *message = ruling.verdict == LP_NO_VERDICT
                        ? lp_format("%s: %s", name, detail)
                        : lp_format("%s: %s, with %s allowed.%s%s", name, amount, most.text,
                                    detail[0] ? " " : "", detail);
    const char *cells[] = {words[ruling.verdict], subject, key, amount, most.text};
    for (size_t i = 0; i < LP_COUNT(cells); i++) lp_table_add(court->table, cells[i]);
    lp_outcome_case(court->outcome, ruling.verdict, name, "%s", message);
    if (ruling.verdict != LP_PASSED) lp_outcome_note(court->outcome, "%s", message);
    if (quantity == LP_CPU_PERCENT && entry->most[quantity] > 100)
        lp_outcome_note(court->outcome,
                        "%s can never be broken: it is a share of all CPU time, so at most 100.",
                        name);
    if (ruling.verdict != LP_NO_VERDICT) qualify(court->outcome, meter, reading, quantity);
    if (ruling.verdict == LP_FAILED_GATE) rank(court, name, ruling.amount, entry->most[quantity]);
    if (ruling.verdict == LP_NO_VERDICT && !court->open) court->open = lp_copy(message);
    court->counts[ruling.verdict]++;
    free(message);
    free(detail);
    free(name);
    free(amount);
    free(subject);
}

/* Counts miss no Lua function that ran, so with them an unseen one did not. */
static bool excuse(struct court *court, struct lp_meter *meter, const struct lp_entry *entry) {
    const struct lp_model *model = &meter->report.model;
    bool may_escape =
        entry->scope == LP_OF_FUNCTIONS && (!model->run.counts_instructions || model->run.miscount);
    char *label = may_escape ? lp_find_definition(entry->match, model) : NULL;
    bool is_blind = may_escape && !lp_meter_has_samples(meter) &&
                    (entry->has[LP_CPU_TIME] || entry->has[LP_CPU_PERCENT]);
    bool lacks_counts = may_escape && entry->has[LP_INSTRUCTIONS];
    bool is_excused =
        label || entry->is_optional || is_blind || lacks_counts; /* those two get no verdict */
    if (is_excused && !is_blind && !lacks_counts)
        lp_outcome_note(court->outcome,
                        label ? "%s is in the source but was never seen running, so it counts as 0."
                              : "The optional \"%s\" matches nothing, so it counts as 0.",
                        label ? label : entry->match);
    free(label);
    return is_excused;
}

static void reject(struct court *court, struct lp_meter *meter, const struct lp_entry *entry) {
    char *hint = lp_blame_match(meter, entry), *subject = subject_of(entry),
         *earlier = court->unmatched;
    char *message = lp_format("\"%s\" in \"%s\" matches nothing. %s", entry->match,
                              lp_scope_keys[entry->scope], hint);
    lp_outcome_case(court->outcome, LP_NO_VERDICT, subject, "%s", message);
    court->unmatched = lp_format("%s %s", earlier ? earlier : "The budget is wrong:", message);
    free(earlier);
    free(message);
    free(subject);
    free(hint);
}

static void judge_entry(struct court *court, struct lp_meter *meter, struct lp_meter *timed,
                        const struct lp_entry *entry) {
    struct lp_measurement reading = lp_meter_read(meter, entry);
    struct lp_measurement times = timed ? lp_meter_read(timed, entry) : reading;
    if (!reading.has_match && !times.has_match && !excuse(court, meter, entry)) {
        reject(court, meter, entry);
        return;
    }
    for (enum lp_quantity quantity = 0; quantity < LP_QUANTITIES; quantity++) {
        bool is_timed = timed && lp_quantities[quantity].unit != LP_PIECES;
        if (entry->has[quantity])
            judge_limit(court, is_timed ? timed : meter, entry, is_timed ? &times : &reading,
                        quantity);
    }
}

static void conclude(const struct court *court) {
    size_t broken = court->counts[LP_FAILED_GATE], open = court->counts[LP_NO_VERDICT];
    size_t all = court->counts[LP_PASSED] + broken + open;
    if (court->unmatched)
        lp_outcome_conclude(court->outcome, LP_NO_VERDICT, "%s", court->unmatched);
    else if (broken)
        lp_outcome_conclude(court->outcome, LP_FAILED_GATE,
                            "Budget broken in %zu of %zu limit%s%s %s.", broken, all,
                            all == 1 ? "" : "s", broken > 1 ? ", most of all" : ":", court->worst);
    else if (open)
        lp_outcome_refuse(court->outcome, lp_copy(court->open));
    else
        lp_outcome_conclude(court->outcome, LP_PASSED, "Within the budget: %zu limit%s.", all,
                            all == 1 ? " holds" : "s hold");
}

bool lp_judge(const struct lp_budget *budget, struct lp_meter *meter, struct lp_meter *timed,
              struct lp_outcome *outcome) {
    static const char *const headings[] = {"RESULT", "OF", "LIMIT", "MEASURED", "ALLOWED"};
    struct court court = {outcome, lp_outcome_table(outcome, "lllrr")};
    for (size_t i = 0; i < LP_COUNT(headings); i++) lp_table_add(court.table, headings[i]);
    LP_EACH (entry, budget->entries) judge_entry(&court, meter, timed, entry);
    conclude(&court);
    bool is_matched = !court.unmatched;
    free(court.worst);
    free(court.open);
    free(court.unmatched);
    return is_matched;
}
