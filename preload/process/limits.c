#include "preload/process/limits.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/core/aside.h"
#include "preload/core/probe.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/core/window.h"
#include "preload/loader/real.h"

/* Whether we may unmap parts of the pool. A vfork child must not, because the mappings are its
 * parent's. A child that was forked without handlers has no `pid` yet, and may. */
static bool may_give_way(void) {
    pid_t owner = lp_session.process->pid;
    return lp_session.pool.header && !lp_window_is_frozen() && (!owner || owner == getpid());
}

/* Returns true, and does nothing, if the limit leaves too little room to record. */
static uint64_t fit_unless_cramped(uint64_t a, uint64_t b, uint64_t c) {
    size_t room = lp_window_room();
    (void)a, (void)b, (void)c;
    if (!lp_session_poll()) {
        lp_window_close();
        return false;
    }
    if (room < LP_BANK_SIZE) return true;
    lp_window_narrow(room);
    lp_window_widen(room);
    return false;
}

static void fit(void) {
    if (!lp_aside(0, 0, 0, fit_unless_cramped)) return;
    lp_thread_notice(LP_NOTICE_CONFINED);
    lp_session_stop();
    lp_aside(0, 0, 0, fit_unless_cramped);
}

static uint64_t make_room(uint64_t limit, uint64_t b, uint64_t c) {
    struct lp_probe probe = lp_probe_new();
    size_t room = lp_peek(&probe.memory, limit, sizeof(rlim_t)) / LP_POOL_LIMIT_SHARE;
    (void)b, (void)c;
    lp_window_narrow(room < LP_BANK_SIZE ? LP_BANK_SIZE : room);
    return 0;
}

/* Other threads allocate meanwhile, so the room is made before the limit holds. */
static void before_limit(pid_t pid, int resource, const void *limit) {
    if (resource == RLIMIT_AS && limit && !lp_sandbox_has_filter() && may_give_way() &&
        (!pid || pid == getpid()))
        lp_aside((uint64_t)limit, 0, 0, make_room);
}

static long after_limit(int resource, const void *limit, long result) {
    if (resource == RLIMIT_AS && limit && may_give_way()) fit();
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
 * the pool for the call, and more of it each time that the call fails. */
enum retreat { TO_ONE_BANK, TO_FEWER_SLOTS, TO_NO_BANK };

static uint64_t retreat(uint64_t step, uint64_t b, uint64_t c) {
    (void)b, (void)c;
    if (step == TO_ONE_BANK)
        lp_window_drop_chunks(LP_BANK_SIZE); /* other threads go on with that */
    else
        lp_window_narrow(step == TO_FEWER_SLOTS ? LP_BANK_SIZE : 0);
    return 0;
}

/* The library itself must not use up the program's limit either. */
static void unlock_library(void) {
    extern LP_HIDDEN const Elf64_Ehdr __ehdr_start; /* our own */
    const Elf64_Phdr *segments = (const void *)((uint64_t)&__ehdr_start + __ehdr_start.e_phoff);
    uint64_t size = 0;
    for (const Elf64_Phdr *each = segments; each < segments + __ehdr_start.e_phnum; each++)
        if (each->p_type == PT_LOAD) size = each->p_vaddr + each->p_memsz;
    if (!lp_sandbox_has_filter()) munlock(&__ehdr_start, size);
}

static uint64_t unlock(uint64_t a, uint64_t b, uint64_t c) {
    (void)a, (void)b, (void)c;
    unlock_library();
    lp_window_unlock();
    return 0;
}

LP_EXPORT int mlockall(int flags) {
    if (!(flags & MCL_CURRENT) || !may_give_way()) return LP_REAL(mlockall)(flags);
    int saved = errno, result = -1;
    for (enum retreat step = TO_ONE_BANK; step <= TO_NO_BANK; step++) {
        lp_aside(step, 0, 0, retreat);
        result = LP_REAL(mlockall)(flags);
        if (result == 0 || errno != ENOMEM) break;
    }
    if (result == 0) errno = saved;
    lp_aside(0, 0, 0, unlock);
    fit();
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
