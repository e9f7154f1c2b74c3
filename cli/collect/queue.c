#include "cli/collect/queue.h"

void lp_queue_grow(struct lp_queue *queue) {
    struct lp_queue old = *queue;
    queue->capacity = old.capacity ? 2 * old.capacity : 8;
    queue->items = lp_must(reallocarray(NULL, queue->capacity, sizeof *queue->items));
    for (size_t at = old.head; at != old.tail; at++)
        *lp_queue_at(queue, at) = *lp_queue_at(&old, at);
    free(old.items);
}
