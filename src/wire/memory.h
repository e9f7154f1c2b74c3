/* memory.h: the payloads of the records about Lua's collector and its allocator. */
#ifndef LP_WIRE_MEMORY_H
#define LP_WIRE_MEMORY_H

#include <stdint.h>

enum lp_cycle_flag {
    LP_CYCLE_MAJOR = 1,  /* it could free any object */
    LP_CYCLE_AT_ONCE = 2 /* all of it ran in one pause, so it has judged every older block */
};

/* Written as the collector returns. It tells of a long pause, or of the brief steps since the last
 * such record, or of the cycles that have ended since then; or of several of these. */
struct lp_long_collector {
    uint64_t begin_stamp;    /* of the long pause, or 0 */
    uint64_t brief, longest; /* stamps that the brief steps took in all, and the most for one */
    uint64_t global, bytes;  /* the tagged global state whose cycle ended last, and its size */
    uint32_t cycles;
    uint16_t stack; /* a place */
    uint8_t flags;  /* enum lp_cycle_flag */
    uint8_t is_outside_lua;
};

enum lp_block_flags {
    LP_BLOCK_EXACT = 1,      /* `bytes` is the block's own growth, and no estimate */
    LP_BLOCK_UNFOLLOWED = 2, /* its freeing will not be told */
    LP_BLOCK_SWEPT = 4,      /* the collector is running */
    LP_BLOCK_CLOSING = 8,    /* its Lua state is being closed */
    LP_BLOCK_OUTSIDE_LUA = 16
};

/* A call of the allocator that was sampled, or that changed a block that had been. A freeing is
 * stamped before the call, and anything else after it, so that an address has one owner at a time.
 */
struct lp_long_block {
    uint64_t old_address; /* 0 unless that block was being followed */
    uint64_t address;     /* 0 if it is freed */
    uint64_t old_size, size;
    uint64_t bytes;  /* that this sample stands for; 0 if it is none */
    uint64_t global; /* tagged; 0 if unknown */
    uint16_t stack;  /* a place */
    uint8_t flags;   /* enum lp_block_flags */
};

#endif
