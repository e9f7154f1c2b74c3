#include "src/report/modules.h"

#include <string.h>

struct span {
    uint64_t end, length;
};

/* A thread's loads that no other is yet known to contain, in order of time. */
struct lp_module_spans {
    struct span *items;
    size_t count, capacity;
};

static struct lp_module *module_named(struct lp_modules *modules, const char *name) {
    uint64_t key = lp_hash_text(0, name);
    if (!lp_map_get(&modules->index, key)) {
        LP_APPEND(modules->list)->name = lp_copy(name);
        lp_map_put(&modules->index, key, (uint32_t)modules->list.count);
    }
    return &modules->list.items[lp_map_get(&modules->index, key) - 1];
}

/* A load is told at its end, so those within it have been told already. */
static void on_module(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    if (event->kind != LP_EVENT_MODULE) return;
    struct lp_modules *modules = (struct lp_modules *)observer;
    struct lp_module_spans *spans = LP_AT(modules->threads, thread->handle);
    uint64_t now = observer->model->now, inner = 0;
    uint64_t length = LP_MIN(event->value, lp_model_since(observer->model, 0));
    while (spans->count && spans->items[spans->count - 1].end > now - length)
        inner += spans->items[--spans->count].length;
    *LP_APPEND(*spans) = (struct span){now, length};
    struct lp_module *module = module_named(modules, event->text);
    module->total_ns += length;
    module->self_ns += length - LP_MIN(inner, length);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    LP_AT(((struct lp_modules *)observer)->threads, thread->handle)->count = 0;
}

static int largest_first(const void *left, const void *right) {
    const struct lp_module *a = left, *b = right;
    return a->total_ns != b->total_ns ? LP_DESCENDING(a->total_ns, b->total_ns)
                                      : strcmp(a->name, b->name);
}

static void on_finish(struct lp_observer *observer) {
    LP_SORT(((struct lp_modules *)observer)->list, largest_first);
}

void lp_modules_init(struct lp_modules *modules, struct lp_model *model) {
    *modules = (struct lp_modules){
        .observer = {.told = on_module, .thread_end = on_thread_end, .finish = on_finish}};
    lp_model_observe(model, &modules->observer);
}

void lp_modules_free(struct lp_modules *modules) {
    LP_EACH (module, modules->list) free(module->name);
    LP_EACH (spans, modules->threads) free(spans->items);
    free(modules->list.items);
    free(modules->threads.items);
    lp_map_free(&modules->index);
}
