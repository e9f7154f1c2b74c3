#include "src/budget/meter.h"

#include "src/report/match.h"
#include "src/wire/mix.h"

#define LESSER_STALL 4                       /* times shorter than --stall */
#define LITTLE_UNSAMPLED UINT64_C(100000000) /* nanoseconds */

/* Each nanosecond and each resume is in exactly one of these. */
struct lp_usage_total {
    bool in_coroutine;
    uint32_t body, stack; /* a function and a stack */
    uint32_t name;        /* the function that stands for a name which the program gave, or 0 */
    uint64_t cpu_ns, asleep_ns, resumes;
    uint64_t estimated_ns; /* the CPU time whose innermost frame or line may be another */
    uint64_t instructions; /* only under a name */
    uint64_t wait_site;
    struct lp_allocated allocated;
};

/* What happens at no known stack goes to the body. */
static struct lp_usage_total *cost_of(struct lp_observer *observer, bool in_coroutine,
                                      uint32_t body, uint32_t label, uint32_t stack) {
    struct lp_meter *meter = (struct lp_meter *)observer;
    const struct lp_names *names = &observer->model->names;
    uint64_t key = lp_pair((label ? label : body) + in_coroutine, stack);
    uint32_t number = lp_map_get(&meter->cost_index, key);
    if (!number) {
        *LP_APPEND(meter->costs) =
            (struct lp_usage_total){in_coroutine, lp_frame_of(names, body)->function,
                                    stack ? stack : body, lp_frame_of(names, label)->function};
        lp_map_put(&meter->cost_index, key, number = (uint32_t)meter->costs.count);
    }
    return &meter->costs.items[number - 1];
}

static struct lp_usage_total *cost_in(struct lp_observer *observer,
                                      const struct lp_coroutine *coroutine, uint32_t stack) {
    return cost_of(observer, true, coroutine->body, coroutine->label, stack);
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    (void)thread;
    uint32_t label = sample->coroutine ? sample->coroutine->label : 0;
    struct lp_usage_total *cost =
        cost_of(observer, sample->in_coroutine, sample->body, label, sample->stack);
    cost->cpu_ns += sample->cpu_ns;
    if (sample->flags & LP_SAMPLE_ESTIMATED) cost->estimated_ns += sample->cpu_ns;
    if (!sample->stack) ((struct lp_meter *)observer)->unsampled_ns += sample->cpu_ns;
}

static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    (void)thread;
    uint32_t label = sample->coroutine ? sample->coroutine->label : 0;
    lp_allocated_add(
        &cost_of(observer, sample->in_coroutine, sample->body, label, sample->stack)->allocated,
        lp_allocated_in(sample));
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    (void)thread;
    cost_in(observer, coroutine, coroutine->stack)->resumes++;
}

static void on_told(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread;
    if (event->kind == LP_EVENT_FOLDED)
        cost_in(observer, coroutine, event->stack)->resumes += event->value;
}

static void on_instructions(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                            uint64_t count) {
    if (coroutine->label) cost_in(observer, coroutine, 0)->instructions += count;
}

/* So that a name is known even if nothing was spent under it. */
static void note_name(struct lp_observer *observer, const struct lp_coroutine *coroutine) {
    if (coroutine->label) cost_in(observer, coroutine, 0);
}

/* A wait's stack may be known only at its end. */
static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    if (!thread->wait.asleep_ns) return;
    struct lp_usage_total *cost =
        thread->top
            ? cost_in(observer, &observer->model->coroutines.items[thread->top], thread->wait.stack)
            : cost_of(observer, false, 0, 0, thread->wait.stack);
    cost->asleep_ns += thread->wait.asleep_ns;
    cost->wait_site = lp_site_of(&thread->wait);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    if (lp_state_is_asleep(span->state) && !span->wait)
        cost_in(observer, coroutine, 0)->asleep_ns += span->end - span->begin;
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    note_name(observer, coroutine);
    if (fate == LP_FATE_COLLECTED)
        lp_map_put(&((struct lp_meter *)observer)->collected, coroutine->stack, 1);
}

