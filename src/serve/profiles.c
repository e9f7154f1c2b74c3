#include "src/serve/profiles.h"

#include "src/export/pprof_writer.h"
#include "src/serve/captions.h"
#include "src/wire/stamp.h"

#define LASTING 2 /* gatherings */

const struct lp_served lp_served[] = {
    {"profile", "CPU time, over the next 30 s or ?seconds=N", LP_SERVE_CPU, "cpu"},
    {"heap", "bytes in use, by the stack that allocated them", LP_SERVE_MEMORY, "inuse_space"},
    {"allocs", "bytes allocated so far", LP_SERVE_MEMORY, "alloc_space"},
    {"block", "time blocked in calls so far, without a loop's idle waits", LP_SERVE_WAITS, "delay"},
    {"goroutine", "live coroutines, by stack", LP_SERVE_COROUTINES, "goroutine"},
    {NULL}};

const char *lp_served_lack(const struct lp_served *served, const struct lp_run *run) {
    if (served->kind == LP_SERVE_CPU && !run->rate)
        return "There are no CPU samples, since luaprof was started with --rate 0.";
    if (served->kind == LP_SERVE_MEMORY && !run->memory_rate)
        return "There are no samples of memory, since luaprof was started with --memory-rate 0.";
    return NULL;
}

/* Gathering */

static bool takes(const struct lp_profiles *profiles, const struct lp_gathering *gathering,
                  enum lp_served_kind kind) {
    return gathering->kind == kind && profiles->observer.model->now < gathering->window.end;
}

static void add(struct lp_observer *observer, enum lp_served_kind kind, struct lp_cost_row cost) {
    struct lp_profiles *profiles = (struct lp_profiles *)observer;
    LP_EACH (gathering, profiles->gatherings)
        if (takes(profiles, *gathering, kind)) lp_gathering_add(*gathering, cost);
}

static struct lp_cost_row row_for(struct lp_observer *observer, const struct lp_thread *thread,
                                  const struct lp_coroutine *coroutine, uint32_t stack) {
    return (struct lp_cost_row){
        thread->pid, lp_served_task(((struct lp_profiles *)observer)->lens, coroutine, stack),
        stack};
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    if (!thread || ((struct lp_profiles *)observer)->gatherings.count == LASTING) return;
    struct lp_cost_row cost = row_for(observer, thread, sample->coroutine, sample->stack);
    if (!sample->stack) {
        cost.stack = sample->body;
        cost.remark = LP_NOT_SAMPLED;
    }
    cost.native = sample->stack ? sample->native : 0;
    cost.detail = sample->flags & (LP_SAMPLE_ESTIMATED | LP_SAMPLE_ONLY_LINE);
    cost.count = sample->stack != 0;
    cost.amount = (int64_t)sample->cpu_ns;
    if (sample->stack || sample->cpu_ns) add(observer, LP_SERVE_CPU, cost);
}

/* The row of live bytes gets the allocations too, which tell its task and the size of its blocks.
 */
static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_cost_row cost = row_for(observer, thread, sample->coroutine, sample->stack);
    cost.count = (double)sample->amount / (double)LP_MAX(sample->block_size, 1);
    cost.amount = (int64_t)sample->amount;
    add(observer, LP_SERVE_MEMORY, cost);
    cost.is_live = true;
    add(observer, LP_SERVE_MEMORY, cost);
}

static void on_live(struct lp_observer *observer, int32_t pid, uint32_t stack, int64_t change) {
    add(observer, LP_SERVE_MEMORY,
        (struct lp_cost_row){pid, LP_SEVERAL_TASKS, stack, .is_live = true, .live = change});
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    const struct lp_wait *wait = &thread->wait;
    if (!wait->asleep_ns) return;
    struct lp_cost_row cost =
        row_for(observer, thread,
                thread->top ? &observer->model->coroutines.items[thread->top] : NULL, wait->stack);
    cost.detail = lp_site_number(((struct lp_profiles *)observer)->sites, wait);
    cost.count = 1;
    cost.amount = (int64_t)wait->asleep_ns;
    add(observer, LP_SERVE_WAITS, cost);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    lp_map_put(&((struct lp_profiles *)observer)->ended, (uint32_t)thread->pid, 1);
}

