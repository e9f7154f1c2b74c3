#include "src/report/trends.h"

#include <string.h>

#include "src/report/annotations.h"
#include "src/report/growth.h"
#include "src/wire/stamp.h"

/* A collector is a finding from this share of some half of the CPU time. Healthy programs that
 * allocate much, such as Prosody, reach 50%. It also needs one part in so many of the time
 * that passed, or the process is mostly idle, and so much time in all such processes. */
#define LARGE_SHARE 0.6
#define LEAST_GC_TIME (100 * LP_MS)
#define IDLE 50

/* A rise that could not be judged is worth a warning from one of these. */
#define MUCH_UNCOLLECTED (UINT64_C(32) << 20)
#define MUCH_SURVIVING (UINT64_C(4) << 20)

struct lp_trend_process {
    struct lp_chronicle chronicle;
    struct lp_moment now;
    int32_t pid;
    uint32_t threads, calls; /* that are alive; that are in a call into Lua */
    uint64_t begin;
    uint64_t lost_ns;  /* to the collector and to other processes, for the average thread */
    uint64_t left_lua; /* its progress in CPU time when the last call ended, or 0 */
};

struct lp_trend_thread {
    struct lp_trend_process *process;
    uint64_t accounted;
    bool is_in_call;
};

/* Following */

static struct lp_trend_process *process_with(const struct lp_trends *trends, int32_t pid) {
    uint32_t number = lp_map_get(&trends->process_index, (uint32_t)pid);
    return number ? trends->processes.items[number - 1] : NULL;
}

static struct lp_trend_process *add_process(struct lp_trends *trends,
                                            const struct lp_thread *thread) {
    struct lp_trend_process *process = *LP_APPEND(trends->processes) = lp_alloc(sizeof *process);
    process->pid = thread->pid;
    process->begin = LP_MAX(thread->born, trends->observer.model->window.begin);
    lp_chronicle_begin(&process->chronicle, process->begin);
    lp_map_put(&trends->process_index, (uint32_t)thread->pid, (uint32_t)trends->processes.count);
    return process;
}

static inline struct lp_trend_thread *thread_of(struct lp_observer *observer,
                                                const struct lp_thread *thread) {
    struct lp_trends *trends = (struct lp_trends *)observer;
    struct lp_trend_thread *own = LP_AT(trends->threads, thread->handle);
    if (own->process) return own;
    own->process = process_with(trends, thread->pid);
    if (!own->process) own->process = add_process(trends, thread);
    own->process->threads++;
    return own;
}

static void advance(struct lp_trend_process *process, uint64_t time) {
    struct lp_moment *now = &process->now;
    uint64_t age = time - process->begin;
    now->time = time;
    now->progress[LP_IN_TIME] = age - LP_MIN(process->lost_ns, age);
    now->progress[LP_IN_CPU] = now->cpu_ns - LP_MIN(now->gc_ns, now->cpu_ns);
    lp_chronicle_advance(&process->chronicle, *now);
    now->longest_ns = 0;
}

/* Brings the thread's process up to the present. During a long pause that stands still. */
static struct lp_trend_process *follow(struct lp_observer *observer,
                                       const struct lp_thread *thread) {
    struct lp_trend_thread *own = thread_of(observer, thread);
    struct lp_trend_process *process = own->process;
    uint64_t length = lp_model_since(observer->model, LP_MAX(own->accounted, thread->since));
    own->accounted = observer->model->now;
    if (thread->state == LP_ON_CPU) process->now.cpu_ns += length;
    if (thread->state == LP_RUNNABLE) process->lost_ns += length / process->threads;
    if (!thread->is_collecting) advance(process, observer->model->now);
    return process;
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    (void)span;
    follow(observer, thread);
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    (void)coroutine;
    thread_of(observer, thread)->process->now.progress[LP_IN_DISPATCHES]++;
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    on_resume(observer, &observer->model->threads.items[slice->thread], coroutine);
}

