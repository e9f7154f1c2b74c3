/* child.h: starts the command, exactly as the caller would have, but for two variables. */
#ifndef LP_LAUNCH_CHILD_H
#define LP_LAUNCH_CHILD_H

#include <signal.h>
#include <sys/types.h>

/* Descriptors above 2 to take the place of the command's standard streams; 0 leaves one as it is.
 */
struct lp_streams {
    int input, output, errors;
};

/* What the launcher changes for itself, and the child must get back; and its streams. */
struct lp_inheritance {
    sigset_t mask;
    struct sigaction child_action;
    struct lp_streams streams;
};

struct lp_child {
    pid_t pid;
    int channel;
};

/* Forks a child that waits to be released. `library` may be NULL. Fails the command on error. */
struct lp_child lp_child_fork(char *const *command, const char *library, const char *pools,
                              const struct lp_inheritance *inheritance);

/* Lets the child call exec. Returns 0, or the errno with which that failed. */
int lp_child_release(struct lp_child *child);

/* Ends a child that was not released. */
void lp_child_cancel(struct lp_child *child);

/* Closes our copies of what the child inherited, but for standard error. Were they kept, the
 * other end of a pipe would not notice the program closing it. */
void lp_drop_inherited_descriptors(void);

/* Ends this process as the command ended. */
_Noreturn void lp_exit_like(int wait_status);

#endif