void lp_meter_init(struct lp_meter *meter, struct lp_analysis_options options, uint64_t max_stall) {
    uint64_t usual = lp_stall_threshold(options);
    struct lp_report *report = &meter->report;
    *meter = (struct lp_meter){.observer = {.coroutine_span = on_coroutine_span,
                                            .resume = on_resume,
                                            .told = on_told,
                                            .sample = on_sample,
                                            .weight = on_weight,
                                            .rename = note_name,
                                            .coroutine_instructions = on_instructions,
                                            .wait_end = on_wait_end,
                                            .coroutine_end = on_coroutine_end}};
    options.stall = max_stall ? max_stall : usual;
    lp_report_init(report, LP_WHOLE, options);
    lp_stalls_init(&meter->lesser_stalls, &report->model, &report->lens, &meter->lesser,
                   LP_MAX(LP_MIN(usual, options.stall) / LESSER_STALL, 1));
    lp_model_observe(&report->model, &meter->observer);
}

/* What a function is to the entry that is being read. */
enum role { MATCHES = 1, IS_BODY = 2, IS_SOUGHT = 4, IS_NAME = 8, GOES_BY_NAME = 16 };

struct entry_search {
    struct lp_meter *meter;
    const struct lp_names *names;
    bool of_coroutines;
    uint8_t *roles; /* by function */
    uint64_t heaviest[LP_QUANTITIES];
    struct lp_measurement reading;
};

static bool is_within(const struct entry_search *search, uint32_t stack) {
    for (; stack; stack = lp_frame_of(search->names, stack)->caller)
        if (search->roles[lp_frame_of(search->names, stack)->function] & IS_SOUGHT) return true;
    return false;
}

static uint32_t root_of(const struct lp_names *names, uint32_t stack) {
    while (lp_frame_of(names, stack)->caller) stack = lp_frame_of(names, stack)->caller;
    return lp_frame_of(names, stack)->function;
}

static bool is_whole(const struct entry_search *search, uint32_t body) {
    return search->of_coroutines &&
           (search->roles[body] & (MATCHES | IS_BODY)) == (MATCHES | IS_BODY);
}

static void seek_task(struct entry_search *search, uint32_t body, uint32_t stack) {
    if (search->roles[body] != IS_BODY) return;
    uint32_t task = lp_task_of(&search->meter->report.lens, body, stack);
    if (!(search->roles[task] & MATCHES)) return;
    search->roles[task] |= IS_SOUGHT;
    search->reading.has_match = search->reading.is_sampled = true;
}

/* A body that matches counts whole, as does one whose coroutines all have a name that matches. In
 * the other coroutines the names that match are sought, or else the tasks. */
static void seek_coroutines(struct entry_search *search) {
    const struct lp_report *report = &search->meter->report;
    LP_EACH (group, report->totals.groups) {
        search->roles[group->body] |= IS_BODY | (search->roles[group->shown_as] & MATCHES);
        search->reading.has_match |= is_whole(search, group->body);
    }
    LP_EACH (cost, search->meter->costs) {
        if (!(search->roles[cost->name] & MATCHES) || is_whole(search, cost->body)) continue;
        search->roles[cost->body] |= GOES_BY_NAME;
        search->reading.has_match = search->reading.is_sampled = true;
    }
    LP_EACH (cost, search->meter->costs)
        if (cost->in_coroutine) seek_task(search, cost->body, cost->stack);
    for (uint32_t stack = 1; stack < report->functions.stacks.count; stack++)
        if (report->functions.stacks.items[stack].instructions)
            seek_task(search, root_of(search->names, stack), stack);
}

/* A task counts if it matches, or if its router or its body does. */
static void seek_requests(struct entry_search *search) {
    struct lp_measurement *reading = &search->reading;
    LP_EACH (handler, search->meter->report.requests.handlers.list) {
        uint8_t *role = &search->roles[handler->function];
        if (!((*role | search->roles[handler->router] | search->roles[handler->body]) & MATCHES))
            continue;
        if (handler->router && *role == MATCHES && !is_whole(search, handler->body)) {
            *role |= IS_SOUGHT;
            reading->has_match = reading->is_sampled = true;
        }
        double p99 = (double)lp_percentile(&handler->set.latency, 99);
        if (reading->slowest && p99 <= reading->amounts[LP_P99_TIME]) continue;
        reading->slowest = handler;
        reading->amounts[LP_P99_TIME] = p99;
    }
}

