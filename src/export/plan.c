#include "src/export/plan.h"

#include "src/base/text.h"
#include "src/report/stalls.h"

#define SLOW_SHARE 4 /* the slowest requests get one in so many of the rows, and of the data */
#define FEW_ENDED 4096

/* Rows that stand for a body function, whether or not they were busy. */
struct lp_examples {
    struct lp_row busiest, failed, unfinished;
};

static inline void count_span(struct lp_row *row, const struct lp_span *span) {
    if (span->end == span->begin) return;
    row->spans++;
    row->states |= 1u << span->state;
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct lp_row *row = LP_AT(((struct lp_plan *)observer)->live_threads, thread->handle);
    count_span(row, span);
    if (span->state == LP_ON_CPU) row->held_ns += span->end - span->begin;
}

LP_INLINE void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                                 const struct lp_span *span) {
    struct lp_row *row = LP_AT(((struct lp_plan *)observer)->live_coroutines, coroutine->handle);
    count_span(row, span);
    if (span->state <= LP_BLOCKED) row->held_ns += span->end - span->begin;
}

LP_SLICE_AS_SPANS

static void offer(struct lp_best_rows *best, size_t limit, struct lp_row row) {
    size_t at = 0;
    best->offered++;
    if (best->count < limit) {
        for (LP_APPEND(*best), at = best->count - 1;
             at && best->items[(at - 1) / 2].held_ns > row.held_ns; at = (at - 1) / 2)
            best->items[at] = best->items[(at - 1) / 2];
    } else if (best->count && row.held_ns > best->items[0].held_ns) {
        for (size_t child; (child = 2 * at + 1) < best->count; at = child) {
            if (child + 1 < best->count &&
                best->items[child + 1].held_ns < best->items[child].held_ns)
                child++;
            if (best->items[child].held_ns >= row.held_ns) break;
            best->items[at] = best->items[child];
        }
    } else {
        return;
    }
    best->items[at] = row;
}

static struct lp_row take_row(const struct lp_plan *plan, struct lp_row *live, uint64_t ordinal,
                              uint64_t born) {
    struct lp_row row = *live;
    *live = (struct lp_row){0};
    row.ordinal = ordinal;
    row.lifetime_ns = lp_model_since(plan->observer.model, born);
    return row;
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_plan *plan = (struct lp_plan *)observer;
    offer(&plan->best_threads, plan->limits.thread_rows,
          take_row(plan, LP_AT(plan->live_threads, thread->handle), thread->ordinal, thread->born));
}

static void keep_busier(struct lp_row *kept, struct lp_row row) {
    if (!kept->ordinal || row.held_ns > kept->held_ns) *kept = row;
}

static void remember(struct lp_plan *plan, struct lp_row row) {
    if (plan->ended.count >= plan->most_ended + FEW_ENDED) {
        struct lp_map wanted = {0};
        size_t kept = 0;
        lp_handlers_list_kept(&plan->requests->handlers, &wanted);
        LP_EACH (each, plan->ended)
            if (lp_map_get(&wanted, each->ordinal)) plan->ended.items[kept++] = *each;
        plan->ended.count = kept;
        plan->most_ended = 2 * wanted.count;
        lp_map_free(&wanted);
    }
    *LP_APPEND(plan->ended) = row;
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_plan *plan = (struct lp_plan *)observer;
    struct lp_row row = take_row(plan, LP_AT(plan->live_coroutines, coroutine->handle),
                                 coroutine->ordinal, coroutine->born);
    struct lp_examples *examples =
        LP_AT(plan->examples, lp_frame_of(&observer->model->names, coroutine->body)->function);
    offer(&plan->best_coroutines, plan->limits.coroutine_rows, row);
    remember(plan, row);
    keep_busier(&examples->busiest, row);
    if (fate == LP_FATE_FAILED) keep_busier(&examples->failed, row);
    if (fate == LP_FATE_OUTLIVED && row.lifetime_ns >= examples->unfinished.lifetime_ns)
        examples->unfinished = row;
}

