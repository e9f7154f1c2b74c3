#include "src/serve/metrics.h"

#include <stddef.h>

#include "src/report/memory_use.h"
#include "src/serve/captions.h"

static const enum lp_state thread_states[] = {LP_ON_CPU,  LP_WAITING,  LP_IO,     LP_FUTEX,
                                              LP_BLOCKED, LP_RUNNABLE, LP_UNKNOWN};
static const enum lp_finding_kind stall_kinds[] = {LP_FOUND_BLOCKED, LP_FOUND_HOG, LP_FOUND_GC};

static char *label_task(const void *names, uint32_t task) {
    return lp_task_caption(names, task);
}

static char *label_place(const void *names, uint32_t stack) {
    return stack ? lp_caption(lp_frame_label(names, stack)) : lp_copy("(no Lua stack)");
}

static struct lp_labelled *task_at(struct lp_metrics *metrics, uint32_t task) {
    return lp_labelled_at(&metrics->tasks, task, metrics->present, label_task,
                          metrics->lens->names);
}

/* Observing */

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    (void)thread;
    ((struct lp_metrics *)observer)->state_ns[span->state] += span->end - span->begin;
}

/* Without samples, a slice goes to the task at which the coroutine last yielded. */
static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    struct lp_metrics *metrics = (struct lp_metrics *)observer;
    if (span->state == LP_ON_CPU && !observer->model->run.rate)
        task_at(metrics, lp_served_task(metrics->lens, coroutine, coroutine->stack))->ns +=
            span->end - span->begin;
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    (void)thread, (void)coroutine;
    ((struct lp_metrics *)observer)->resumes++;
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    on_resume(observer, NULL, coroutine);
    on_coroutine_span(observer, coroutine, &(struct lp_span){slice->begin, slice->end, LP_ON_CPU});
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_metrics *metrics = (struct lp_metrics *)observer;
    (void)thread;
    if (sample->cpu_ns && observer->model->run.rate)
        task_at(metrics, lp_served_task(metrics->lens, sample->coroutine, sample->stack))->ns +=
            sample->cpu_ns;
}

static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    (void)thread;
    ((struct lp_metrics *)observer)->allocated += sample->amount;
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    struct lp_metrics *metrics = (struct lp_metrics *)observer;
    (void)thread, (void)coroutine;
    metrics->gc_ns += pause->cpu_ns;
    if (pause->begin == pause->end) return;
    lp_histogram_count(&metrics->pauses, pause->longest_ns, 1);
    metrics->pauses.total_ns += pause->longest_ns;
}

static void on_collection(struct lp_observer *observer, const struct lp_thread *thread,
                          const struct lp_collection *collection) {
    (void)thread;
    ((struct lp_metrics *)observer)->cycles += collection->cycles;
}

static struct lp_metrics *owner_of(struct lp_stall_listener *listener) {
    return (struct lp_metrics *)((char *)listener - offsetof(struct lp_metrics, listener));
}

static void on_stall(struct lp_stall_listener *listener, const struct lp_finding *stall) {
    struct lp_metrics *metrics = owner_of(listener);
    metrics->stall_counts[stall->kind]++;
    metrics->stall_ns[stall->kind] += stall->tally.max_ns;
    lp_labelled_at(&metrics->stall_places, lp_lead_frame(metrics->lens, stall->stack),
                   metrics->present, label_place, metrics->lens->names)
        ->ns += stall->tally.max_ns;
}

static void on_ongoing_stall(struct lp_stall_listener *listener, const struct lp_finding *stall) {
    struct lp_metrics *metrics = owner_of(listener);
    metrics->ongoing_ns = LP_MAX(metrics->ongoing_ns, stall->tally.max_ns);
}

static void on_turn(struct lp_stall_listener *listener, uint64_t length) {
    struct lp_histogram *turns = &owner_of(listener)->turns;
    lp_histogram_count(turns, length, 1);
    turns->total_ns += length;
}

void lp_metrics_init(struct lp_metrics *metrics, struct lp_model *model, struct lp_lens *lens,
                     uint64_t stall_threshold) {
    *metrics = (struct lp_metrics){{.thread_span = on_thread_span,
                                    .coroutine_span = on_coroutine_span,
                                    .resume = on_resume,
                                    .whole_slice = on_whole_slice,
                                    .sample = on_sample,
                                    .weight = on_weight,
                                    .pause = on_pause,
                                    .collection = on_collection},
                                   {on_stall, on_ongoing_stall, on_turn},
                                   lens};
    lp_model_observe(model, &metrics->observer);
    lp_stalls_listen(&metrics->stalls, model, lens, &metrics->listener, stall_threshold);
    lp_requests_init(&metrics->requests, model, lens, stall_threshold);
    lp_failures_init(&metrics->failures, model);
    lp_heap_sizes_init(&metrics->heaps, model);
}