/* What the program calls a zone, a counter or a coroutine is kept as a function, but is none. */
static bool is_code(const struct entry_search *search, uint32_t function) {
    return lp_function_of(search->names, function)->origin != LP_FROM_NOWHERE &&
           !(search->roles[function] & IS_NAME);
}

static void seek(struct entry_search *search, const char *glob) {
    LP_EACH (cost, search->meter->costs)
        if (cost->name) search->roles[cost->name] = IS_NAME;
    lp_matcher *matches = lp_matcher_for(glob, search->names);
    for (uint32_t function = 1; function < search->names->functions.count; function++) {
        if (!matches(glob, search->names, function)) continue;
        search->roles[function] |= search->of_coroutines ? MATCHES : MATCHES | IS_SOUGHT;
        search->reading.has_match |= !search->of_coroutines && is_code(search, function);
    }
    search->reading.is_sampled = !search->of_coroutines;
    if (search->of_coroutines) seek_coroutines(search);
    seek_requests(search);
}

static void weigh(struct entry_search *search, enum lp_quantity quantity, uint32_t stack,
                  uint64_t amount) {
    if (!stack || amount <= search->heaviest[quantity]) return;
    search->heaviest[quantity] = amount;
    search->reading.heaviest[quantity] = stack;
}

static void add(struct entry_search *search, enum lp_quantity quantity, uint32_t stack,
                uint64_t amount) {
    search->reading.amounts[quantity] += (double)amount;
    weigh(search, quantity, stack, amount);
}

static bool goes_by_name(const struct entry_search *search, uint32_t body) {
    return search->roles[body] & GOES_BY_NAME;
}

static bool is_sought(const struct entry_search *search, const struct lp_usage_total *cost) {
    if (goes_by_name(search, cost->body)) return search->roles[cost->name] & MATCHES;
    return is_whole(search, cost->body) || is_within(search, cost->stack);
}

static void add_costs(struct entry_search *search, bool takes_all) {
    const struct lp_sites *sites = &search->meter->report.stalls.sites;
    LP_EACH (cost, search->meter->costs) {
        if (search->of_coroutines && !cost->in_coroutine) continue;
        if (!takes_all && !is_sought(search, cost)) continue;
        search->reading.has_match = true;
        if (goes_by_name(search, cost->body))
            add(search, LP_INSTRUCTIONS, cost->stack, cost->instructions);
        add(search, LP_CPU_TIME, cost->stack, cost->cpu_ns);
        add(search, LP_BLOCKED_TIME, cost->stack, cost->asleep_ns);
        add(search, LP_RESUMES, cost->stack, cost->resumes);
        add(search, LP_ALLOCATED, cost->stack, cost->allocated.bytes);
        lp_allocated_add(&search->reading.allocated, cost->allocated);
        search->reading.has_idled |= lp_site_is_idle(sites, cost->wait_site);
    }
}

/* A counted stack does not say whose it is, but for its outermost frame. */
static void add_instructions(struct entry_search *search, bool takes_all) {
    const struct lp_report *report = &search->meter->report;
    LP_EACH (group, report->totals.groups)
        if (is_whole(search, group->body)) add(search, LP_INSTRUCTIONS, 0, group->instructions);
    for (uint32_t stack = 0; stack < report->functions.stacks.count; stack++) {
        uint64_t count = report->functions.stacks.items[stack].instructions;
        if (!count || goes_by_name(search, root_of(search->names, stack))) continue;
        if (is_whole(search, root_of(search->names, stack)))
            weigh(search, LP_INSTRUCTIONS, stack, count);
        else if (takes_all || is_within(search, stack))
            add(search, LP_INSTRUCTIONS, stack, count);
    }
}

