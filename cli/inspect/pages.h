/* pages.h: much of another process's memory, copied in large blocks as it is first read. */
#ifndef LP_INSPECT_PAGES_H
#define LP_INSPECT_PAGES_H

#include <sys/types.h>

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/lua/memory.h"

#define LP_PAGE UINT64_C(4096)

struct lp_pages {
    struct lp_memory memory;
    pid_t pid;
    struct lp_map places;       /* a block's number to its place in `data` plus 1 */
    LP_ARRAY(uint8_t) readable; /* by place: a bit for each page */
    uint8_t *data;
    size_t most;   /* blocks that `data` has room for; when all are taken, all are forgotten */
    bool is_roomy; /* set before the first read, it lets `data` take a quarter of the machine */
    uint64_t last_block;
    uint32_t last_place;
};

void lp_pages_init(struct lp_pages *pages, pid_t pid);
void lp_pages_forget(struct lp_pages *pages);

/* Gives back the memory. The pages can still be used. */
void lp_pages_release(struct lp_pages *pages);

/* Reads the process directly, up to the first page that fails. Returns the bytes read, and if there
 * are none sets errno. */
size_t lp_copy_from(pid_t pid, uint64_t address, void *out, size_t size);

#endif
