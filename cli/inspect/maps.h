/* maps.h: the mappings of another process, and the files behind them. */
#ifndef LP_INSPECT_MAPS_H
#define LP_INSPECT_MAPS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/alloc.h"

struct lp_mapping {
    uint64_t start, end, offset, inode;
    dev_t device;
    char rights[5]; /* "r-xp" */
    char *path;     /* as the kernel shows it: empty, "[stack]", or ending in " (deleted)" */
};

struct lp_maps {
    pid_t pid;
    LP_ARRAY(struct lp_mapping) all; /* by address */
};

/* Returns 0 or an errno. `pid` may be a thread's id. */
int lp_maps_read(struct lp_maps *maps, pid_t pid);
void lp_maps_free(struct lp_maps *maps);

/* The mapping that holds an address, or NULL. */
const struct lp_mapping *lp_mapping_at(const struct lp_maps *maps, uint64_t address);

bool lp_mapping_same_file(const struct lp_mapping *a, const struct lp_mapping *b);

/* True of one mapping for each loaded program or library: the first that holds its code. */
bool lp_mapping_starts_code(const struct lp_maps *maps, const struct lp_mapping *mapping);

/* A path by which we can read the very file that is mapped, whatever the process's root and
 * namespace; for the caller to free. NULL if there is none: only root may open a deleted library.
 */
char *lp_mapping_file(const struct lp_maps *maps, const struct lp_mapping *mapping);

#endif