/* A host may wait where we cannot see it, so each of its calls into Lua counts as a turn too. */
static void on_depth(struct lp_observer *observer, const struct lp_thread *thread, uint32_t depth,
                     uint32_t callee) {
    struct lp_trend_thread *own = thread_of(observer, thread);
    struct lp_trend_process *process = own->process;
    (void)callee;
    process->now.progress[LP_IN_DISPATCHES] += depth > thread->calls;
    process->now.turns += !thread->calls;
    process->calls += (uint32_t)((depth > 0) - own->is_in_call);
    own->is_in_call = depth > 0;
    process->left_lua = process->calls ? 0 : follow(observer, thread)->now.progress[LP_IN_CPU];
}

static void on_poll(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_wait *wait) {
    thread_of(observer, thread)->process->now.turns +=
        lp_fitness_of(&observer->model->names, wait) != LP_NEVER_IDLE;
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    on_poll(observer, thread, &thread->wait);
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    struct lp_trend_process *process = thread_of(observer, thread)->process;
    (void)coroutine;
    process->now.gc_ns += pause->cpu_ns;
    process->now.longest_ns = pause->longest_ns;
    process->lost_ns += pause->cpu_ns / process->threads;
    follow(observer, thread);
}

static void on_collection(struct lp_observer *observer, const struct lp_thread *thread,
                          const struct lp_collection *collection) {
    thread_of(observer, thread)->process->now.cycles += collection->cycles;
    lp_chronicle_collect(&follow(observer, thread)->chronicle, collection->heap, collection->bytes,
                         collection->is_major);
}

static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_lens *lens = ((struct lp_trends *)observer)->stalls->rules.lens;
    struct lp_trend_process *process = follow(observer, thread);
    const struct lp_function *innermost =
        lp_function_of(lens->names, lp_frame_of(lens->names, sample->stack)->function);
    process->left_lua = 0;
    lp_chronicle_allocate(&process->chronicle, lp_lead_line(lens, sample->stack),
                          lp_lead_frame(lens, sample->stack), sample->amount,
                          innermost->origin == LP_FROM_C);
}

static void on_live(struct lp_observer *observer, int32_t pid, uint32_t stack, int64_t change) {
    struct lp_trends *trends = (struct lp_trends *)observer;
    struct lp_trend_process *process = process_with(trends, pid);
    if (!process) return;
    if (change > 0) *LP_AT(trends->risen, stack) = observer->model->now;
    lp_chronicle_keep(&process->chronicle, lp_lead_line(trends->stalls->rules.lens, stack), change);
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    if (!lp_counter_is_heap(name) || !(value > 0 && value < 0x1p62)) return;
    char *slash;
    int32_t pid = (int32_t)strtol(name + sizeof "Lua heap", &slash, 10);
    struct lp_trend_process *process = process_with((struct lp_trends *)observer, pid);
    if (!process) return;
    LP_EACH (thread, observer->model->threads)
        if (thread->ordinal && thread->pid == pid && thread->state == LP_ON_CPU)
            follow(observer, thread);
    lp_chronicle_look(&process->chronicle, (uint32_t)strtoul(slash + 1, NULL, 10), (uint64_t)value);
}

/* Judging */

static struct lp_growth_terms terms_of(const struct lp_trends *trends,
                                       const struct lp_trend_process *process) {
    struct lp_growth_terms terms = {&process->chronicle,
                                    .rate = trends->observer.model->run.memory_rate};
    uint64_t started = 0, cpu_ns = process->now.progress[LP_IN_CPU];
    LP_EACH (loop, trends->stalls->loops) {
        const struct lp_start_up *start_up = &loop->figures.start_up;
        if (loop->pid != process->pid || !loop->figures.has_loop) continue;
        uint64_t end = start_up->begin + start_up->duration_ns;
        started = terms.has_loop ? LP_MIN(started, end) : end;
        terms.has_loop = true;
    }
    LP_EACH (runtime, trends->observer.model->run.runtimes)
        terms.omits_buffers |= strncmp(runtime->version, "Lua 5.5", 7) == 0;
    terms.first = lp_moment_from(&process->chronicle, started);
    if (process->left_lua) terms.closing_ns = cpu_ns - LP_MIN(process->left_lua, cpu_ns);
    return terms;
}

