/* family.h: finds the descendants of some processes that have a Lua, those that come later too. */
#ifndef LP_INSPECT_FAMILY_H
#define LP_INSPECT_FAMILY_H

#include <stdint.h>
#include <sys/types.h>

#include "src/base/alloc.h"
#include "src/base/map.h"

/* Start it zeroed. */
struct lp_family {
    struct lp_map members;                   /* the processes whose descendants count */
    LP_ARRAY(struct lp_relative) candidates; /* descendants in which no Lua was seen so far */
    struct lp_map files;                     /* what is known of each file of code */
    pid_t latest;    /* the ids up to this have been looked at; 0 at first */
    pid_t given_out; /* the kernel's latest id, at the last search */
};

void lp_family_add(struct lp_family *family, pid_t pid);

/* A member has ended, or has started another program. Then it is a candidate again. */
void lp_family_remove(struct lp_family *family, pid_t pid);

/* Returns the descendants that have been found since the last search, and then 0, for the caller to
 * free. They are members from now on. A new process is passed over at first, since most are about
 * to start another program. */
pid_t *lp_family_search(struct lp_family *family);

void lp_family_free(struct lp_family *family);

#endif
