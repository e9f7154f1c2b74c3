#include "src/report/recent.h"

#include <stddef.h>
#include <string.h>

#include "src/base/text.h"

struct lp_recent {
    struct lp_observer observer;
    struct lp_stall_listener listener;
    struct lp_lens lens;
    struct lp_stalls stalls;
    struct lp_requests requests;
    struct lp_functions functions;
    struct lp_memory_use memory;
    struct lp_owners owners;
    struct lp_failures failures;
    struct lp_glance glance;                   /* the interval so far */
    struct lp_map group_index;                 /* a body to its place in the glance plus 1 */
    LP_ARRAY(struct lp_recent_thread) threads; /* by handle; 0 is those that ended */
    LP_ARRAY(struct lp_finding) latest;        /* stalls, in a ring */
    uint64_t stall_count;
    struct lp_map process_index;  /* a pid to its place in the glance plus 1 */
    struct lp_map process_stalls; /* a pid to the number of its stalls that are over */
};

static uint64_t part_in_interval(const struct lp_recent *recent, const struct lp_span *span) {
    uint64_t begin = LP_MAX(span->begin, recent->glance.begin);
    return span->end > begin ? span->end - begin : 0;
}

/* Processes */

static struct lp_recent_process *process_of(struct lp_recent *recent, int32_t pid) {
    uint32_t number = lp_map_get(&recent->process_index, (uint32_t)pid);
    if (!number) {
        LP_APPEND(recent->glance.processes)->pid = pid;
        number = (uint32_t)recent->glance.processes.count;
        lp_map_put(&recent->process_index, (uint32_t)pid, number);
    }
    return &recent->glance.processes.items[number - 1];
}

/* After its threads and coroutines. */
static void take_processes(struct lp_recent *recent) {
    size_t kept = 0;
    LP_EACH (process, recent->glance.processes) {
        if (!process->threads) {
            lp_map_remove(&recent->process_stalls, (uint32_t)process->pid);
            continue;
        }
        process->heap = lp_heap_total(&recent->owners.heaps, process->pid);
        process->stalls += lp_map_get(&recent->process_stalls, (uint32_t)process->pid);
        recent->glance.processes.items[kept++] = *process;
    }
    recent->glance.processes.count = kept;
    lp_map_free(&recent->process_index);
}

/* Threads */

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct lp_recent *recent = (struct lp_recent *)observer;
    uint64_t part = part_in_interval(recent, span);
    LP_AT(recent->threads, thread->handle)->state_ns[span->state] += part;
    if (span->state == LP_ON_CPU) process_of(recent, thread->pid)->cpu_ns += part;
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_recent *recent = (struct lp_recent *)observer;
    struct lp_recent_thread *own = LP_AT(recent->threads, thread->handle);
    struct lp_recent_thread *ended = recent->threads.items;
    for (int i = 0; i < LP_STATE_COUNT; i++) ended->state_ns[i] += own->state_ns[i];
    ended->state = LP_DEAD;
    *own = (struct lp_recent_thread){0};
}

static void take_threads(struct lp_recent *recent) {
    LP_EACH (thread, recent->observer.model->threads) {
        if (!thread->ordinal) continue;
        on_thread_span(&recent->observer, thread,
                       &(struct lp_span){thread->since, recent->glance.end, thread->state});
        struct lp_recent_thread *row = LP_APPEND(recent->glance.threads);
        *row = recent->threads.items[thread->handle];
        row->tid = thread->tid;
        row->state = thread->state;
        memcpy(row->name, thread->name, sizeof row->name);
        struct lp_recent_process *process = process_of(recent, thread->pid);
        if (!process->threads++ || thread->tid == thread->pid)
            memcpy(process->name, thread->name, sizeof process->name);
    }
    if (LP_AT(recent->threads, 0)->state == LP_DEAD)
        *LP_APPEND(recent->glance.threads) = recent->threads.items[0];
    recent->threads.count = 0;
}

/* Coroutines */

static struct lp_recent_group *group_of(struct lp_recent *recent,
                                        const struct lp_coroutine *coroutine) {
    uint32_t body =
        lp_frame_of(recent->lens.names, coroutine->label ? coroutine->label : coroutine->body)
            ->function;
    uint32_t number = lp_map_get(&recent->group_index, body);
    if (!number) {
        LP_APPEND(recent->glance.groups)->body = body;
        lp_map_put(&recent->group_index, body, number = (uint32_t)recent->glance.groups.count);
    }
    return &recent->glance.groups.items[number - 1];
}