/* Of the stacks that lead to a line, one that loaded something early may have more that is live. */
static uint32_t growing_stack(struct lp_trends *trends, const struct lp_live_series *line,
                              struct lp_growth growth) {
    const struct lp_model *model = trends->observer.model;
    uint64_t middle = growth.begin + (growth.end - growth.begin) / 2, most = 0;
    uint32_t best = line->lead;
    for (uint32_t stack = 1; stack < trends->risen.count; stack++) {
        if (trends->risen.items[stack] < middle || lp_live_bytes(model, stack) <= most ||
            (line->lead && lp_lead_line(trends->stalls->rules.lens, stack) != line->line))
            continue;
        most = lp_live_bytes(model, stack);
        best = stack;
    }
    return best;
}

static void add_growth(struct lp_trends *trends, struct lp_growth growth, uint32_t stack) {
    uint64_t span = LP_MAX(growth.end - growth.begin, 1);
    bool is_confirmed = growth.verdict == LP_CONFIRMED;
    lp_findings_add(trends->stalls->findings,
                    (struct lp_finding){LP_FOUND_GROWTH,
                                        lp_lead_line(trends->stalls->rules.lens, stack),
                                        {1, span, span},
                                        stack,
                                        growth.begin,
                                        growth.end,
                                        .is_held = is_confirmed,
                                        .confirmed = is_confirmed,
                                        .span_ns = span,
                                        .per_second = 1e9 * (double)growth.bytes / (double)span,
                                        .bytes = growth.bytes});
}

/* What has risen through a collection is less likely to be garbage. */
static void note_uncollected(struct lp_trends *trends, struct lp_growth_terms terms,
                             uint64_t bytes) {
    const struct lp_moment *moments = terms.chronicle->moments.items;
    bool was_collected =
        moments[terms.chronicle->moments.count - 1].cycles > moments[terms.first].cycles;
    trends->uncollected += bytes;
    trends->may_grow |= trends->uncollected >= (was_collected ? MUCH_SURVIVING : MUCH_UNCOLLECTED);
}

/* Growth may be spread over so many lines that only their sum shows it. Returns whether there is
 * any. */
static bool judge_lines(struct lp_trends *trends, struct lp_growth_terms terms) {
    const struct lp_live_series *whole = terms.chronicle->whole;
    bool has_found = false;
    LP_EACH (line, terms.chronicle->lines) {
        struct lp_growth growth = lp_growth_of_line(terms, *line);
        if (growth.verdict == LP_UNCOLLECTED) note_uncollected(trends, terms, growth.bytes);
        if (growth.verdict < LP_UNCONFIRMED) continue;
        add_growth(trends, growth, growing_stack(trends, *line, growth));
        has_found = true;
    }
    struct lp_growth growth = lp_growth_of_line(terms, whole);
    if (has_found || growth.verdict != LP_CONFIRMED) return has_found;
    add_growth(trends, growth, growing_stack(trends, whole, growth));
    return true;
}

/* Floors count by themselves where the samples miss what is live, as they do a string that is
 * replaced by a longer one before any cycle has judged it. */
static void judge_growth(struct lp_trends *trends, struct lp_growth_terms terms) {
    const struct lp_live_series *whole = terms.chronicle->whole;
    trends->has_judged |= lp_growth_can_be_judged(terms);
    if (whole && judge_lines(trends, terms)) return;
    LP_EACH (heap, terms.chronicle->heaps) {
        struct lp_growth growth = lp_growth_of_floors(terms, *heap);
        if (growth.verdict && (!whole || whole->value < (int64_t)growth.bytes / 2))
            add_growth(trends, growth, 0);
    }
}

static double share_between(const struct lp_moment *from, const struct lp_moment *to) {
    uint64_t gc_ns = to->gc_ns - from->gc_ns;
    return (double)gc_ns / (double)LP_MAX(to->cpu_ns - from->cpu_ns, LP_MAX(gc_ns, 1));
}

