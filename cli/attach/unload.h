/* unload.h: has the library in a process unmap its pool, after a detach. */
#ifndef LP_ATTACH_UNLOAD_H
#define LP_ATTACH_UNLOAD_H

#include <sys/types.h>

/* The pool must be closed. `memory` is /proc/PID/mem. Does nothing where an injected call might do
 * harm, as under a seccomp filter that the program has installed since the attach. If no other
 * thread will do, wakes an event loop early. Waits up to a second for a loader that is at work. */
void lp_unload(pid_t pid, int memory);

#endif
