/* remote.h: another process's memory, read while it runs.
 *
 * Memory is fetched in blocks, which are kept for one look. A look starts by fetching, in one
 * system call, the blocks that the last look needed: that is cheaper, and tears less. Of those it
 * takes only the cache lines that have been needed, since the program must win each one back.
 */
#ifndef LP_PROCESS_REMOTE_H
#define LP_PROCESS_REMOTE_H

#include <sys/types.h>

#include "src/lua/memory.h"

#define LP_REMOTE_BLOCK 512
#define LP_REMOTE_BLOCKS 1024
#define LP_PREFETCH_BLOCKS 64

struct lp_prefetch {
    uint64_t owner;                      /* for the caller, to tell whose they are */
    uint64_t blocks[LP_PREFETCH_BLOCKS]; /* an address, plus a bit for each of its lines */
    unsigned count;
};

struct lp_remote {
    struct lp_memory memory;
    pid_t tid;
    int refusal;   /* the errno, if the kernel refuses to let us read at all */
    unsigned look; /* numbers the looks, so that none needs to clear the blocks */
    struct lp_prefetch *used;
    struct lp_remote_block {
        uint64_t address;
        unsigned look;
        bool readable;
        uint8_t fetched, needed; /* lines */
        uint8_t listed;          /* its place in `used` plus 1 */
    } blocks[LP_REMOTE_BLOCKS];
    unsigned char data[LP_REMOTE_BLOCKS][LP_REMOTE_BLOCK];
};

/* Forgets all blocks and fetches those of `prefetch`, which may be NULL. From then on it lists the
 * blocks that are read, until lp_remote_keep_prefetch. */
void lp_remote_look(struct lp_remote *remote, pid_t tid, struct lp_prefetch *prefetch);

static inline void lp_remote_keep_prefetch(struct lp_remote *remote) {
    remote->used = NULL;
}

#endif
