/* reach.h: what a program that is started from here can have of our library, and what we may still
 * ask the kernel. All of this may run in a vfork child, and preserves errno. */
#ifndef LP_PRELOAD_PROCESS_REACH_H
#define LP_PRELOAD_PROCESS_REACH_H

#include <stdbool.h>
#include <stddef.h>

struct lp_reach {
    bool may_call;  /* no filter can kill the program for our system calls */
    bool is_hidden; /* the loader would complain of our library, or a filter kill it */
};

struct lp_reach lp_reach_now(void);

/* Whether a value of LD_PRELOAD has our library. */
bool lp_reach_is_listed(const char *list);

/* A copy of an environment without our library, in so many bytes of `space`. */
size_t lp_reach_copy_size(char *const *environment);
char *const *lp_reach_copy(char *const *environment, void *space);

/* Takes our library out of the process's own LD_PRELOAD, in place. */
void lp_reach_unlist(void);

/* The same for good, before a filter that would kill a program for loading it. */
void lp_leave_environment(void);

#endif