static bool is_loops_wait(struct lp_recent *recent, uint32_t handle) {
    const struct lp_wait *wait = &recent->observer.model->threads.items[handle].wait;
    return wait->call && lp_site_is_idle(&recent->stalls.sites, lp_site_of(wait));
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    struct lp_recent *recent = (struct lp_recent *)observer;
    if (span->state == LP_ON_CPU)
        group_of(recent, coroutine)->cpu_ns += part_in_interval(recent, span);
    else if (lp_state_is_asleep(span->state) && !is_loops_wait(recent, coroutine->thread))
        group_of(recent, coroutine)->blocking_ns += part_in_interval(recent, span);
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    struct lp_recent *recent = (struct lp_recent *)observer;
    process_of(recent, thread->pid)->resumes++;
    recent->glance.resumes++;
    recent->glance.started += !coroutine->has_yielded;
}

static void on_told(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    struct lp_recent *recent = (struct lp_recent *)observer;
    (void)coroutine;
    if (event->kind != LP_EVENT_FOLDED) return;
    process_of(recent, thread->pid)->resumes += event->value;
    recent->glance.resumes += event->value;
}

/* `crowds` counts the coroutines of each body by their lead frame. */
static void note_site(struct lp_recent *recent, struct lp_recent_group *group, uint32_t stack,
                      struct lp_map *crowds) {
    uint32_t lead = lp_lead_frame(&recent->lens, stack);
    uint32_t count = lp_map_get(crowds, lp_pair(group->body, lead)) + 1;
    lp_map_put(crowds, lp_pair(group->body, lead), count);
    if (count <= group->at_site) return;
    group->site = lead;
    group->at_site = count;
}

static void note_ages(struct lp_recent *recent) {
    LP_EACH (coroutine, recent->observer.model->coroutines) {
        if (!coroutine->ordinal || coroutine->state != LP_SUSPENDED) continue;
        struct lp_recent_group *group = group_of(recent, coroutine);
        if (lp_lead_frame(&recent->lens, coroutine->stack) == group->site)
            group->oldest_ns = LP_MAX(group->oldest_ns, recent->glance.end - coroutine->since);
    }
}

static void take_groups(struct lp_recent *recent) {
    const struct lp_model *model = recent->observer.model;
    struct lp_map crowds = {0};
    LP_EACH (coroutine, model->coroutines) {
        if (!coroutine->ordinal) continue;
        struct lp_recent_group *group = group_of(recent, coroutine);
        group->count++;
        process_of(recent, coroutine->pid)->coroutines++;
        if (coroutine->state == LP_SUSPENDED && coroutine->stack)
            note_site(recent, group, coroutine->stack, &crowds);
        if (coroutine->state == LP_ON_CPU) {
            const struct lp_thread *thread = &model->threads.items[coroutine->thread];
            on_coroutine_span(
                &recent->observer, coroutine,
                &(struct lp_span){coroutine->since, recent->glance.end, thread->state});
        }
    }
    lp_map_free(&crowds);
    note_ages(recent);
    lp_map_free(&recent->group_index);
}

static void take_tasks(struct lp_recent *recent) {
    lp_requests_look(&recent->requests);
    lp_handlers_settle(&recent->requests.handlers);
    LP_EACH (handler, recent->requests.handlers.list) {
        const struct lp_latency *latency = &handler->set.latency;
        struct lp_spent largest =
            lp_largest_cause(&handler->set.slowest.items->spending, &recent->lens);
        char *call = largest.site ? lp_site_at(&recent->requests.sites, largest.site)->call : "";
        *LP_APPEND(recent->glance.tasks) =
            (struct lp_recent_task){handler->function,
                                    latency->count,
                                    lp_percentile(latency, 50),
                                    lp_percentile(latency, 99),
                                    latency->max_ns,
                                    {largest.kind, largest.stack, largest.ns, 1, call, ""}};
    }
}

/* Stalls */

static struct lp_recent *owner_of(struct lp_stall_listener *listener) {
    return (struct lp_recent *)((char *)listener - offsetof(struct lp_recent, listener));
}

