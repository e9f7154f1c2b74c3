#include "cli/attach/interrupted.h"

#include <errno.h>
#include <sys/syscall.h>

#include "cli/attach/channel.h"
#include "cli/attach/transfer.h"
#include "src/base/alloc.h"
#include "src/wire/stamp.h"

/* Older headers lack these. */
enum { IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };
enum { URING_HAS_ARGUMENT = 8, URING_HAS_DEADLINE = 32, URING_ARGUMENT_IS_REGISTERED = 64 };
#define URING_TIMEOUT_AT 16

enum timeout {
    NEVER,
    MILLISECONDS, /* negative for none */
    POINTER,      /* null for none */
    OF_URING,
    TO_READ, /* the descriptor's own */
    TO_WRITE,
};

/* The calls that a stop fails with EINTR, or starts again with their whole timeout. */
static const struct wait {
    long number;
    enum timeout timeout;
    int argument;
    bool is_event_loop;
} waits[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, MILLISECONDS, 3, true},
#endif
    {SYS_epoll_pwait, MILLISECONDS, 3, true},
    {EPOLL_PWAIT2, POINTER, 3, true},
    {IO_URING_ENTER, OF_URING, 4, true},
    {SYS_io_getevents, POINTER, 4, true},
    {SYS_io_pgetevents, POINTER, 4, true},
    {SYS_rt_sigtimedwait, POINTER, 2},
    {SYS_semtimedop, POINTER, 3},
    {SYS_semop, NEVER},
    {SYS_read, TO_READ},
    {SYS_readv, TO_READ},
    {SYS_preadv2, TO_READ},
    {SYS_recvfrom, TO_READ},
    {SYS_recvmsg, TO_READ},
    {SYS_recvmmsg, TO_READ},
    {SYS_accept, TO_READ},
    {SYS_accept4, TO_READ},
    {SYS_splice, TO_READ},
    {SYS_splice, TO_WRITE, 2},
    {SYS_write, TO_WRITE},
    {SYS_writev, TO_WRITE},
    {SYS_pwritev2, TO_WRITE},
    {SYS_sendto, TO_WRITE},
    {SYS_sendmsg, TO_WRITE},
    {SYS_sendmmsg, TO_WRITE},
    {SYS_sendfile, TO_WRITE},
    {SYS_connect, TO_WRITE},
};

static bool uring_has_timeout(pid_t tid, uint64_t flags, uint64_t argument) {
    uint64_t timeout = 1;
    if (!(flags & URING_HAS_ARGUMENT) || flags & URING_HAS_DEADLINE) return false;
    if (!(flags & URING_ARGUMENT_IS_REGISTERED))
        lp_fetch(tid, argument + URING_TIMEOUT_AT, &timeout, sizeof timeout);
    return timeout;
}

/* A socket fails with EINTR only if it has a timeout, which tells even where we may not ask it. */
static bool has_timeout(pid_t pid, pid_t tid, const struct wait *wait,
                        const struct lp_syscall *call) {
    uint64_t argument = call->arguments[wait->argument];
    switch (wait->timeout) {
    case NEVER: return false;
    case MILLISECONDS: return (int)argument >= 0;
    case POINTER: return argument;
    case OF_URING: return uring_has_timeout(tid, call->arguments[3], argument);
    default: break;
    }
    struct lp_channel channel = lp_channel_of(pid, tid, (int)argument);
    return (channel.is_socket && call->result == -EINTR) ||
           (wait->timeout == TO_READ ? channel.read_timeout : channel.write_timeout);
}

static const struct wait *timed_wait(pid_t pid, pid_t tid, const struct lp_syscall *call) {
    for (const struct wait *wait = waits; wait < waits + LP_COUNT(waits); wait++)
        if (wait->number == call->number && has_timeout(pid, tid, wait, call)) return wait;
    return NULL;
}

static bool is_listed(long number) {
    for (size_t i = 0; i < LP_COUNT(waits); i++)
        if (waits[i].number == number) return true;
    return false;
}

enum lp_stop_cost lp_cost_of_stop(pid_t pid, pid_t tid, const struct lp_syscall *call) {
    enum lp_transfer transfer = lp_transfer_of(pid, tid, call);
    if (transfer != LP_NO_TRANSFER)
        return transfer == LP_TRANSFER_GOES_ON ? LP_COSTS_LITTLE : LP_COSTS_DATA;
    const struct wait *wait = timed_wait(pid, tid, call);
    return !wait ? LP_COSTS_NOTHING : wait->is_event_loop ? LP_COSTS_LITTLE : LP_COSTS_ERROR;
}

/* A transfer that was awake and has moved nothing has only just begun, so all its time is left. */
static bool can_repeat(pid_t pid, pid_t tid, bool was_asleep, const struct lp_syscall *call) {
    return !timed_wait(pid, tid, call) ||
           (!was_asleep && lp_transfer_of(pid, tid, call) != LP_NO_TRANSFER);
}

bool lp_would_go_on(pid_t pid, pid_t tid, bool was_asleep, const struct lp_position *position) {
    const struct lp_syscall *call = &position->call;
    struct lp_rest rest;
    if (position->syscall >= 0) return false;
    if (call->result > 0) return lp_transfer_rest(pid, tid, position, was_asleep, &rest);
    return is_listed(call->number) && call->result == -EINTR &&
           can_repeat(pid, tid, was_asleep, call);
}

void lp_mend_call(pid_t pid, pid_t tid, uint64_t room, bool was_asleep,
                  struct lp_position *position) {
    const struct lp_syscall *call = &position->call;
    struct lp_rest rest;
    if (call->result > 0) {
        if (position->syscall < 0 && lp_transfer_rest(pid, tid, position, was_asleep, &rest) &&
            lp_machine_finish(tid, room, *call, &rest))
            position->syscall = call->number;
    } else if (is_listed(call->number) && (call->result == -EINTR || position->syscall >= 0)) {
        bool repeat = can_repeat(pid, tid, was_asleep, call);
        if (repeat == (call->result == -EINTR)) lp_machine_repeat(tid, call, repeat);
        position->syscall = call->number;
    }
}

void lp_deduct_pause(pid_t tid, const struct lp_position *position, uint64_t pause) {
    uint64_t address = 0, unit = 1, left[2]; /* seconds, and units */
    switch (position->call.result == -EINTR ? -1 : position->syscall) {
#ifdef SYS_select
    case SYS_select: unit = LP_US; __attribute__((fallthrough));
#endif
    case SYS_pselect6: address = position->call.arguments[4]; break;
    case SYS_ppoll: address = position->call.arguments[2]; break;
    default: return;
    }
    if (!address || !lp_fetch(tid, address, left, sizeof left) || left[0] > UINT32_MAX) return;
    uint64_t time = left[0] * LP_SECOND + left[1] * unit;
    time -= LP_MIN(time, pause);
    lp_store(tid, address, (uint64_t[]){time / LP_SECOND, time % LP_SECOND / unit}, sizeof left);
}
