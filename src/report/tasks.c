#include "src/report/tasks.h"

#include "src/wire/mix.h"

#define ENOUGH_SAMPLES 20

/* A stack as seen in coroutines of one body. Tasks and these are numbered from 1. */
struct lp_task_stack {
    uint32_t stack, task;
    uint64_t suspended_ns;
    uint64_t blocking_ns, wait_site;
};

struct lp_task_runner {
    uint32_t task, seen; /* the last task and the last stack */
    uint64_t cpu_ns;     /* since then */
};

static uint32_t task_number(struct lp_tasks *tasks, uint32_t body, uint32_t function) {
    uint32_t number = lp_map_get(&tasks->task_index, lp_pair(body, function));
    if (number) return number;
    *LP_APPEND(tasks->tasks) = (struct lp_task){.body = body, .function = function};
    lp_map_put(&tasks->task_index, lp_pair(body, function), (uint32_t)tasks->tasks.count);
    return (uint32_t)tasks->tasks.count;
}

/* A name that the program gave stands for the body, and is the task whatever the stack. */
static uint32_t stack_number(struct lp_tasks *tasks, const struct lp_coroutine *coroutine,
                             uint32_t stack) {
    uint32_t body = lp_shown_as(tasks->lens->names, coroutine);
    uint32_t number = lp_map_get(&tasks->stack_index, lp_pair(body, stack));
    if (number) return number;
    uint32_t task =
        task_number(tasks, body, coroutine->label ? body : lp_task_of(tasks->lens, body, stack));
    *LP_APPEND(tasks->stacks) = (struct lp_task_stack){stack, task};
    lp_map_put(&tasks->stack_index, lp_pair(body, stack), (uint32_t)tasks->stacks.count);
    return (uint32_t)tasks->stacks.count;
}

/* The coroutine is seen at a stack. A return to its body ends the task before, which so gets the
 * CPU time since; any other stack begins or continues a task, which gets it. */
LP_INLINE struct lp_task_stack *see(struct lp_tasks *tasks, const struct lp_coroutine *coroutine,
                                    struct lp_task_runner *runner, uint32_t stack) {
    if (!runner->seen || tasks->stacks.items[runner->seen - 1].stack != stack)
        runner->seen = stack_number(tasks, coroutine, stack);
    struct lp_task_stack *seen = &tasks->stacks.items[runner->seen - 1];
    struct lp_task *task = &tasks->tasks.items[seen->task - 1], *payer = task;
    if (seen->task != runner->task) {
        bool returns = runner->task && task->function == task->body;
        if (returns) payer = &tasks->tasks.items[runner->task - 1];
        task->count += !returns;
        runner->task = seen->task;
    }
    payer->cpu_ns += runner->cpu_ns;
    runner->cpu_ns = 0;
    return seen;
}

LP_INLINE void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                                 const struct lp_span *span) {
    struct lp_tasks *tasks = (struct lp_tasks *)observer;
    struct lp_task_runner *runner = LP_AT(tasks->runners, coroutine->handle);
    uint64_t length = span->end - span->begin;
    if (span->state == LP_ON_CPU) {
        runner->cpu_ns += length;
    } else if (span->state == LP_SUSPENDED && coroutine->has_yielded) {
        see(tasks, coroutine, runner, span->stack)->suspended_ns += length;
    } else if (lp_state_is_asleep(span->state)) {
        if (!span->stack && runner->task) {
            tasks->tasks.items[runner->task - 1].blocking_ns += length;
            return;
        }
        struct lp_task_stack *seen = see(tasks, coroutine, runner, span->stack);
        seen->blocking_ns += length;
        if (span->wait) seen->wait_site = lp_site_of(span->wait);
    }
}

LP_SLICE_AS_SPANS

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_tasks *tasks = (struct lp_tasks *)observer;
    (void)thread;
    if (!sample->coroutine || !sample->stack) return;
    uint32_t seen = stack_number(tasks, sample->coroutine, sample->stack);
    struct lp_task *task = &tasks->tasks.items[tasks->stacks.items[seen - 1].task - 1];
    task->samples++;
    task->sampled_ns += sample->cpu_ns;
}