static double share_in_worst_half(const struct lp_moment *first, const struct lp_moment *last) {
    uint64_t half = (last->cpu_ns - first->cpu_ns) / 2;
    double worst = 0;
    for (const struct lp_moment *from = first; from < last; from++)
        for (const struct lp_moment *to = last; to > from && to->cpu_ns - from->cpu_ns >= half;
             to--)
            worst = LP_MAX(worst, share_between(from, to));
    return worst;
}

static bool judge_collector(struct lp_trends *trends, struct lp_growth_terms terms) {
    const struct lp_moment *first = &terms.chronicle->moments.items[terms.first];
    const struct lp_moment *last =
        &terms.chronicle->moments.items[terms.chronicle->moments.count - 1];
    struct lp_finding *busy = &trends->busy;
    uint64_t gc_ns = last->gc_ns - first->gc_ns, cpu_ns = last->cpu_ns - first->cpu_ns;
    if (gc_ns < (last->time - first->time) / IDLE ||
        share_in_worst_half(first, last) < LARGE_SHARE) {
        busy->other_processes++;
        trends->other_cpu_ns += cpu_ns;
        return false;
    }
    busy->processes++;
    busy->begin = busy->end ? LP_MIN(busy->begin, first->time) : first->time;
    busy->end = LP_MAX(busy->end, last->time);
    busy->tally.count += last->cycles - first->cycles;
    busy->tally.total_ns += gc_ns;
    trends->busy_cpu_ns += LP_MAX(cpu_ns, gc_ns);
    trends->busiest_ns = LP_MAX(trends->busiest_ns, gc_ns);
    for (const struct lp_moment *moment = last; moment > first; moment--)
        busy->tally.max_ns = LP_MAX(busy->tally.max_ns, moment->longest_ns);
    return true;
}

static void add_allocators(struct lp_trends *trends, struct lp_growth_terms terms, bool is_busy) {
    LP_EACH (each, terms.chronicle->lines) {
        const struct lp_live_series *line = *each;
        struct lp_period from = line->periods[terms.first];
        struct lp_period to = line->periods[terms.chronicle->moments.count - 1];
        if (to.allocated == from.allocated) continue;
        if (!lp_map_get(&trends->allocator_index, line->line)) {
            LP_APPEND(trends->allocators)->stack = line->lead;
            lp_map_put(&trends->allocator_index, line->line, (uint32_t)trends->allocators.count);
        }
        struct lp_allocator *sum =
            &trends->allocators.items[lp_map_get(&trends->allocator_index, line->line) - 1];
        sum->allocated.bytes += to.allocated - from.allocated;
        sum->allocated.samples += to.samples - from.samples;
        if (is_busy) sum->busy_bytes += to.allocated - from.allocated;
        trends->allocated += to.allocated - from.allocated;
    }
}

static void free_process(struct lp_trend_process *process) {
    lp_chronicle_free(&process->chronicle);
    free(process);
}

static void end_process(struct lp_trends *trends, struct lp_trend_process *process) {
    advance(process, trends->observer.model->now);
    if (process->now.gc_ns || process->chronicle.whole || process->chronicle.majors) {
        struct lp_growth_terms terms = terms_of(trends, process);
        judge_growth(trends, terms);
        add_allocators(trends, terms, judge_collector(trends, terms));
    }
    uint32_t number = lp_map_get(&trends->process_index, (uint32_t)process->pid);
    struct lp_trend_process *moved = trends->processes.items[--trends->processes.count];
    trends->processes.items[number - 1] = moved;
    lp_map_put(&trends->process_index, (uint32_t)moved->pid, number);
    lp_map_remove(&trends->process_index, (uint32_t)process->pid);
    free_process(process);
}

