#include "src/wire/calls.h"

#include <sys/syscall.h>

const struct lp_call_info lp_calls[LP_CALL_COUNT] = {
    {"", LP_KIND_OTHER, LP_SUBJECT_NONE},
#define LP_CALL(result, name, shown, kind, subject, ...)                                           \
    {shown, LP_KIND_##kind, LP_SUBJECT_##subject},
#define LP_LOCK(name, try, shown, ...) {shown, LP_KIND_LOCK, LP_SUBJECT_NONE},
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
    SAME(read); SAME(readv); SAME(pread64); SAME(preadv); SAME(preadv2);
    SAME(write); SAME(writev); SAME(pwrite64); SAME(pwritev); SAME(pwritev2);
    SAME(recvfrom); SAME(recvmsg); SAME(recvmmsg);
    SAME(sendto); SAME(sendmsg); SAME(sendmmsg); SAME(sendfile); SAME(splice);
    SAME(accept); SAME(accept4); SAME(connect); SAME(openat);
    SAME(fsync); SAME(fdatasync); SAME(sync); AS(syncfs, fsync); SAME(flock); SAME(fcntl);
    SAME(ppoll); AS(pselect6, pselect); SAME(epoll_pwait);
    SAME(nanosleep); SAME(clock_nanosleep);
    AS(rt_sigsuspend, sigsuspend); AS(rt_sigtimedwait, sigtimedwait);
    SAME(wait4); SAME(waitid); SAME(futex); SAME(semop); AS(semtimedop, semop);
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
