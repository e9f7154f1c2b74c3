#include "src/wire/calls.h"

#include <sys/syscall.h>

const struct lp_call_info lp_calls[LP_CALL_COUNT] = {
    {"", LP_KIND_OTHER, LP_SUBJECT_NONE},
#define LP_CALL(result, name, shown, kind, subject, ...)                                           \
    {shown, LP_KIND_##kind, LP_SUBJECT_##subject},
#define LP_LOCK(name, try, shown, ...) {shown, LP_KIND_LOCK, LP_SUBJECT_HOLDER},
#define LP_BY_HAND(name, shown, kind, subject) {shown, LP_KIND_##kind, LP_SUBJECT_##subject},
#include "src/wire/calls.def"
};

// clang-format off
#define AS(number, name) case SYS_##number: return LP_CALL_##name
#define SAME(name) case SYS_##name: return LP_CALL_##name
// clang-format on

static enum lp_call call_of(long number) {
    // clang-format off
    switch (number) {
#define LP_SYSCALL(result, name, ...) case SYS_##name: return LP_CALL_##name;
#define LP_CALL(...)
#define LP_LOCK(...)
#define LP_BY_HAND(...)
#include "src/wire/calls.def"
    /* Those that are wrapped by hand, have another name, or are missing on some systems. */
    SAME(splice); SAME(connect); SAME(sync); SAME(fcntl); SAME(futex); SAME(semop);
    AS(syncfs, fsync); AS(pselect6, pselect); AS(semtimedop, semop);
    AS(rt_sigsuspend, sigsuspend); AS(rt_sigtimedwait, sigtimedwait);
#ifdef SYS_poll
    SAME(poll); SAME(select); SAME(epoll_wait); SAME(open); SAME(pause); SAME(vfork);
#endif
#ifdef SYS_epoll_pwait2
    SAME(epoll_pwait2);
#endif
#ifdef SYS_io_uring_enter
    SAME(io_uring_enter);
#endif
    default: return LP_CALL_NONE;
    }
    // clang-format on
}

enum lp_call lp_call_of_syscall(long number, const uint64_t arguments[3], uint64_t *subject) {
    enum lp_call call = call_of(number);
    bool polls_several = lp_calls[call].subject == LP_SUBJECT_POLL && arguments[1] != 1;
    *subject = polls_several ? 0 : arguments[call == LP_CALL_openat];
    if (call == LP_CALL_select || call == LP_CALL_pselect)
        *subject = lp_select_subject((int)arguments[0], NULL);
    if (call == LP_CALL_connect) *subject = lp_address_subject(arguments[1], arguments[2]);
    return call;
}