/* A thread that has slept throughout the window is not known here until it ends. */
static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_trend_process *process = follow(observer, thread);
    struct lp_trend_thread *own = thread_of(observer, thread);
    process->calls -= own->is_in_call;
    *own = (struct lp_trend_thread){0};
    if (--process->threads) return;
    LP_EACH (other, observer->model->threads)
        if (other->ordinal && other != thread && other->pid == thread->pid) {
            thread_of(observer, other);
            return;
        }
    end_process((struct lp_trends *)observer, process);
}

/* Who sets the collector off is mostly chance, unless it asks for a collection. */
static uint32_t cause_of_collecting(const struct lp_trends *trends) {
    const struct lp_stack_memory *all = trends->use->stacks.items;
    uint32_t most = 0;
    for (uint32_t stack = 0; stack < trends->use->stacks.count; stack++)
        if (all[stack].gc_ns > all[most].gc_ns) most = stack;
    if (lp_asks_to_collect(&trends->observer.model->names, most)) return most;
    struct lp_allocator best = {most};
    LP_EACH (line, trends->allocators)
        if (line->busy_bytes > best.busy_bytes) best = *line;
    return best.stack;
}

/* A line's figures are those after start-up, and its stack is the whole run's heaviest. */
static void finish_allocators(struct lp_trends *trends) {
    struct lp_lens *lens = trends->stalls->rules.lens;
    struct lp_allocators lines = lp_rank_allocators(trends->use, lens);
    LP_EACH (line, lines) {
        uint32_t number = lp_map_get(&trends->allocator_index, lp_lead_line(lens, line->stack));
        if (!number) continue;
        struct lp_allocator *own = &trends->allocators.items[number - 1];
        own->stack = line->stack;
        own->allocated.sampled_bytes = LP_MIN(own->allocated.bytes, line->allocated.sampled_bytes);
    }
    free(lines.items);
    lp_allocators_sort(&trends->allocators);
}

/* Stalls that make up most of the collector's time say all that its share would. Processes
 * that are too brief to count alone must make up most of the run. */
static void add_busy_collector(struct lp_trends *trends) {
    struct lp_finding busy = trends->busy;
    uint64_t in_stalls = 0;
    LP_EACH (finding, trends->stalls->findings->list)
        if (finding->kind == LP_FOUND_GC) in_stalls += finding->tally.total_ns;
    if (busy.tally.total_ns < LP_MAX(2 * in_stalls, LEAST_GC_TIME) ||
        (trends->busiest_ns < LEAST_GC_TIME && trends->busy_cpu_ns < trends->other_cpu_ns))
        return;
    busy.kind = LP_FOUND_GC;
    busy.share = (double)busy.tally.total_ns / (double)trends->busy_cpu_ns;
    busy.stack = cause_of_collecting(trends);
    lp_findings_add(trends->stalls->findings, busy);
}

static void on_finish(struct lp_observer *observer) {
    struct lp_trends *trends = (struct lp_trends *)observer;
    finish_allocators(trends);
    add_busy_collector(trends);
    LP_EACH (finding, trends->stalls->findings->list)
        if (finding->kind == LP_FOUND_GC) finding->bytes = lp_live_heap(trends->use);
}

void lp_trends_init(struct lp_trends *trends, struct lp_model *model,
                    const struct lp_stalls *stalls, const struct lp_memory_use *use) {
    *trends = (struct lp_trends){{.thread_span = on_thread_span,
                                  .resume = on_resume,
                                  .whole_slice = on_whole_slice,
                                  .weight = on_weight,
                                  .pause = on_pause,
                                  .collection = on_collection,
                                  .live = on_live,
                                  .counter = on_counter,
                                  .wait_end = on_wait_end,
                                  .depth = on_depth,
                                  .poll = on_poll,
                                  .thread_end = on_thread_end,
                                  .finish = on_finish},
                                 stalls,
                                 use};
    lp_model_observe(model, &trends->observer);
}

void lp_trends_free(struct lp_trends *trends) {
    LP_EACH (process, trends->processes) free_process(*process);
    free(trends->processes.items);
    free(trends->threads.items);
    free(trends->risen.items);
    free(trends->allocators.items);
    lp_map_free(&trends->process_index);
    lp_map_free(&trends->allocator_index);
}
