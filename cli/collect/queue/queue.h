/* queue.h: what is known of one thread and not yet recorded, in order of time. */
#ifndef LP_COLLECT_QUEUE_QUEUE_H
#define LP_COLLECT_QUEUE_QUEUE_H

#include "src/base/alloc.h"
#include "src/wire/calls.h"

enum lp_item_kind {
    LP_ITEM_NOTHING,
    LP_ITEM_START, /* these have a lua_State's address */
    LP_ITEM_RESUME,
    LP_ITEM_CLOSE,
    LP_ITEM_INHERITED,
    LP_ITEM_YIELD,
    LP_ITEM_RETURN,
    LP_ITEM_FAIL,
    LP_ITEM_FOUND, /* `small` is 1 if the stack is of a yield, and 0 if it is the body */
    LP_ITEM_FOUND_RUNNING,
    LP_ITEM_FOUND_LEFT, /* `small` is the kind of item that a hook would have made */
    LP_ITEM_EXISTS,
    LP_ITEM_CENSUS_END, /* these two have a global state's */
    LP_ITEM_STATE_CLOSED,
    LP_ITEM_CPU,     /* `small` is an enum lp_cpu */
    LP_ITEM_GAP,     /* `small` is 1 or 0 */
    LP_ITEM_SAMPLE,  /* `small` is its flags, and `address` the lua_State's */
    LP_ITEM_HEAP,    /* `address` is the bytes in use, and `global` the state's number */
    LP_ITEM_COUNTED, /* `address` is a number of instructions */
    LP_ITEM_DEPTH,   /* `address` is the number of open calls into Lua; `stack` one that ended */
    LP_ITEM_POLL,    /* `address` is the call */
    LP_ITEM_FOUND_THREAD,
    LP_ITEM_WAIT_END,
    LP_ITEM_END,
    LP_ITEM_WAIT, /* `small` is the call, `address` its lp_wait_flags; refers to target `global` */
    LP_ITEM_NAME, /* owns a text */
    LP_ITEM_MODULE, /* owns a struct lp_queued_module */
    LP_ITEM_IMAGE,  /* holds a reference to a struct lp_process_image, or NULL */
    /* From here on, what the program says of itself. `stack` is a label, which is a function. */
    LP_ITEM_ZONE, /* `small` is its kind, `global` a Lua stack or 0, `address` its short stamp */
    LP_ITEM_ZONE_END, /* the same */
    LP_ITEM_CAUGHT,   /* `address` is the short stamp of the protected call */
    LP_ITEM_COUNT,    /* in these two, `address` and `global` are the halves of lp_gauge_bits */
    LP_ITEM_GAUGE,
    LP_ITEM_GIVEN_NAME, /* `small` is 1 if it is the thread's in any case */
    LP_ITEM_GAME_FRAME,
    LP_ITEM_LOG,      /* owns a text */
    LP_ITEM_GPU_ZONE, /* owns a struct lp_long_gpu_zone; `stack` is its path */
};

struct lp_item {
    uint64_t time;
    uint64_t address : 48, kind : 8, small : 8;
    uint32_t stack;
    uint32_t global; /* stands for a global state: see lp_global_key */
};

enum lp_wait_flags {
    LP_WAIT_IS_INPUT = 1,
    LP_WAIT_IF_ASLEEP = 2, /* it counts only if the thread slept before the next item, its end */
    LP_WAIT_ELSE_POLL = 4
};

struct lp_queued_module {
    uint64_t length;
    char name[];
};

/* A ring. Positions only rise, and are taken modulo its capacity. */
struct lp_queue {
    struct lp_item *items;
    size_t head, tail, capacity;
    uint64_t latest;
};

static inline uint32_t lp_global_key(uint64_t address) {
    return (uint32_t)(address >> 3 ^ address >> 35);
}

static inline void *lp_item_data(const struct lp_item *item) {
    return (void *)(uintptr_t)item->address;
}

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