static int busiest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_row *)a)->held_ns, ((const struct lp_row *)b)->held_ns);
}

static void choose(struct lp_plan *plan, struct lp_best_rows *rows, size_t until) {
    LP_SORT(*rows, busiest_first);
    LP_EACH (row, *rows) {
        if (plan->rows.count >= until) return;
        if (!row->ordinal || lp_map_get(&plan->row_index, row->ordinal)) continue;
        *LP_APPEND(plan->rows) = *row;
        lp_map_put(&plan->row_index, row->ordinal, (uint32_t)plan->rows.count);
    }
}

/* `ended` gives a coroutine's place in the plan's list of those, plus 1. Returns whether `whole` is
 * now in use. */
static bool keep_request(struct lp_plan *plan, const struct lp_map *ended,
                         const struct lp_request *request, struct lp_whole *whole, uint64_t room) {
    uint32_t number = lp_map_get(&plan->row_index, request->ordinal);
    uint32_t place = lp_map_get(ended, request->ordinal);
    if (!number) {
        if (!place || plan->rows.count >= plan->limits.coroutine_rows / SLOW_SHARE) return false;
        *LP_APPEND(plan->rows) = plan->ended.items[place - 1];
        lp_map_put(&plan->row_index, request->ordinal, number = (uint32_t)plan->rows.count);
    }
    struct lp_row *row = &plan->rows.items[number - 1];
    *whole = (struct lp_whole){
        {request->begin, request->end}, request->spans + LP_STATE_COUNT, row->wholes};
    if (whole->data > room) return false;
    row->wholes = whole;
    return true;
}

/* The slowest of each task, then the second slowest, and so on. */
static void choose_slowest(struct lp_plan *plan) {
    const struct lp_handlers *handlers = &plan->requests->handlers;
    struct lp_map ended = {0};
    size_t used = 0;
    uint64_t data = 0;
    lp_requests_settle(plan->requests);
    LP_EACH (row, plan->ended)
        lp_map_put(&ended, row->ordinal, (uint32_t)(row - plan->ended.items) + 1);
    plan->wholes = lp_alloc((LP_MOST_KEPT * handlers->list.count + 1) * sizeof *plan->wholes);
    for (size_t rank = 0; rank < LP_MOST_KEPT; rank++)
        LP_EACH (handler, handlers->list) {
            if (rank >= handler->set.slowest.count) continue;
            const struct lp_request *request = &handler->set.slowest.items[rank];
            uint64_t room = plan->limits.data / SLOW_SHARE - data;
            if (keep_request(plan, &ended, request, &plan->wholes[used], room))
                data += plan->wholes[used++].data;
        }
    lp_map_free(&ended);
}

/* Up to half of the coroutine rows go to examples, so that a rare kind is not crowded out. */
static void choose_rows(struct lp_plan *plan) {
    struct lp_best_rows examples = {0};
    LP_EACH (kind, plan->examples) {
        if (!kind->busiest.ordinal) continue;
        *LP_APPEND(examples) = kind->busiest;
        *LP_APPEND(examples) = kind->failed;
        *LP_APPEND(examples) = kind->unfinished;
    }
    choose_slowest(plan);
    choose(plan, &examples, plan->rows.count + plan->limits.coroutine_rows / 2);
    choose(plan, &plan->best_coroutines, plan->limits.coroutine_rows);
    plan->coroutine_rows = plan->rows.count;
    choose(plan, &plan->best_threads, SIZE_MAX);
    free(examples.items);
}

/* Each row has one more datum than spans, for its end. */
static uint64_t data_with_cap(const struct lp_row *rows, size_t count, uint64_t cap) {
    uint64_t data = 0;
    for (size_t i = 0; i < count; i++) data += LP_MIN(rows[i].spans, cap) + 1;
    return data;
}

