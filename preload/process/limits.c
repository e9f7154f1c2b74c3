#include "preload/process/limits.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/core/probe.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/core/window.h"
#include "preload/loader/real.h"

/* Whether we may unmap parts of the pool. A vfork child must not, because the mappings are its
 * parent's. A child that was forked without handlers has no `pid` yet, and may. Under a filter we
 * cannot ask for the id, but still risk munmap: any allocator needs that call, and without it the
 * program is sure to run short. */
static bool may_give_way(void) {
    pid_t owner = lp_session.process->pid;
    return lp_session.pool.header && !lp_window_is_frozen() &&
           (!owner || lp_sandbox_has_filter() || owner == getpid());
}

static void fit(size_t room) {
    if (room < LP_BANK_SIZE) {
        lp_thread_notice(LP_NOTICE_CONFINED);
        lp_session_stop();
    }
    if (lp_session_poll()) {
        lp_window_narrow(room);
        lp_window_widen(room);
    } else {
        lp_window_close();
    }
}

/* Other threads allocate meanwhile, so the room is made before the limit holds. */
static void before_limit(pid_t pid, int resource, const void *limit) {
    if (resource != RLIMIT_AS || !limit || lp_sandbox_has_filter() || !may_give_way() ||
        (pid && pid != getpid()))
        return;
    int saved = errno;
    struct lp_probe probe = lp_probe_new();
    size_t room = lp_peek(&probe.memory, (uint64_t)limit, sizeof(rlim_t)) / LP_POOL_LIMIT_SHARE;
    lp_window_narrow(room < LP_BANK_SIZE ? LP_BANK_SIZE : room);
    errno = saved;
}

static long after_limit(int resource, const void *limit, long result) {
    int saved = errno;
    if (resource == RLIMIT_AS && limit && may_give_way()) fit(lp_window_room());
    errno = saved;
    return result;
}

/* The header gives these other types, and other names, by its feature macros. */
#define WRAP_LIMIT(name, process, parameters, arguments)                                           \
    LP_EXPORT int lp_##name parameters __asm__(#name);                                             \
    int lp_##name parameters {                                                                     \
        before_limit(process, resource, limit);                                                    \
        return (int)after_limit(resource, limit, LP_REAL_AS(lp_##name, #name) arguments);          \
    }
WRAP_LIMIT(setrlimit, 0, (int resource, const void *limit), (resource, limit))
WRAP_LIMIT(setrlimit64, 0, (int resource, const void *limit), (resource, limit))
WRAP_LIMIT(prlimit, pid, (int pid, int resource, const void *limit, void *old),
           (pid, resource, limit, old))
WRAP_LIMIT(prlimit64, pid, (int pid, int resource, const void *limit, void *old),
           (pid, resource, limit, old))

/* mlockall counts all that is mapped against the program's limit, and then fills it. So we unmap
 * the pool for the call: first all but one bank, which other threads go on with, and then that too.
 */
LP_EXPORT int mlockall(int flags) {
    if (!(flags & MCL_CURRENT) || !may_give_way()) return LP_REAL(mlockall)(flags);
    int saved = errno;
    lp_window_drop_chunks(LP_BANK_SIZE);
    int result = LP_REAL(mlockall)(flags);
    if (result != 0 && errno == ENOMEM) {
        lp_window_narrow(LP_BANK_SIZE);
        result = LP_REAL(mlockall)(flags);
    }
    if (result != 0 && errno == ENOMEM) {
        lp_window_narrow(0);
        result = LP_REAL(mlockall)(flags);
    }
    if (result != 0) saved = errno;
    lp_window_unlock();
    fit(lp_window_room());
    errno = saved;
    return result;
}

long lp_limits_syscall(long number, long a, long b, long c, long d) {
    if (number == SYS_mlockall) return mlockall((int)a);
    bool names_process = number == SYS_prlimit64;
    int resource = (int)(names_process ? b : a);
    const void *limit = (const void *)(names_process ? c : b);
    before_limit(names_process ? (pid_t)a : 0, resource, limit);
    return after_limit(resource, limit, lp_syscall(number, a, b, c, d));
}
