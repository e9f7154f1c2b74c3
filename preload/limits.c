/* limits.c: gives address space back to a program that lowers its own limit. */
#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "preload/confine.h"
#include "preload/runtime.h"
#include "preload/writer.h"

/* Since glibc 2.32. */
extern char __libc_single_threaded __attribute__((weak));

/* Our pool counts against the limit. Another thread might be writing to it, so then it stays. */
static int after_limit(int resource, int result) {
    int saved = errno;
    if (result == 0 && resource == RLIMIT_AS && &__libc_single_threaded && __libc_single_threaded &&
        !lp_confine_has_filter() && lp_thread_ready() && !lp_self.writing &&
        lp_session.process->pid == getpid()) {
        if (!lp_session_has_room()) lp_write_notice(LP_NOTICE_CONFINED);
        lp_session_fit_limit();
        lp_runtimes_announce_now();
    }
    errno = saved;
    return result;
}

/* The header gives these other types, and other names, by its feature macros. */
#define WRAP_LIMIT(name, parameters, arguments)                                                    \
    LP_EXPORT int lp_##name parameters __asm__(#name);                                             \
    int lp_##name parameters {                                                                     \
        return after_limit(resource, LP_REAL_AS(lp_##name, #name) arguments);                      \
    }
WRAP_LIMIT(setrlimit, (int resource, const void *limit), (resource, limit))
WRAP_LIMIT(setrlimit64, (int resource, const void *limit), (resource, limit))
WRAP_LIMIT(prlimit, (int pid, int resource, const void *limit, void *old),
           (pid, resource, limit, old))
WRAP_LIMIT(prlimit64, (int pid, int resource, const void *limit, void *old),
           (pid, resource, limit, old))