static void end_task(struct lp_tasks *tasks, const struct lp_coroutine *coroutine) {
    struct lp_task_runner *runner = LP_AT(tasks->runners, coroutine->handle);
    see(tasks, coroutine, runner, runner->seen ? tasks->stacks.items[runner->seen - 1].stack : 0);
    *runner = (struct lp_task_runner){0};
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    (void)fate;
    end_task((struct lp_tasks *)observer, coroutine);
}

/* The little that a coroutine does before it first names itself goes to that name. */
static void on_rename(struct lp_observer *observer, const struct lp_coroutine *coroutine) {
    struct lp_tasks *tasks = (struct lp_tasks *)observer;
    if (coroutine->label || LP_AT(tasks->runners, coroutine->handle)->seen)
        end_task(tasks, coroutine);
}

/* Only at the end is it known which waits were an event loop's own. */
static void add_blocking(struct lp_tasks *tasks) {
    LP_EACH (seen, tasks->stacks)
        if (!lp_site_is_idle(tasks->sites, seen->wait_site))
            tasks->tasks.items[seen->task - 1].blocking_ns += seen->blocking_ns;
}

/* A task that never yields leaves no stack but its samples. So where there are enough, a body's
 * exact CPU time is shared out as they say. */
static void share_by_samples(struct lp_tasks *tasks) {
    LP_ARRAY(struct lp_task) bodies = {0};
    LP_EACH (task, tasks->tasks) {
        struct lp_task *sum = LP_AT(bodies, task->body);
        sum->cpu_ns += task->cpu_ns;
        sum->samples += task->samples;
        sum->sampled_ns += task->sampled_ns;
    }
    LP_EACH (task, tasks->tasks) {
        const struct lp_task *sum = LP_AT(bodies, task->body);
        if (sum->samples >= ENOUGH_SAMPLES && sum->sampled_ns)
            task->cpu_ns =
                (uint64_t)((long double)sum->cpu_ns * task->sampled_ns / sum->sampled_ns + 0.5);
    }
    free(bodies.items);
}

/* Folds tasks with one function into the first, and leaves the others with a count of 0. */
static void fold_bodies(struct lp_tasks *tasks) {
    struct lp_map first = {0};
    LP_EACH (task, tasks->tasks) {
        uint32_t number = lp_map_get(&first, task->function);
        if (!number) {
            lp_map_put(&first, task->function, (uint32_t)(task - tasks->tasks.items) + 1);
            continue;
        }
        struct lp_task *into = &tasks->tasks.items[number - 1];
        into->count += task->count;
        into->cpu_ns += task->cpu_ns;
        into->blocking_ns += task->blocking_ns;
        *task = (struct lp_task){.function = task->function};
    }
    LP_EACH (seen, tasks->stacks)
        seen->task = lp_map_get(&first, tasks->tasks.items[seen->task - 1].function);
    lp_map_free(&first);
}

static void find_sites(struct lp_tasks *tasks) {
    LP_ARRAY(uint64_t) sums = {0};
    struct lp_map sum_index = {0};
    LP_EACH (seen, tasks->stacks) {
        struct lp_task *task = &tasks->tasks.items[seen->task - 1];
        uint32_t lead = lp_lead_frame(tasks->lens, seen->stack);
        const struct lp_frame *frame = lp_frame_of(tasks->lens->names, lead);
        uint64_t key =
            lp_mix(lp_mix(lp_pair(seen->task, frame->function), 0), (uint32_t)frame->line);
        if (!lp_map_get(&sum_index, key))
            lp_map_put(&sum_index, key, (uint32_t)sum_index.count + 1);
        uint64_t sum = *LP_AT(sums, lp_map_get(&sum_index, key)) += seen->suspended_ns;
        task->suspended_ns += seen->suspended_ns;
        if (sum <= task->site_ns) continue;
        task->site = lead;
        task->site_ns = sum;
    }
    free(sums.items);
    lp_map_free(&sum_index);
}

static int by_time_held(const void *left, const void *right) {
    const struct lp_task *a = left, *b = right;
    return LP_DESCENDING(a->cpu_ns + a->blocking_ns, b->cpu_ns + b->blocking_ns);
}

static void on_finish(struct lp_observer *observer) {
    struct lp_tasks *tasks = (struct lp_tasks *)observer;
    size_t kept = 0;
    add_blocking(tasks);
    share_by_samples(tasks);
    fold_bodies(tasks);
    find_sites(tasks);
    LP_EACH (task, tasks->tasks)
        if (task->count || task->cpu_ns || task->blocking_ns) tasks->tasks.items[kept++] = *task;
    tasks->tasks.count = kept;
    LP_SORT(tasks->tasks, by_time_held);
}

