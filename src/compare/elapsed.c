#include "src/compare/elapsed.h"

/* A change in the number of threads that run, and of those that want to. */
struct lp_elapsed_edge {
    uint64_t time;
    int running, wanting;
};

static void add_edge(struct lp_elapsed *elapsed, struct lp_elapsed_edge edge) {
    size_t count = elapsed->edges.count;
    if (!count || elapsed->edges.items[count - 1].time != edge.time) {
        *LP_APPEND(elapsed->edges) = edge;
        return;
    }
    elapsed->edges.items[count - 1].running += edge.running;
    elapsed->edges.items[count - 1].wanting += edge.wanting;
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct lp_elapsed *elapsed = (struct lp_elapsed *)observer;
    int runs = span->state == LP_ON_CPU, wants = runs || span->state == LP_RUNNABLE;
    (void)thread;
    if (runs) elapsed->cpu_ns += span->end - span->begin;
    add_edge(elapsed, (struct lp_elapsed_edge){span->begin, runs, wants});
    add_edge(elapsed, (struct lp_elapsed_edge){span->end, -runs, -wants});
}

static int by_time(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_elapsed_edge *)b)->time,
                         ((const struct lp_elapsed_edge *)a)->time);
}

static void on_finish(struct lp_observer *observer) {
    struct lp_elapsed *elapsed = (struct lp_elapsed *)observer;
    int running = 0, wanting = 0;
    double sum = 0;
    LP_SORT(elapsed->edges, by_time);
    for (size_t i = 0; i + 1 < elapsed->edges.count; i++) {
        const struct lp_elapsed_edge *edge = &elapsed->edges.items[i];
        running += edge->running;
        wanting += edge->wanting;
        sum += (double)(edge[1].time - edge->time) * (wanting ? (double)running / wanting : 1);
    }
    elapsed->ns = (uint64_t)sum;
    free(elapsed->edges.items);
    elapsed->edges = (__typeof__(elapsed->edges)){0};
}

void lp_elapsed_init(struct lp_elapsed *elapsed, struct lp_model *model) {
    *elapsed =
        (struct lp_elapsed){.observer = {.thread_span = on_thread_span, .finish = on_finish}};
    lp_model_observe(model, &elapsed->observer);
}