struct lp_gathering *lp_profiles_gather(struct lp_profiles *profiles, enum lp_served_kind kind,
                                        uint64_t length) {
    struct lp_gathering *gathering = *LP_APPEND(profiles->gatherings) = lp_alloc(sizeof *gathering);
    *gathering = (struct lp_gathering){kind, {profiles->present, profiles->present + length}};
    return gathering;
}

void lp_profiles_drop(struct lp_profiles *profiles, struct lp_gathering *gathering) {
    LP_EACH (each, profiles->gatherings)
        if (*each == gathering) *each = profiles->gatherings.items[--profiles->gatherings.count];
    lp_gathering_free(gathering);
    free(gathering);
}

void lp_profiles_init(struct lp_profiles *profiles, struct lp_model *model, struct lp_lens *lens,
                      struct lp_sites *sites) {
    *profiles = (struct lp_profiles){{.sample = on_sample,
                                      .weight = on_weight,
                                      .live = on_live,
                                      .wait_end = on_wait_end,
                                      .thread_end = on_thread_end},
                                     lens,
                                     sites};
    lp_model_observe(model, &profiles->observer);
    for (int kind = 0; kind < LASTING; kind++) lp_profiles_gather(profiles, kind, UINT64_MAX);
}

static struct lp_map living_processes(const struct lp_model *model) {
    struct lp_map pids = {0};
    LP_EACH (thread, model->threads)
        if (thread->ordinal) lp_map_put(&pids, (uint32_t)thread->pid, 1);
    return pids;
}

void lp_profiles_tidy(struct lp_profiles *profiles) {
    struct lp_map living = living_processes(profiles->observer.model);
    for (int kind = 0; kind < LASTING; kind++)
        lp_gathering_keep(profiles->gatherings.items[kind], &living, &profiles->ended);
    lp_map_free(&living);
    lp_map_free(&profiles->ended);
}

void lp_profiles_free(struct lp_profiles *profiles) {
    LP_EACH (each, profiles->gatherings) {
        lp_gathering_free(*each);
        free(*each);
    }
    free(profiles->gatherings.items);
    lp_map_free(&profiles->ended);
}

/* A coroutine that runs has no known stack, so its body stands for it. */
static struct lp_gathering gather_coroutines(const struct lp_profiles *profiles) {
    struct lp_gathering all = {LP_SERVE_COROUTINES, {profiles->present, profiles->present}};
    LP_EACH (each, profiles->observer.model->coroutines) {
        if (!each->ordinal) continue;
        bool has_stack = each->state == LP_SUSPENDED && each->stack;
        bool runs = each->state == LP_ON_CPU || each->state == LP_RESUMING;
        lp_gathering_add(
            &all, (struct lp_cost_row){each->pid, lp_served_task(profiles->lens, each, each->stack),
                                       has_stack ? each->stack : each->body, .detail = each->state,
                                       .remark = has_stack ? NULL
                                                 : runs    ? "(running)"
                                                           : "(unknown)",
                                       .count = 1});
    }
    return all;
}

/* Writing */

struct writing {
    const struct lp_profiles *profiles;
    enum lp_served_kind kind;
    enum lp_detail detail;
    struct lp_captioned copy;
    struct lp_map living;
    struct lp_pprof *pprof;
};

static void write_types(const struct writing *writing, const char *default_type) {
    static const struct lp_pprof_type types[][5] = {
        [LP_SERVE_MEMORY] = {{"alloc_objects", "count"},
                             {"alloc_space", "bytes"},
                             {"inuse_objects", "count"},
                             {"inuse_space", "bytes"}},
        [LP_SERVE_WAITS] = {{"contentions", "count"}, {"delay", "nanoseconds"}},
        [LP_SERVE_CPU] = {{"samples", "count"}, {"cpu", "nanoseconds"}},
        [LP_SERVE_COROUTINES] = {{"goroutine", "count"}}};
    const struct lp_run *run = &writing->profiles->observer.model->run;
    const struct lp_pprof_type *own = types[writing->kind];
    for (const struct lp_pprof_type *type = own; type->name; type++)
        lp_pprof_add_type(writing->pprof, *type);
    if (writing->kind == LP_SERVE_MEMORY)
        lp_pprof_set_period(writing->pprof, (struct lp_pprof_type){"space", "bytes"},
                            run->memory_rate, default_type);
    else if (writing->kind == LP_SERVE_CPU)
        lp_pprof_set_period(writing->pprof, own[1], LP_SECOND / LP_MAX(run->rate, 1), default_type);
    else
        lp_pprof_set_period(writing->pprof, own[0], 1, default_type);
}