/* Where rows must be merged, what their whole times take. If that is too much, they lose them. */
static uint64_t data_of_wholes(struct lp_row *rows, size_t count, uint64_t data) {
    uint64_t sum = 0;
    if (data_with_cap(rows, count, data) <= data) return 0;
    for (size_t i = 0; i < count; i++)
        for (const struct lp_whole *whole = rows[i].wholes; whole; whole = whole->next)
            sum += whole->data;
    if (sum <= data / SLOW_SHARE) return sum;
    for (size_t i = 0; i < count; i++) rows[i].wholes = NULL;
    return 0;
}

/* Finds the most spans that any row may have. A row with more spends half of them on runs of
 * short spans, which take a datum for each state, and half on long spans and the runs they cut. */
bool lp_share_data(struct lp_row *rows, size_t count, uint64_t data) {
    data -= data_of_wholes(rows, count, data);
    uint64_t low = 0, high = data;
    bool coarse = false;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (data_with_cap(rows, count, middle) <= data)
            low = middle;
        else
            high = middle - 1;
    }
    for (size_t i = 0; i < count; i++) {
        struct lp_row *row = &rows[i];
        uint64_t states = (uint64_t)__builtin_popcount(row->states);
        row->run = 1;
        if (row->spans <= low) continue;
        uint64_t runs = LP_MAX(low / 2 / states, 1), long_spans = low / 2 / (states + 1);
        row->run = LP_MAX((row->spans + runs - 1) / runs, 2);
        row->long_span = long_spans ? row->lifetime_ns / long_spans + 1 : UINT64_MAX;
        coarse = true;
    }
    return coarse;
}

static void on_finish(struct lp_observer *observer) {
    struct lp_plan *plan = (struct lp_plan *)observer;
    free(plan->live_coroutines.items);
    plan->live_coroutines.items = NULL;
    choose_rows(plan);
    plan->coarse = lp_share_data(plan->rows.items, plan->rows.count, plan->limits.data);
}

void lp_plan_init_beside(struct lp_plan *plan, struct lp_model *model, struct lp_limits limits,
                         struct lp_requests *requests) {
    *plan = (struct lp_plan){.observer = {.thread_span = on_thread_span,
                                          .coroutine_span = on_coroutine_span,
                                          .whole_slice = on_whole_slice,
                                          .thread_end = on_thread_end,
                                          .coroutine_end = on_coroutine_end,
                                          .finish = on_finish},
                             .limits = limits,
                             .requests = requests};
    lp_model_observe(model, &plan->observer);
}

void lp_plan_init(struct lp_plan *plan, struct lp_model *model, struct lp_limits limits) {
    lp_plan_init_beside(plan, model, limits, &plan->own_requests);
    plan->lens.names = &model->names;
    lp_requests_init(&plan->own_requests, model, &plan->lens, LP_DEFAULT_STALL);
}

static char *add_part(char *text, size_t shown, uint64_t all, const char *things) {
    if (shown == all) return text;
    char *longer = lp_format("%s%s%s of %s %s", text, text[0] ? ", " : "",
                             lp_show_count(shown).text, lp_show_count(all).text, things);
    free(text);
    return longer;
}

char *lp_plan_shortfall(const struct lp_plan *plan) {
    char *text = lp_copy(plan->coarse ? "lowered resolution" : "");
    text = add_part(text, plan->coroutine_rows, plan->best_coroutines.offered, "coroutines");
    text = add_part(text, plan->best_threads.count, plan->best_threads.offered, "threads");
    if (text[0]) return text;
    free(text);
    return NULL;
}

void lp_plan_free(struct lp_plan *plan) {
    free(plan->live_threads.items);
    free(plan->live_coroutines.items);
    free(plan->best_threads.items);
    free(plan->best_coroutines.items);
    free(plan->examples.items);
    free(plan->ended.items);
    free(plan->wholes);
    free(plan->lens.verdicts.items);
    lp_requests_free(&plan->own_requests);
    free(plan->rows.items);
    lp_map_free(&plan->row_index);
}
