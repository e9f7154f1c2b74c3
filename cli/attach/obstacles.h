/* obstacles.h: what keeps our library out of a running process, as far as it shows from outside. */
#ifndef LP_ATTACH_OBSTACLES_H
#define LP_ATTACH_OBSTACLES_H

#include "cli/attach/objects.h"

struct lp_obstacle {
    const char *why; /* follows "because"; NULL if there is none */
    bool may_pass;
};

/* `objects` is NULL if they could not be read. `inject` takes the risks of a seccomp filter, and of
 * an old glibc's threads. */
struct lp_obstacle lp_obstacle_to_loading(pid_t pid, const struct lp_objects *objects, bool inject);

#endif