static void on_stall(struct lp_stall_listener *listener, const struct lp_finding *stall) {
    struct lp_recent *recent = owner_of(listener);
    struct lp_finding *place = LP_AT(recent->latest, recent->stall_count++ % LP_RECENT_STALLS);
    uint32_t pid = (uint32_t)listener->pid;
    lp_map_put(&recent->process_stalls, pid, lp_map_get(&recent->process_stalls, pid) + 1);
    lp_finding_free(place);
    *place = lp_finding_copy(stall);
}

static void on_stall_in_progress(struct lp_stall_listener *listener,
                                 const struct lp_finding *stall) {
    process_of(owner_of(listener), listener->pid)->stalls++;
    *LP_APPEND(owner_of(listener)->glance.stalls) =
        (struct lp_recent_stall){lp_finding_copy(stall), true};
}

static int latest_first(const void *left, const void *right) {
    const struct lp_recent_stall *a = left, *b = right;
    if (a->in_progress != b->in_progress) return LP_DESCENDING(a->in_progress, b->in_progress);
    return a->in_progress ? LP_DESCENDING(b->finding.begin, a->finding.begin)
                          : LP_DESCENDING(a->finding.end, b->finding.end);
}

static void take_stalls(struct lp_recent *recent) {
    lp_stalls_look(&recent->stalls, recent->glance.end);
    recent->glance.stall_count = recent->stall_count + recent->glance.stalls.count;
    LP_EACH (stall, recent->latest)
        LP_APPEND(recent->glance.stalls)->finding = lp_finding_copy(stall);
    LP_SORT(recent->glance.stalls, latest_first);
}

/* Memory */

static void take_memory(struct lp_recent *recent) {
    const struct lp_memory_use *use = &recent->memory;
    struct lp_allocators lines = lp_rank_allocators(use, &recent->lens);
    struct lp_recent_memory *memory = &recent->glance.memory;
    *memory = (struct lp_recent_memory){use->peak_heap ? use->peak_heap : memory->heap, use->gc_ns,
                                        use->longest.longest_ns, use->allocated.bytes};
    if (lines.count) memory->first = lines.items[0];
    free(lines.items);
    lp_memory_use_restart(&recent->memory);
}

/* Owners and errors */

static void take_owners(struct lp_recent *recent) {
    struct lp_glance *glance = &recent->glance;
    lp_owners_settle(&recent->owners);
    char *text = lp_owners_text(&recent->owners, LP_MAX(glance->end - glance->begin, 1));
    if (text) glance->owners = lp_format("%s %s", lp_owners_title(&recent->owners), text);
    free(text);
    lp_owners_restart(&recent->owners);
}

static void take_errors(struct lp_recent *recent) {
    const struct lp_failure_cause *latest = NULL;
    uint64_t count = 0;
    LP_EACH (cause, recent->failures.causes) {
        if (!lp_is_fault(cause)) continue;
        count += cause->count;
        if (!latest || cause->last > latest->last) latest = cause;
    }
    if (!latest) return;
    char *place = lp_stack_label(recent->lens.names, &recent->lens, latest->stack, 1);
    char *message =
        lp_message_label(&recent->lens, latest->stack, latest->message ? latest->message : "");
    recent->glance.errors =
        lp_format("%s failed, lately in %s: %s", lp_show_count(count).text, place, message);
    free(message);
    free(place);
}

/* The whole */

struct lp_recent *lp_recent_new(struct lp_model *model, struct lp_analysis_options options) {
    struct lp_recent *recent = lp_alloc(sizeof *recent);
    recent->observer = (struct lp_observer){.thread_span = on_thread_span,
                                            .coroutine_span = on_coroutine_span,
                                            .resume = on_resume,
                                            .told = on_told,
                                            .thread_end = on_thread_end};
    recent->listener = (struct lp_stall_listener){on_stall, on_stall_in_progress};
    recent->lens = (struct lp_lens){.names = &model->names, .globs = options.libraries};
    recent->glance.begin = model->now;
    lp_model_observe(model, &recent->observer);
    lp_functions_init(&recent->functions, model);
    lp_memory_use_init(&recent->memory, model);
    lp_requests_init(&recent->requests, model, &recent->lens, lp_stall_threshold(options));
    lp_owners_init(&recent->owners, model, &recent->lens);
    lp_failures_init(&recent->failures, model);
    lp_stalls_listen(&recent->stalls, model, &recent->lens, &recent->listener,
                     lp_stall_threshold(options));
    return recent;
}

