/* item.h: one thing that a source has learnt of a thread. items.def lists the kinds. */
#ifndef LP_COLLECT_QUEUE_ITEM_H
#define LP_COLLECT_QUEUE_ITEM_H

#include <string.h>

#include "src/base/alloc.h"
#include "src/model/event.h"
#include "src/wire/calls.h"
#include "src/wire/memory.h"

enum lp_item_kind {
#define LP_ITEM(name, taker) LP_ITEM_##name,
#include "cli/collect/queue/items.def"
    LP_ITEM_KINDS
};

/* Small, because millions may be queued. */
struct lp_item {
    uint64_t time;
    uint64_t address : 48, kind : 8, small : 8;
    uint32_t stack;
    uint32_t global;
};

_Static_assert(LP_ITEM_KINDS <= UINT8_MAX && LP_EVENT_COUNT <= UINT8_MAX, "a kind fits a byte");

/* Stands for a Lua's global state, within its process. */
static inline uint32_t lp_global_key(uint64_t address) {
    return (uint32_t)(address >> 3 ^ address >> 35);
}

/* What an item owns, or refers to. */
static inline void *lp_item_data(const struct lp_item *item) {
    return (void *)(uintptr_t)item->address;
}

/* A number that takes both `stack` and `global`. */
static inline uint64_t lp_item_wide(const struct lp_item *item) {
    return (uint64_t)item->stack << 32 | item->global;
}

struct lp_block_news {
    struct lp_long_block block;
    uint32_t stack, heap; /* the second is its number in the process, or 0 if it is unknown */
};

enum lp_wait_flags {
    LP_WAIT_IS_INPUT = 1,
    LP_WAIT_IF_ASLEEP = 2, /* it counts only if the thread slept before the next item, its end */
    LP_WAIT_ELSE_POLL = 4
};

/* The item takes over a reference to `target`. */
static inline struct lp_item lp_wait_item(uint64_t time, enum lp_call call, unsigned flags,
                                          uint32_t stack, uint32_t target) {
    return (struct lp_item){time, flags, LP_ITEM_WAIT, call, stack, target};
}

/* An event with no text, whose value has 48 bits and whose extra has 32. */
static inline struct lp_item lp_brief_event(uint64_t time, enum lp_event_kind kind, uint32_t stack,
                                            uint64_t value) {
    return (struct lp_item){time, value, LP_ITEM_BRIEF_EVENT, kind, stack};
}

static inline bool lp_is_brief_event(const struct lp_item *item, enum lp_event_kind kind) {
    return item->kind == LP_ITEM_BRIEF_EVENT && item->small == kind;
}

/* Any event. The item owns a copy of it, with its text, unless it is brief. */
static inline struct lp_item lp_event_item(struct lp_event event) {
    if (!event.text && !(event.value >> 48) && !(event.extra >> 32))
        return (struct lp_item){event.time, event.value, LP_ITEM_BRIEF_EVENT,
                                event.kind, event.stack, (uint32_t)event.extra};
    size_t size = event.text ? strlen(event.text) + 1 : 0;
    struct lp_event *copy = lp_alloc(sizeof *copy + size);
    *copy = event;
    if (size) copy->text = memcpy(copy + 1, event.text, size);
    return (struct lp_item){event.time, (uintptr_t)copy, LP_ITEM_EVENT};
}

#endif
