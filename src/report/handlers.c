#include "src/report/handlers.h"

#include "src/wire/mix.h"

#define MOST_FILES 4096 /* beyond these, requests go by their body alone */
#define SEVERAL UINT32_MAX
#define RARE 20        /* times fewer than the requests whose handler was not seen */
#define FEW_SAMPLED 10 /* so few would not have shown every common handler */

static uint32_t key_of_stack(struct lp_handlers *handlers, struct lp_way way, uint32_t stack) {
    return stack ? lp_routers_follow(&handlers->routers, way.body, stack, true)->key : 0;
}

static inline uint64_t key_of(struct lp_handlers *handlers, struct lp_way way) {
    uint64_t key = lp_mix(lp_pair(way.body, way.idle), 0);
    if (way.name) return lp_mix(key, lp_pair(way.name, way.is_trip) + 2);
    key = lp_mix(key, way.is_trip);
    if (!way.waited && !way.sampled) return key;
    return lp_mix(key, lp_pair(key_of_stack(handlers, way, way.waited),
                               key_of_stack(handlers, way, way.sampled)));
}

struct lp_way_file *lp_handlers_file(struct lp_handlers *handlers, struct lp_way way) {
    uint32_t number = lp_map_get(&handlers->file_index, key_of(handlers, way));
    if (!number && handlers->files.count >= MOST_FILES) {
        way.name = way.waited = way.sampled = 0;
        number = lp_map_get(&handlers->file_index, key_of(handlers, way));
    }
    if (!number) {
        *LP_APPEND(handlers->files) = (struct lp_way_file){way};
        number = (uint32_t)handlers->files.count;
        lp_map_put(&handlers->file_index, key_of(handlers, way), number);
    }
    return &handlers->files.items[number - 1];
}

/* A request that never waits shows its handler only if a sample falls into it, and samples favour
 * the slow. A handler that would lose many of its requests so stays with the others that were not
 * seen, or its figures would be those of its slowest. */
struct census {
    uint64_t requests;      /* of a body */
    uint64_t seen;          /* requests of this function as a handler */
    double unsampled;       /* an estimate of its others */
    uint64_t unseen;        /* requests that got no further than this function */
    uint64_t brief_sampled; /* those below it that might as well have been unseen */
    uint32_t only_task;     /* of the coroutines with this body, or SEVERAL */
};

struct settling {
    struct lp_handlers *handlers;
    struct census *census; /* by function */
    struct lp_map numbers; /* a function to its place in the list plus 1 */
};

static struct lp_handling handling_at(struct settling *settling, struct lp_way way,
                                      uint32_t stack) {
    return *lp_routers_follow(&settling->handlers->routers, way.body, stack, true);
}

/* The task of a request that showed no stack of its own. */
static uint32_t blind_task(struct settling *settling, struct lp_way way) {
    uint32_t stack = way.is_trip ? lp_yield_place(&settling->handlers->yields, way.idle)->stack : 0;
    uint32_t task = handling_at(settling, way, stack).task;
    uint32_t only = settling->census[way.body].only_task;
    return task == way.body && only && only != SEVERAL ? only : task;
}

struct destination {
    struct lp_handling best;
    uint32_t parent; /* where it would have gone with less evidence */
};

static struct destination destination_of(struct settling *settling, struct lp_way way) {
    uint32_t stack = way.sampled ? way.sampled : way.waited, blind = blind_task(settling, way);
    if (way.name) return (struct destination){{way.name, way.name}, way.name};
    if (!stack) return (struct destination){{blind, blind}, blind};
    struct lp_handling best = handling_at(settling, way, stack);
    if (way.sampled && way.waited)
        return (struct destination){best, handling_at(settling, way, way.waited).handler};
    return (struct destination){best, blind};
}

static bool is_request(const struct lp_handlers *handlers, const struct lp_way_file *file) {
    return file->way.is_trip == lp_yields_is_idle(&handlers->yields, file->way.idle);
}