void lp_recent_free(struct lp_recent *recent) {
    LP_EACH (stall, recent->latest) lp_finding_free(stall);
    lp_requests_free(&recent->requests);
    lp_stalls_free(&recent->stalls);
    lp_functions_free(&recent->functions);
    lp_memory_use_free(&recent->memory);
    lp_owners_free(&recent->owners);
    lp_failures_release(&recent->failures);
    lp_glance_free(&recent->glance);
    lp_map_free(&recent->group_index);
    lp_map_free(&recent->process_index);
    lp_map_free(&recent->process_stalls);
    free(recent->threads.items);
    free(recent->latest.items);
    free(recent->lens.verdicts.items);
    free(recent);
}

struct lp_lens *lp_recent_lens(struct lp_recent *recent) {
    return &recent->lens;
}

struct lp_glance lp_recent_take(struct lp_recent *recent, uint64_t time) {
    recent->glance.end = LP_MAX(time, LP_MAX(recent->observer.model->now, recent->glance.begin));
    take_stalls(recent);
    take_threads(recent);
    take_groups(recent);
    take_processes(recent);
    take_tasks(recent);
    take_memory(recent);
    take_owners(recent);
    take_errors(recent);
    lp_functions_rank(&recent->functions);
    LP_EACH (total, recent->functions.functions) *LP_APPEND(recent->glance.functions) = *total;
    lp_functions_restart(&recent->functions);
    struct lp_glance glance = recent->glance;
    recent->glance = (struct lp_glance){.begin = glance.end, .memory.heap = glance.memory.heap};
    return glance;
}

static uint64_t group_figure(const struct lp_recent_group *group, enum lp_order order) {
    if (order == LP_BY_CPU) return group->cpu_ns;
    return order == LP_BY_BLOCKING ? group->blocking_ns : group->count;
}

static int by_group(const void *left, const void *right, void *order) {
    const struct lp_recent_group *a = left, *b = right;
    const enum lp_order orders[] = {*(enum lp_order *)order, LP_BY_CPU, LP_BY_BLOCKING,
                                    LP_BY_COUNT};
    for (size_t i = 0; i < LP_COUNT(orders); i++) {
        int result = LP_DESCENDING(group_figure(a, orders[i]), group_figure(b, orders[i]));
        if (result) return result;
    }
    return LP_DESCENDING(b->body, a->body);
}

static int by_thread_cpu(const void *left, const void *right) {
    const struct lp_recent_thread *a = left, *b = right;
    int result = LP_DESCENDING(a->state_ns[LP_ON_CPU], b->state_ns[LP_ON_CPU]);
    return result ? result : LP_DESCENDING(b->tid, a->tid);
}

static int by_process_cpu(const void *left, const void *right) {
    const struct lp_recent_process *a = left, *b = right;
    int result = LP_DESCENDING(a->cpu_ns, b->cpu_ns);
    return result ? result : LP_DESCENDING(b->pid, a->pid);
}

static int by_function(const void *left, const void *right, void *with_callees) {
    const struct lp_function_total *a = left, *b = right;
    int own = LP_DESCENDING(a->self_ns, b->self_ns), all = LP_DESCENDING(a->total_ns, b->total_ns);
    if (all && (*(bool *)with_callees || !own)) return all;
    return own ? own : LP_DESCENDING(b->function, a->function);
}

/* Ties go by id, so that rows with equal figures keep their places. */
void lp_glance_sort(struct lp_glance *glance, enum lp_order order, bool with_callees) {
    LP_SORT(glance->processes, by_process_cpu);
    LP_SORT(glance->threads, by_thread_cpu);
    if (glance->groups.count)
        qsort_r(glance->groups.items, glance->groups.count, sizeof *glance->groups.items, by_group,
                &order);
    if (glance->functions.count)
        qsort_r(glance->functions.items, glance->functions.count, sizeof *glance->functions.items,
                by_function, &with_callees);
}

void lp_glance_free(struct lp_glance *glance) {
    LP_EACH (stall, glance->stalls) lp_finding_free(&stall->finding);
    free(glance->owners);
    free(glance->errors);
    free(glance->processes.items);
    free(glance->threads.items);
    free(glance->groups.items);
    free(glance->tasks.items);
    free(glance->functions.items);
    free(glance->stalls.items);
    *glance = (struct lp_glance){0};
}
