#include "src/export/weights.h"

#include "src/wire/mix.h"

const struct lp_weight_info lp_weight_infos[LP_WEIGHT_COUNT] = {
    {"cpu", "samples"},
    {"blocked", "waits"},
    {"suspended", "suspensions"},
    {"gc", NULL, LP_COLLECTING},
    {"alloc", "samples", LP_ALLOCATING, "alloc_space"},
    {"live", NULL, LP_KEEPING, "inuse_space"},
    {"zone-wall", "zones"},
    {"zone-cpu", "zones"},
    {"zone-gpu", "zones"}};

/* The item's remark is only lent. */
static void add(struct lp_observer *observer, struct lp_weighted_stack item) {
    struct lp_weights *weights = (struct lp_weights *)observer;
    uint64_t key =
        lp_mix(lp_mix(lp_pair(item.stack, item.body), 0), lp_pair(item.state, item.in_coroutine));
    key = lp_mix(key, lp_pair(item.native, item.doubts));
    if (item.remark) key = lp_hash_text(key, item.remark);
    uint32_t number = lp_map_get(&weights->index, key);
    if (number) {
        weights->stacks.items[number - 1].count += item.count;
        weights->stacks.items[number - 1].amount += item.amount;
        weights->stacks.items[number - 1].inner_ns += item.inner_ns;
        return;
    }
    if (item.remark) item.remark = lp_copy(item.remark);
    *LP_APPEND(weights->stacks) = item;
    lp_map_put(&weights->index, key, (uint32_t)weights->stacks.count);
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_weights *weights = (struct lp_weights *)observer;
    bool sampled = sample->stack != 0;
    (void)thread;
    weights->has_native |= sample->native != 0;
    add(observer, (struct lp_weighted_stack){
                      sampled ? sample->stack : sample->body, sample->body, sample->in_coroutine,
                      LP_ON_CPU, sampled ? NULL : LP_NOT_SAMPLED, sampled, sample->cpu_ns,
                      .native = sampled && weights->detail ? sample->native : 0,
                      .doubts = sample->flags & (LP_SAMPLE_ESTIMATED | LP_SAMPLE_ONLY_LINE)});
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    const struct lp_wait *wait = &thread->wait;
    if (!wait->asleep_ns) return;
    uint32_t body = thread->top ? observer->model->coroutines.items[thread->top].body : 0;
    char *call = lp_format("[%s]", wait->call[0] ? wait->call : "unknown call");
    add(observer,
        (struct lp_weighted_stack){wait->stack, body, thread->top != 0,
                                   lp_state_of_call(wait->kind), call, 1, wait->asleep_ns});
    free(call);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    if (span->state != LP_SUSPENDED || !coroutine->has_yielded) return;
    add(observer, (struct lp_weighted_stack){
                      span->stack ? span->stack : coroutine->body, coroutine->body, true,
                      LP_SUSPENDED, span->stack ? NULL : "(unknown)", 1, span->end - span->begin});
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    (void)thread;
    add(observer,
        (struct lp_weighted_stack){pause->stack, coroutine ? coroutine->body : 0, coroutine != NULL,
                                   LP_ON_CPU, LP_COLLECTOR, 0, pause->cpu_ns});
}

static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    (void)thread;
    add(observer,
        (struct lp_weighted_stack){sample->stack, sample->body, sample->in_coroutine, LP_ON_CPU,
                                   sample->stack ? NULL : "(unknown)", 1, sample->amount});
}

static void add_live(struct lp_observer *observer) {
    for (uint32_t stack = 0; stack < observer->model->live.count; stack++)
        if (observer->model->live.items[stack])
            add(observer, (struct lp_weighted_stack){stack, .remark = stack ? NULL : "(unknown)",
                                                     .amount = observer->model->live.items[stack]});
}

static void on_zone(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_zone_span *span) {
    enum lp_weight weight = ((struct lp_weights *)observer)->weight;
    uint64_t ns = weight == LP_WEIGHT_ZONE_CPU ? span->cpu_ns : span->end - span->begin;
    uint32_t outer = lp_frame_of(&observer->model->names, span->path)->caller;
    uint32_t body = coroutine ? coroutine->body : 0;
    if (span->on_gpu != (weight == LP_WEIGHT_ZONE_GPU)) return;
    add(observer, (struct lp_weighted_stack){span->path, body, !thread, .count = 1, .amount = ns});
    if (outer) add(observer, (struct lp_weighted_stack){outer, body, !thread, .inner_ns = ns});
}

static void on_finish(struct lp_observer *observer) {
    struct lp_weights *weights = (struct lp_weights *)observer;
    size_t kept = 0;
    if (weights->weight == LP_WEIGHT_LIVE) add_live(observer);
    LP_EACH (item, weights->stacks) {
        item->stack = lp_detailed_stack(weights->names, item->stack, item->native, weights->detail);
        if (item->remark) item->stack = lp_names_remark(weights->names, item->stack, item->remark);
        free(item->remark);
        item->remark = NULL;
        item->amount -= LP_MIN(item->amount, item->inner_ns); /* a GPU's inner zones may overlap */
        if (item->amount || (item->count && lp_weighs_zones(weights->weight)))
            weights->stacks.items[kept++] = *item;
    }
    weights->stacks.count = kept;
}

void lp_weights_init(struct lp_weights *weights, struct lp_model *model, enum lp_weight weight) {
    static const struct lp_observer observers[LP_WEIGHT_COUNT] = {
        [LP_WEIGHT_CPU] = {.sample = on_sample, .finish = on_finish},
        [LP_WEIGHT_BLOCKED] = {.wait_end = on_wait_end, .finish = on_finish},
        [LP_WEIGHT_SUSPENDED] = {.coroutine_span = on_coroutine_span, .finish = on_finish},
        [LP_WEIGHT_GC] = {.pause = on_pause, .finish = on_finish},
        [LP_WEIGHT_ALLOC] = {.weight = on_weight, .finish = on_finish},
        [LP_WEIGHT_LIVE] = {.finish = on_finish},
        [LP_WEIGHT_ZONE_WALL] = {.zone = on_zone, .finish = on_finish},
        [LP_WEIGHT_ZONE_CPU] = {.zone = on_zone, .finish = on_finish},
        [LP_WEIGHT_ZONE_GPU] = {.zone = on_zone, .finish = on_finish}};
    *weights = (struct lp_weights){observers[weight], &model->names, weight};
    lp_model_observe(model, &weights->observer);
}

void lp_weights_free(struct lp_weights *weights) {
    LP_EACH (item, weights->stacks) free(item->remark);
    free(weights->stacks.items);
    lp_map_free(&weights->index);
}