static int64_t rounded(double value) {
    return (int64_t)(value < 0 ? value - 0.5 : value + 0.5);
}

/* Returns how many it has, or 0 for a row that is left out. */
static size_t values_of(const struct writing *writing, const struct lp_cost_row *row,
                        int64_t *values) {
    values[0] = rounded(row->count);
    values[1] = row->amount;
    if (writing->kind == LP_SERVE_COROUTINES) return 1;
    if (writing->kind == LP_SERVE_WAITS)
        return lp_site_at(writing->profiles->sites, row->detail)->is_idle ? 0 : 2;
    if (writing->kind == LP_SERVE_CPU) return 2;
    if (!row->is_live) return 4;
    values[0] = values[1] = 0;
    values[2] = row->amount ? rounded((double)row->live * row->count / (double)row->amount) : 0;
    values[3] = row->live;
    return row->live && lp_map_get(&writing->living, (uint32_t)row->pid) ? 4 : 0;
}

static uint32_t stack_of(struct writing *writing, const struct lp_cost_row *row) {
    struct lp_names *names = &writing->copy.names;
    uint32_t stack = lp_captioned_stack(&writing->copy, row->stack);
    if (writing->detail && row->native)
        stack = lp_detailed_stack(names, stack, lp_captioned_stack(&writing->copy, row->native),
                                  writing->detail);
    if (row->remark) stack = lp_names_remark(names, stack, row->remark);
    if (writing->kind != LP_SERVE_WAITS)
        return stack ? stack : lp_names_remark(names, 0, "(unknown)");
    const char *call = lp_site_at(writing->profiles->sites, row->detail)->call;
    char *remark = lp_format("[%s]", call && call[0] ? call : "unknown call");
    stack = lp_names_remark(names, stack, remark);
    free(remark);
    return stack;
}

static void write_row(struct writing *writing, const struct lp_cost_row *row) {
    int64_t values[4] = {0};
    size_t count = values_of(writing, row, values);
    if (!count) return;
    char *pid = lp_format("%d", row->pid);
    char *task = row->task == LP_SEVERAL_TASKS ? lp_copy("(several)")
                                               : lp_task_caption(writing->copy.from, row->task);
    struct lp_pprof_label labels[4] = {{"pid", pid}, {"task", task}};
    if (writing->kind == LP_SERVE_COROUTINES)
        labels[2] = (struct lp_pprof_label){"state", lp_states[row->detail].name};
    if (writing->kind == LP_SERVE_CPU) labels[2] = lp_pprof_doubt(row->detail);
    lp_pprof_add_sample(writing->pprof, stack_of(writing, row), values, count, labels);
    free(task);
    free(pid);
}

void lp_profiles_write(struct lp_profiles *profiles, const struct lp_served *served,
                       const struct lp_gathering *gathering, enum lp_detail detail, FILE *out) {
    const struct lp_model *model = profiles->observer.model;
    struct writing writing = {
        profiles, served->kind, detail, {&model->names}, living_processes(model)};
    struct lp_gathering coroutines = {0};
    /* Go gives a duration only to a profile of so many seconds. */
    uint64_t begin = gathering ? gathering->window.begin : profiles->present;
    uint64_t end = gathering ? LP_MIN(gathering->window.end, profiles->present) : begin;
    if (served->kind == LP_SERVE_COROUTINES) coroutines = gather_coroutines(profiles);
    if (!gathering)
        gathering = served->kind < LASTING ? profiles->gatherings.items[served->kind] : &coroutines;
    lp_names_init(&writing.copy.names);
    writing.pprof =
        lp_pprof_begin(&writing.copy.names, "lua", model->run.wall_start + begin, end - begin, out);
    write_types(&writing, served->default_type);
    LP_EACH (row, gathering->rows) write_row(&writing, row);
    lp_pprof_end(writing.pprof);
    lp_captioned_free(&writing.copy);
    lp_map_free(&writing.living);
    lp_gathering_free(&coroutines);
}
