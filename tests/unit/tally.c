#include "tests/unit/tally.h"

#include "src/lua/memory.h"
#include "tests/unit/unit.h"

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++) hash = lp_mix(hash, (uint8_t)*text);
    return lp_mix(hash, 1);
}

static uint64_t hash_span(const struct lp_names *names, const struct lp_span *span) {
    uint64_t hash = span->wait ? hash_text(hash_text(0, span->wait->call), span->wait->target) : 0;
    for (uint32_t at = span->stack; at; at = lp_frame_of(names, at)->caller) {
        const struct lp_frame *frame = lp_frame_of(names, at);
        const struct lp_function *function = lp_function_of(names, frame->function);
        hash = lp_mix(hash, lp_pair((uint32_t)frame->line, (uint32_t)function->defined));
        hash = hash_text(hash, lp_text_of(names, function->name));
        hash = hash_text(hash, lp_text_of(names, function->file));
    }
    return hash;
}

static void add(const struct lp_model *model, struct totals *totals, const struct lp_span *span) {
    EXPECT(span->begin <= span->end && span->begin >= model->window.begin &&
               span->end <= model->window.end,
           "a span from %" PRIu64 " to %" PRIu64, span->begin, span->end);
    EXPECT(!totals->has_span || totals->last_end == span->begin, "spans do not touch");
    totals->has_span = true;
    totals->last_end = span->end;
    totals->state_ns[span->state] += span->end - span->begin;
    totals->detail += (span->end - span->begin) * hash_span(&model->names, span);
}

static void end(const struct lp_model *model, struct totals *totals, uint64_t born) {
    uint64_t sum = 0;
    for (int state = 0; state < LP_STATE_COUNT; state++) sum += totals->state_ns[state];
    totals->ended = true;
    totals->lifetime_ns = model->now - LP_MAX(born, model->window.begin);
    EXPECT(sum == totals->lifetime_ns, "states add up to %" PRIu64 " in a life of %" PRIu64, sum,
           totals->lifetime_ns);
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    add(observer->model, LP_AT(((struct tally *)observer)->threads, (size_t)thread->tid), span);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    add(observer->model, LP_AT(((struct tally *)observer)->coroutines, coroutine->number), span);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct totals *totals = LP_AT(((struct tally *)observer)->threads, (size_t)thread->tid);
    end(observer->model, totals, thread->born);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct totals *totals = LP_AT(((struct tally *)observer)->coroutines, coroutine->number);
    end(observer->model, totals, coroutine->born);
    totals->resumes = coroutine->resumes;
    totals->longest_slice = coroutine->longest_slice;
    totals->fate = fate;
}

struct tally *tally_new(struct lp_window window) {
    struct tally *tally = lp_alloc(sizeof *tally);
    tally->observer = (struct lp_observer){.thread_span = on_thread_span,
                                           .coroutine_span = on_coroutine_span,
                                           .thread_end = on_thread_end,
                                           .coroutine_end = on_coroutine_end};
    lp_model_init(&tally->model, window);
    lp_model_observe(&tally->model, &tally->observer);
    return tally;
}

static void expect_equal(const struct totals *actual, const struct totals *expected,
                         const char *kind, size_t number) {
    for (int state = 0; state < LP_STATE_COUNT; state++)
        EXPECT(actual->state_ns[state] == expected->state_ns[state],
               "%s %zu was %s for %" PRIu64 " ns, not %" PRIu64, kind, number,
               lp_states[state].name, actual->state_ns[state], expected->state_ns[state]);
    EXPECT(actual->detail == expected->detail, "%s %zu has other stacks or calls", kind, number);
    EXPECT(actual->resumes == expected->resumes && actual->longest_slice == expected->longest_slice,
           "%s %zu has other slices", kind, number);
    EXPECT(actual->ended == expected->ended && actual->fate == expected->fate,
           "%s %zu has another end", kind, number);
}

void tally_expect_equal(struct tally *actual, struct tally *expected) {
    ck_assert_uint_eq(actual->threads.count, expected->threads.count);
    ck_assert_uint_eq(actual->coroutines.count, expected->coroutines.count);
    for (size_t i = 0; i < expected->threads.count; i++)
        expect_equal(&actual->threads.items[i], &expected->threads.items[i], "thread", i);
    for (size_t i = 0; i < expected->coroutines.count; i++)
        expect_equal(&actual->coroutines.items[i], &expected->coroutines.items[i], "coroutine", i);
}

void tally_free(struct tally *tally) {
    lp_model_free(&tally->model);
    free(tally->threads.items);
    free(tally->coroutines.items);
    free(tally);
}