void lp_metrics_look(struct lp_metrics *metrics, uint64_t present) {
    metrics->present = present;
    metrics->ongoing_ns = 0;
    lp_stalls_look(&metrics->stalls, present);
}

/* Which task a request belongs to shows best among many, so this is done as seldom as can be. */
static void take_requests(struct lp_metrics *metrics) {
    lp_requests_look(&metrics->requests);
    lp_handlers_settle(&metrics->requests.handlers);
    LP_EACH (handler, metrics->requests.handlers.list) {
        const struct lp_latency *latency = &handler->set.latency;
        struct lp_labelled *task = task_at(metrics, handler->function);
        LP_EACH (bucket, latency->buckets)
            lp_histogram_count(&task->lengths, bucket->ns, bucket->count);
        task->lengths.total_ns += latency->total_ns;
        task->count += latency->count;
    }
}

void lp_metrics_tidy(struct lp_metrics *metrics) {
    take_requests(metrics);
    lp_heap_sizes_prune(&metrics->heaps);
    lp_map_free(&metrics->tasks.known);
    lp_map_free(&metrics->stall_places.known);
}

void lp_metrics_free(struct lp_metrics *metrics) {
    lp_stalls_free(&metrics->stalls);
    lp_requests_free(&metrics->requests);
    lp_failures_release(&metrics->failures);
    lp_heap_sizes_free(&metrics->heaps);
    lp_label_set_free(&metrics->tasks);
    lp_label_set_free(&metrics->stall_places);
}

/* Writing */

static void write_threads(const struct lp_metrics *metrics, FILE *out) {
    const struct lp_model *model = metrics->observer.model;
    uint64_t open_ns[LP_STATE_COUNT] = {0};
    struct lp_map pids = {0};
    LP_EACH (thread, model->threads) {
        if (!thread->ordinal) continue;
        open_ns[thread->state] += metrics->present - LP_MIN(thread->since, metrics->present);
        lp_map_put(&pids, (uint32_t)thread->pid, 1);
    }
    lp_metric_write(out, "processes", LP_GAUGE, "Processes that are being recorded.",
                    (double)pids.count);
    lp_map_free(&pids);
    struct lp_metric metric = lp_metric_begin(out, "thread_seconds_total", LP_COUNTER,
                                              "Time that threads have spent in each state.");
    for (size_t i = 0; i < LP_COUNT(thread_states); i++) {
        enum lp_state state = thread_states[i];
        lp_metric_put(metric, "state", lp_states[state].name,
                      lp_seconds(metrics->state_ns[state] + open_ns[state]));
    }
}

static void write_tasks(struct lp_metrics *metrics, FILE *out) {
    take_requests(metrics);
    LP_EACH (task, metrics->tasks.all) task->alive = 0;
    LP_EACH (each, metrics->observer.model->coroutines)
        if (each->ordinal)
            task_at(metrics, lp_served_task(metrics->lens, each, each->stack))->alive++;
    struct lp_metric metric =
        lp_metric_begin(out, "task_cpu_seconds_total", LP_COUNTER, "CPU time of each task.");
    LP_EACH (task, metrics->tasks.all)
        lp_metric_put(metric, "task", task->text, lp_seconds(task->ns));
    metric =
        lp_metric_begin(out, "coroutines", LP_GAUGE, "Coroutines that have started and not ended.");
    LP_EACH (task, metrics->tasks.all)
        lp_metric_put(metric, "task", task->text, (double)task->alive);
    metric = lp_metric_begin(out, "request_duration_seconds", LP_HISTOGRAM,
                             "How long the requests of each task took.");
    LP_EACH (task, metrics->tasks.all)
        if (task->count) lp_metric_put_histogram(metric, "task", task->text, &task->lengths);
}

static void write_coroutines(const struct lp_metrics *metrics, FILE *out) {
    uint64_t faults = 0;
    LP_EACH (cause, metrics->failures.causes)
        if (cause->kind == LP_FAILURE_FAULT) faults += cause->count - cause->same_objects;
    lp_metric_write(out, "resumes_total", LP_COUNTER, "Resumes of coroutines.",
                    (double)(metrics->resumes + metrics->observer.model->run.folded));
    lp_metric_write(out, "errors_total", LP_COUNTER,
                    "Coroutines that died of an error, without those that were ended on purpose.",
                    (double)faults);
}

