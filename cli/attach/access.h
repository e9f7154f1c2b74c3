/* access.h: whether we may look into another process, and if not, why. */
#ifndef LP_ATTACH_ACCESS_H
#define LP_ATTACH_ACCESS_H

#include <sys/types.h>

/* The process that an operand names. Fails the command if there is none. */
pid_t lp_parse_pid(const char *text);

/* The cause of `error`, with which the kernel refused us the process, and the remedy. It follows
 * "cannot read process N: ", and is for the caller to free. */
char *lp_access_problem(pid_t pid, int error);

/* The same if another process traces it; else NULL. */
char *lp_tracer_problem(pid_t pid);

#endif
