/* launch.h: tells the launcher of each program that this process starts. One that does not load
 * the library cannot tell of itself, and may have ended before the launcher looks.
 *
 * Both functions may run in a vfork child, and preserve errno. They trust no pointer, unless a
 * filter keeps them from asking the kernel.
 */
#ifndef LP_PRELOAD_PROCESS_LAUNCH_H
#define LP_PRELOAD_PROCESS_LAUNCH_H

#include <stdbool.h>
#include <sys/types.h>

#include "preload/process/reach.h"

struct lp_launch {
    const char *file;
    char *const *arguments, *const *environment;
    int folder; /* the descriptor that a relative `file` starts at, or AT_FDCWD */
    bool searches_path;
    struct lp_reach reach;
};

/* Before an exec. Says nothing of one that must fail, as most do in a search of PATH. */
void lp_launch_by_exec(const struct lp_launch *launch);

/* Of a child that is sure to start. `child` is 0 if unknown. */
void lp_launch_in_child(const struct lp_launch *launch, pid_t child);

#endif
