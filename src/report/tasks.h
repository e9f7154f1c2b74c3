/* tasks.h: coroutines grouped by what they are for (lp_task_of), which splits a pool's time among
 * the user's functions that it ran. */
#ifndef LP_REPORT_TASKS_H
#define LP_REPORT_TASKS_H

#include "src/model/model.h"
#include "src/report/handlers.h"
#include "src/report/lens.h"
#include "src/report/sites.h"

struct lp_task {
    uint32_t body, function;
    uint64_t count; /* times that a coroutine took it up */
    uint64_t cpu_ns, blocking_ns, suspended_ns;
    uint32_t site; /* the lead frame at which it was suspended longest */
    uint64_t site_ns;
    uint64_t samples, sampled_ns;
    const struct lp_latency *latency; /* of its requests; NULL if none ended */
};

/* At the finish `tasks` has one item for each function, the busiest first. */
struct lp_tasks {
    struct lp_observer observer;
    struct lp_lens *lens;
    const struct lp_sites *sites;
    LP_ARRAY(struct lp_task) tasks;
    LP_ARRAY(struct lp_task_stack) stacks;
    LP_ARRAY(struct lp_task_runner) runners; /* by coroutine handle */
    struct lp_map task_index, stack_index;
};

void lp_tasks_init(struct lp_tasks *tasks, struct lp_model *model, struct lp_lens *lens,
                   const struct lp_sites *sites);

/* After the finish: gives each task its latency, and each handler below a router its own item. */
void lp_tasks_add_requests(struct lp_tasks *tasks, const struct lp_handlers *handlers);

void lp_tasks_free(struct lp_tasks *tasks);

#endif