static void add_findings(struct entry_search *search) {
    const struct lp_report *report = &search->meter->report;
    const struct lp_finding *stall = lp_longest_stall(&report->findings, false);
    if (!stall) stall = lp_longest_stall(&search->meter->lesser, false);
    if (stall) add(search, LP_STALL_TIME, stall->stack, stall->tally.max_ns);
    const struct lp_start_up *start_up = lp_longest_start_up(&report->stalls);
    if (start_up) add(search, LP_START_UP_TIME, 0, start_up->duration_ns);
    add(search, LP_GAME_FRAME_TIME, 0, lp_report_game_frames(report)->max_ns);
    LP_EACH (finding, report->findings.list)
        if (lp_meter_counts_leak(search->meter, finding))
            add(search, LP_LEAKED, finding->stack, finding->tally.count);
    add(search, LP_FAILURES, 0, report->totals.failed);
    add(search, LP_PAUSE_TIME, report->memory.longest.stack, report->memory.longest.longest_ns);
    add(search, LP_HEAP_SIZE, 0, report->memory.peak_heap);
    for (uint32_t stack = 0; stack < report->model.live.count; stack++)
        weigh(search, LP_HEAP_SIZE, stack, report->model.live.items[stack]);
}

struct lp_measurement lp_meter_read(struct lp_meter *meter, const struct lp_entry *entry) {
    const struct lp_names *names = &meter->report.model.names;
    struct entry_search search = {meter, names, entry->scope == LP_OF_COROUTINES,
                                  lp_alloc(names->functions.count)};
    struct lp_measurement *reading = &search.reading;
    bool is_run = reading->has_match = entry->scope == LP_OF_RUN;
    if (is_run)
        add_findings(&search);
    else
        seek(&search, entry->match);
    add_costs(&search, is_run);
    add_instructions(&search, is_run);
    reading->amounts[LP_CPU_PERCENT] =
        100 * (reading->amounts[LP_CPU_TIME] / (double)LP_MAX(meter->report.functions.cpu_ns, 1));
    reading->heaviest[LP_CPU_PERCENT] = reading->heaviest[LP_CPU_TIME];
    free(search.roles);
    return *reading;
}

uint32_t lp_meter_unnamed(const struct lp_meter *meter, uint32_t task) {
    LP_EACH (cost, meter->costs)
        if (task && cost->name == task) return cost->body;
    return task;
}

const struct lp_finding *lp_longest_stall(const struct lp_findings *findings, bool only_blocked) {
    const struct lp_finding *longest = NULL;
    LP_EACH (finding, findings->list)
        if (lp_is_stall(finding) && (finding->kind == LP_FOUND_BLOCKED || !only_blocked) &&
            (!longest || finding->tally.max_ns > longest->tally.max_ns))
            longest = finding;
    return longest;
}

bool lp_meter_counts_leak(const struct lp_meter *meter, const struct lp_finding *finding) {
    return finding->kind == LP_FOUND_LEAK &&
           (finding->is_held || !lp_map_get(&meter->collected, finding->stack));
}

bool lp_meter_is_estimate(const struct lp_meter *meter, uint32_t stack) {
    struct lp_amount amount = {0};
    LP_EACH (cost, meter->costs) {
        if (cost->stack != stack) continue;
        amount.all += cost->cpu_ns;
        amount.estimated += cost->estimated_ns;
    }
    return lp_is_estimate(amount);
}

bool lp_meter_has_samples(const struct lp_meter *meter) {
    return meter->report.model.run.rate &&
           meter->unsampled_ns <= LP_MAX(meter->report.functions.cpu_ns / 2, LITTLE_UNSAMPLED);
}

const char *lp_meter_memory_doubt(const struct lp_meter *meter, enum lp_quantity quantity) {
    const struct lp_run *run = &meter->report.model.run;
    if (quantity == LP_ALLOCATED) return lp_memory_doubt(run, LP_ALLOCATING);
    if (quantity != LP_PAUSE_TIME && quantity != LP_HEAP_SIZE) return NULL;
    const char *doubt = lp_memory_doubt(run, LP_COLLECTING);
    return doubt || quantity == LP_PAUSE_TIME || meter->report.memory.peak_heap
               ? doubt
               : "The size of the heap was never seen; run for longer.";
}

void lp_meter_free(struct lp_meter *meter) {
    lp_stalls_free(&meter->lesser_stalls);
    lp_findings_free(&meter->lesser);
    lp_report_free(&meter->report);
    free(meter->costs.items);
    lp_map_free(&meter->cost_index);
    lp_map_free(&meter->collected);
}
