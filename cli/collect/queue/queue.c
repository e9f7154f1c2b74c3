#include "cli/collect/queue/queue.h"

/* In place, since a large ring and its copy would be the launcher's peak of memory. An item either
 * keeps its place or moves into the new half. */
void lp_queue_grow(struct lp_queue *queue) {
    size_t old = queue->capacity;
    queue->capacity = old ? 2 * old : 8;
    queue->items = lp_must(reallocarray(queue->items, queue->capacity, sizeof *queue->items));
    for (size_t at = queue->head; at != queue->tail; at++)
        if (at & old) *lp_queue_at(queue, at) = queue->items[at & (old - 1)];
}
