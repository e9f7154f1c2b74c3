/* queue.h: what is known of one thread and not yet recorded, in order of time. */
#ifndef LP_COLLECT_QUEUE_QUEUE_H
#define LP_COLLECT_QUEUE_QUEUE_H

#include "cli/collect/queue/item.h"

/* A ring. Positions only rise, and are taken modulo its capacity. */
struct lp_queue {
    struct lp_item *items;
    size_t head, tail, capacity;
    uint64_t latest;
};

static inline struct lp_item *lp_queue_at(const struct lp_queue *queue, size_t position) {
    return &queue->items[position & (queue->capacity - 1)];
}

void lp_queue_grow(struct lp_queue *queue);

/* Adds an item for the caller to fill in. Its time is raised, if need be, to that of the last. */
static inline struct lp_item *lp_queue_add(struct lp_queue *queue, uint64_t time) {
    if (queue->tail - queue->head == queue->capacity) lp_queue_grow(queue);
    struct lp_item *item = lp_queue_at(queue, queue->tail++);
    item->time = queue->latest = LP_MAX(time, queue->latest);
    return item;
}

static inline void lp_queue_push(struct lp_queue *queue, struct lp_item item) {
    struct lp_item *place = lp_queue_add(queue, item.time);
    item.time = place->time;
    *place = item;
}

#endif