static void take_census(struct settling *settling) {
    struct lp_handlers *handlers = settling->handlers;
    LP_EACH (file, handlers->files) {
        uint32_t stack = file->way.sampled ? file->way.sampled : file->way.waited;
        if (!stack || !is_request(handlers, file)) continue;
        uint32_t task = handling_at(settling, file->way, stack).task;
        uint32_t *only = &settling->census[file->way.body].only_task;
        if (task != file->way.body) *only = !*only || *only == task ? task : SEVERAL;
    }
    LP_EACH (file, handlers->files) {
        if (!is_request(handlers, file)) continue;
        struct destination to = destination_of(settling, file->way);
        struct census *own = &settling->census[to.best.handler];
        uint64_t count = file->set.latency.count;
        settling->census[file->way.body].requests += count;
        if (to.best.handler == to.parent) {
            own->unseen += count;
            continue;
        }
        own->seen += count;
        own->unsampled += file->unsampled;
        if (file->unsampled >= (double)count) settling->census[to.parent].brief_sampled += count;
    }
}

static bool stays_with_parent(const struct settling *settling, struct lp_way way,
                              struct destination to) {
    const struct census *own = &settling->census[to.best.handler];
    const struct census *parent = &settling->census[to.parent];
    if (to.best.rank && settling->census[way.body].requests == 1) return true; /* it ran them all */
    if (4 * LP_MIN(own->unsampled, (double)parent->unseen) > (double)own->seen) return true;
    return (to.best.rank || way.sampled) && parent->brief_sampled < FEW_SAMPLED &&
           RARE * own->seen < parent->unseen;
}

static void settle_file(struct settling *settling, const struct lp_way_file *file) {
    struct lp_handlers *handlers = settling->handlers;
    struct destination to = destination_of(settling, file->way);
    bool stays = to.best.handler != to.parent && stays_with_parent(settling, file->way, to);
    uint32_t function = stays ? to.parent : to.best.handler;
    uint32_t number = lp_map_get(&settling->numbers, function);
    if (!number) {
        *LP_APPEND(handlers->list) = (struct lp_handler){function, .body = file->way.body};
        lp_map_put(&settling->numbers, function, number = (uint32_t)handlers->list.count);
    }
    struct lp_handler *handler = &handlers->list.items[number - 1];
    if (!stays && to.best.rank &&
        (!handler->router || file->set.latency.count > handler->set.latency.count))
        handler->router = to.best.task;
    lp_request_set_merge(&handler->set, &file->set);
}

static int most_requests_first(const void *left, const void *right) {
    const struct lp_handler *a = left, *b = right;
    int order = LP_DESCENDING(a->set.latency.count, b->set.latency.count);
    return order ? order : LP_DESCENDING(b->function, a->function);
}

static void clear_list(struct lp_handlers *handlers) {
    LP_EACH (handler, handlers->list) lp_request_set_free(&handler->set);
    handlers->list.count = 0;
}

static void clear_files(struct lp_handlers *handlers) {
    LP_EACH (file, handlers->files) lp_request_set_free(&file->set);
    handlers->files.count = 0;
    lp_map_free(&handlers->file_index);
}

void lp_handlers_settle(struct lp_handlers *handlers) {
    size_t functions = handlers->routers.lens->names->functions.count;
    struct settling settling = {handlers, lp_alloc(functions * sizeof(struct census))};
    clear_list(handlers);
    take_census(&settling);
    LP_EACH (file, handlers->files)
        if (is_request(handlers, file)) settle_file(&settling, file);
    LP_EACH (handler, handlers->list) lp_request_set_close(&handler->set);
    LP_SORT(handlers->list, most_requests_first);
    clear_files(handlers);
    lp_map_free(&settling.numbers);
    free(settling.census);
}

const struct lp_handler *lp_handler_of(const struct lp_handlers *handlers, uint32_t function) {
    LP_EACH (handler, handlers->list)
        if (handler->function == function) return handler;
    return NULL;
}

void lp_handlers_list_kept(const struct lp_handlers *handlers, struct lp_map *ordinals) {
    LP_EACH (file, handlers->files) {
        LP_EACH (request, file->set.slowest) lp_map_put(ordinals, request->ordinal, 1);
        LP_EACH (bin, file->set.bins)
            if (bin->cause) lp_map_put(ordinals, bin->worst.ordinal, 1);
    }
}

void lp_handlers_free(struct lp_handlers *handlers) {
    clear_list(handlers);
    clear_files(handlers);
    free(handlers->list.items);
    free(handlers->files.items);
    lp_routers_free(&handlers->routers);
    lp_yields_free(&handlers->yields);
}