/* Once bodies are folded, tasks are indexed by their function alone. */
static uint32_t number_for(struct lp_tasks *tasks, uint32_t function, uint32_t body) {
    uint32_t number = task_number(tasks, 0, function);
    if (!tasks->tasks.items[number - 1].body) tasks->tasks.items[number - 1].body = body;
    return number;
}

static void move(uint64_t *from, uint64_t *to, uint64_t amount) {
    amount = LP_MIN(amount, *from);
    *from -= amount;
    *to += amount;
}

static void take_site(struct lp_tasks *tasks, struct lp_task *task,
                      const struct lp_spending *spending) {
    struct lp_spent longest = {LP_PART_SUSPENDED,
                               lp_heaviest_stack(spending, tasks->lens, LP_PART_SUSPENDED)};
    longest = lp_spent_on(spending, tasks->lens, lp_cause_key(tasks->lens, &longest));
    double share = (double)longest.ns / (double)(lp_spent_as(spending, LP_PART_SUSPENDED) + 1);
    task->site = lp_lead_frame(tasks->lens, longest.stack);
    task->site_ns = (uint64_t)(share * (double)task->suspended_ns);
}

/* What the router did for a handler's requests goes to that handler. */
static void split(struct lp_tasks *tasks, const struct lp_handler *handler) {
    const struct lp_spending *spending = &handler->set.spending;
    uint32_t from = number_for(tasks, handler->router, handler->body);
    uint32_t to = number_for(tasks, handler->function, handler->body);
    struct lp_task *router = &tasks->tasks.items[from - 1], *task = &tasks->tasks.items[to - 1];
    uint64_t blocking = lp_spent_as(spending, LP_PART_WAIT), all = handler->set.latency.total_ns;
    uint64_t suspended = router->suspended_ns;
    uint32_t lead = lp_frame_of(tasks->lens->names, router->site)->function;
    router->count -= LP_MIN(router->count, handler->set.latency.count);
    task->count = LP_MAX(task->count, handler->set.latency.count);
    move(&router->cpu_ns, &task->cpu_ns, spending->cpu_ns);
    move(&router->blocking_ns, &task->blocking_ns, blocking);
    move(&router->suspended_ns, &task->suspended_ns,
         all - LP_MIN(all, spending->cpu_ns + blocking));
    take_site(tasks, task, spending);
    if (suspended != router->suspended_ns && lead != router->function)
        router->site = 0, router->site_ns = 0;
    router->site_ns = LP_MIN(router->site_ns, router->suspended_ns);
}

void lp_tasks_add_requests(struct lp_tasks *tasks, const struct lp_handlers *handlers) {
    lp_map_free(&tasks->task_index);
    LP_EACH (task, tasks->tasks)
        lp_map_put(&tasks->task_index, task->function, (uint32_t)(task - tasks->tasks.items) + 1);
    /* A handler may claim a little too much of its router's time, so the largest comes last. */
    for (size_t i = handlers->list.count; i--;) {
        const struct lp_handler *handler = &handlers->list.items[i];
        if (handler->router && handler->router != handler->function) split(tasks, handler);
        uint32_t number = number_for(tasks, handler->function, handler->body);
        tasks->tasks.items[number - 1].latency = &handler->set.latency;
    }
    LP_SORT(tasks->tasks, by_time_held);
}

void lp_tasks_init(struct lp_tasks *tasks, struct lp_model *model, struct lp_lens *lens,
                   const struct lp_sites *sites) {
    *tasks = (struct lp_tasks){.observer = {.coroutine_span = on_coroutine_span,
                                            .whole_slice = on_whole_slice,
                                            .sample = on_sample,
                                            .rename = on_rename,
                                            .coroutine_end = on_coroutine_end,
                                            .finish = on_finish},
                               .lens = lens,
                               .sites = sites};
    lp_model_observe(model, &tasks->observer);
}

void lp_tasks_free(struct lp_tasks *tasks) {
    free(tasks->tasks.items);
    free(tasks->stacks.items);
    free(tasks->runners.items);
    lp_map_free(&tasks->task_index);
    lp_map_free(&tasks->stack_index);
}