static void write_stalls(const struct lp_metrics *metrics, FILE *out) {
    lp_metric_write(out, "judged_threads", LP_GAUGE,
                    "Threads with a loop or tasks. At 0, no stall can be found.",
                    (double)lp_stalls_judged_threads(&metrics->stalls));
    lp_metric_put_histogram(lp_metric_begin(out, "loop_lag_seconds", LP_HISTOGRAM,
                                            "How long each turn of a loop took."),
                            NULL, NULL, &metrics->turns);
    struct lp_metric metric =
        lp_metric_begin(out, "stalls_total", LP_COUNTER, "Stalls that are over.");
    for (size_t i = 0; i < LP_COUNT(stall_kinds); i++)
        lp_metric_put(metric, "kind", lp_finding_kind_name(stall_kinds[i]),
                      (double)metrics->stall_counts[stall_kinds[i]]);
    metric = lp_metric_begin(out, "stall_seconds_total", LP_COUNTER,
                             "Time in stalls that are over, without that spent waiting for a CPU.");
    for (size_t i = 0; i < LP_COUNT(stall_kinds); i++)
        lp_metric_put(metric, "kind", lp_finding_kind_name(stall_kinds[i]),
                      lp_seconds(metrics->stall_ns[stall_kinds[i]]));
    metric = lp_metric_begin(out, "stall_place_seconds_total", LP_COUNTER,
                             "The same time, by the line that is most to blame.");
    LP_EACH (place, metrics->stall_places.all)
        lp_metric_put(metric, "place", place->text, lp_seconds(place->ns));
    lp_metric_write(out, "ongoing_stall_seconds", LP_GAUGE,
                    "Length so far of the longest stall that is not over.",
                    lp_seconds(metrics->ongoing_ns));
}

/* What was not measured is left out, since a 0 would be false. */
static void write_memory(struct lp_metrics *metrics, FILE *out) {
    const struct lp_run *run = &metrics->observer.model->run;
    uint64_t heap = lp_heap_total(&metrics->heaps, 0);
    if (heap)
        lp_metric_write(out, "heap_bytes", LP_GAUGE, "Size of all Lua heaps, garbage included.",
                        (double)heap);
    if (metrics->allocated || !lp_memory_doubt(run, LP_ALLOCATING))
        lp_metric_write(out, "allocated_bytes_total", LP_COUNTER,
                        "Bytes that Lua has allocated, estimated from samples.",
                        (double)metrics->allocated);
    if (!metrics->gc_ns && lp_memory_doubt(run, LP_COLLECTING)) return;
    lp_metric_write(out, "gc_cpu_seconds_total", LP_COUNTER, "CPU time of Lua's garbage collector.",
                    lp_seconds(metrics->gc_ns));
    lp_metric_write(out, "gc_cycles_total", LP_COUNTER, "Cycles that the collector has finished.",
                    (double)metrics->cycles);
    lp_metric_put_histogram(lp_metric_begin(out, "gc_pause_seconds", LP_HISTOGRAM,
                                            "Pauses for the collector of 0.1 ms or more."),
                            NULL, NULL, &metrics->pauses);
}

static void write_losses(const struct lp_metrics *metrics, FILE *out) {
    const struct lp_run *run = &metrics->observer.model->run;
    lp_metric_write(out, "own_lost_events_total", LP_COUNTER,
                    "Events that luaprof lost. They are missing from the other figures.",
                    (double)run->lost);
    lp_metric_write(out, "own_folded_resumes_total", LP_COUNTER,
                    "Resumes that luaprof counted, but did not record one by one.",
                    (double)run->folded);
    lp_metric_write(out, "own_blind_spot", LP_GAUGE,
                    "1 if some Lua has run unrecorded, or is watched only from outside. luaprof "
                    "report tells why.",
                    lp_run_misses_lua(run));
    lp_metric_write(out, "own_warnings", LP_GAUGE, "Warnings so far. luaprof report prints them.",
                    (double)run->warnings.count);
    lp_metric_write(out, "own_recorded_until_timestamp_seconds", LP_GAUGE,
                    "The time up to which these figures reach.",
                    lp_seconds(run->wall_start + metrics->present));
}

void lp_metrics_write(struct lp_metrics *metrics, FILE *out) {
    write_threads(metrics, out);
    write_tasks(metrics, out);
    write_coroutines(metrics, out);
    write_stalls(metrics, out);
    write_memory(metrics, out);
    write_losses(metrics, out);
}
