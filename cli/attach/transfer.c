#include "cli/attach/transfer.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cli/attach/channel.h"
#include "cli/process/procfs.h"
#include "src/wire/stamp.h"

#define MOST_BYTES UINT64_C(0x7ffff000) /* that the kernel moves in one call */

/* A transfer with a timeout may have run out of time just as we stopped it. So it goes on only if
 * the other end moves within this share of the timeout. */
#define GRACE_SHARE 10
#define LONGEST_GRACE LP_SECOND

enum shape { BUFFER, VECTOR, MESSAGE, MESSAGES, FROM_FILE };

static const struct kind {
    long number;
    enum shape shape;
    int size;  /* the argument that has it; a buffer is the one before */
    int flags; /* the argument that has a socket's, or 0 */
    bool receives;
    bool never_waits; /* and has no channel as its first argument */
} kinds[] = {
    {SYS_write, BUFFER, 2},
    {SYS_writev, VECTOR},
    {SYS_pwritev2, VECTOR},
    {SYS_sendfile, FROM_FILE, 3},
    {SYS_sendto, BUFFER, 2, 3},
    {SYS_sendmsg, MESSAGE, .flags = 2},
    {SYS_sendmmsg, MESSAGES, .flags = 3},
    {SYS_read, BUFFER, 2, .receives = true},
    {SYS_pread64, BUFFER, 2, .receives = true},
    {SYS_readv, VECTOR, .receives = true},
    {SYS_preadv, VECTOR, .receives = true},
    {SYS_preadv2, VECTOR, .receives = true},
    {SYS_recvfrom, BUFFER, 2, 3, true},
    {SYS_recvmsg, MESSAGE, .flags = 2, true},
    {SYS_recvmmsg, MESSAGES, .flags = 3, true},
    {SYS_getrandom, BUFFER, 1, .never_waits = true},
    {SYS_copy_file_range, FROM_FILE, 4, .never_waits = true},
};

struct transfer {
    const struct kind *kind;
    struct lp_channel channel;
    uint64_t flags;
    uint64_t enough;       /* the bytes with which it returns, if it asked for as many */
    uint64_t timeout;      /* in nanoseconds, or 0 */
    bool is_filtered;      /* by seccomp, which may allow no other call than the program's own */
    struct msghdr message; /* for a vector too */
};

/* What the steps point to, on the thread's stack. The program's own vector is left alone, and may
 * be too large to copy. So one step moves the rest of an element, and another those after it. */
struct operands {
    struct iovec element;
    struct msghdr messages[2];
    struct pollfd ready;
    struct timespec grace;
};

static const struct kind *kind_of(long number) {
    for (const struct kind *kind = kinds; kind < kinds + LP_COUNT(kinds); kind++)
        if (kind->number == number) return kind;
    return NULL;
}

static bool must_not_wait(const struct transfer *transfer, const struct lp_syscall *call) {
    bool has_file_flags = call->number == SYS_preadv2 || call->number == SYS_pwritev2;
    return transfer->flags & MSG_DONTWAIT || (has_file_flags && call->arguments[5] & RWF_NOWAIT);
}

/* How much the call moves before it returns, unless a signal comes. 1 or less is never cut short.
 */
static uint64_t enough_for(const struct transfer *transfer, const struct lp_syscall *call) {
    const struct kind *kind = transfer->kind;
    const struct lp_channel *channel = &transfer->channel;
    if (kind->never_waits || channel->is_generator ||
        (kind->shape == FROM_FILE && channel->is_file))
        return MOST_BYTES;
    if (kind->shape == MESSAGES)
        return transfer->flags & MSG_WAITFORONE ? 1 : (unsigned)call->arguments[2];
    if (!channel->is_blocking_stream) return 0;
    return !kind->receives || transfer->flags & MSG_WAITALL ? MOST_BYTES : channel->least_read;
}

/* The kernel overwrites the size of the room for control data, so no more could be received. */
static bool can_go_on(const struct transfer *transfer) {
    return transfer->kind->shape != MESSAGES &&
           !(transfer->flags & (MSG_OOB | MSG_PEEK | MSG_ZEROCOPY)) &&
           !(transfer->kind->receives && transfer->message.msg_control);
}

/* Where a read waits for a least number of bytes, ppoll would wait for that many more. */
static bool can_poll(const struct transfer *transfer) {
    return transfer->channel.is_blocking_stream && !transfer->channel.is_hidden &&
           !transfer->is_filtered && (transfer->timeout || transfer->enough == MOST_BYTES);
}

static enum lp_transfer examine(pid_t pid, pid_t tid, const struct lp_syscall *call,
                                struct transfer *transfer) {
    const struct kind *kind = kind_of(call->number);
    const uint64_t *arguments = call->arguments;
    const struct lp_channel *channel = &transfer->channel;
    if (!kind) return LP_NO_TRANSFER;
    *transfer = (struct transfer){kind, .flags = kind->flags ? arguments[kind->flags] : 0};
    if (must_not_wait(transfer, call)) return LP_NO_TRANSFER;
    if (!kind->never_waits) transfer->channel = lp_channel_of(pid, tid, (int)arguments[0]);
    transfer->enough = enough_for(transfer, call);
    if (transfer->enough <= 1 || (kind->size && arguments[kind->size] <= 1)) return LP_NO_TRANSFER;
    if (kind->shape == VECTOR)
        transfer->message =
            (struct msghdr){.msg_iov = (struct iovec *)arguments[1], .msg_iovlen = arguments[2]};
    if (kind->shape == MESSAGE &&
        !lp_fetch(tid, arguments[1], &transfer->message, sizeof transfer->message))
        return LP_TRANSFER_ENDS;
    if (!can_go_on(transfer)) return LP_TRANSFER_ENDS;
    if (!channel->is_blocking_stream) return LP_TRANSFER_GOES_ON;
    transfer->timeout = kind->receives ? channel->read_timeout : channel->write_timeout;
    transfer->is_filtered = lp_status_field(tid, "Seccomp") > 0;
    return can_poll(transfer) && !transfer->timeout ? LP_TRANSFER_GOES_ON
                                                    : LP_TRANSFER_GOES_ON_IF_AWAKE;
}

enum lp_transfer lp_transfer_of(pid_t pid, pid_t tid, const struct lp_syscall *call) {
    struct transfer transfer;
    return examine(pid, tid, call, &transfer);
}

/* The rest of a transfer, while its steps are chosen. */
struct plan {
    const struct transfer *transfer;
    struct lp_rest *rest;     /* its `stack` is where the operands will be */
    struct lp_rest_step call; /* the program's own, to be given what is left */
    struct operands operands;
    bool polls;
};

static void add_step(struct plan *plan, struct lp_rest_step step) {
    plan->rest->steps[plan->rest->count++] = step;
}

/* Any handler ends a transfer that has moved a byte. But a new call that has moved none is started
 * again after a handler with SA_RESTART. So we wait for the first byte in ppoll, which never is. */
static void add_poll(struct plan *plan) {
    const struct transfer *transfer = plan->transfer;
    uint64_t grace = LP_MIN(transfer->timeout / GRACE_SHARE, LONGEST_GRACE);
    uint64_t place = plan->rest->stack;
    if (!plan->polls) return;
    plan->operands.ready =
        (struct pollfd){(int)plan->call.arguments[0], transfer->kind->receives ? POLLIN : POLLOUT};
    plan->operands.grace =
        (struct timespec){(time_t)(grace / LP_SECOND), (long)(grace % LP_SECOND)};
    add_step(plan, (struct lp_rest_step){SYS_ppoll,
                                         {place + offsetof(struct operands, ready), 1,
                                          grace ? place + offsetof(struct operands, grace) : 0},
                                         .whole = 1});
}

/* A socket raises SIGPIPE only in a call that has sent nothing, which the whole has not. */
static struct lp_rest_step call_for_rest(const struct transfer *transfer,
                                         const struct lp_syscall *call) {
    const struct kind *kind = transfer->kind;
    struct lp_rest_step step = {(uint64_t)call->number, .counted = UINT64_MAX};
    uint64_t flags = (transfer->flags & ~(uint64_t)MSG_FASTOPEN) | MSG_NOSIGNAL;
    memcpy(step.arguments, call->arguments, sizeof step.arguments);
    if (transfer->channel.is_socket && !kind->receives && kind->shape != FROM_FILE &&
        (kind->flags || !transfer->is_filtered)) {
        step.number = kind->shape == BUFFER ? SYS_sendto : SYS_sendmsg;
        step.arguments[kind->shape == BUFFER ? 3 : 2] = flags;
    }
    if (step.number == SYS_sendto || step.number == SYS_recvfrom)
        step.arguments[4] = step.arguments[5] = 0; /* no address */
    return step;
}

/* In a file, the kernel has advanced the offset. */
static bool add_buffer(struct plan *plan) {
    const struct kind *kind = plan->transfer->kind;
    struct lp_rest_step step = plan->call;
    uint64_t done = plan->rest->done;
    uint64_t size = LP_MIN(step.arguments[kind->size], plan->transfer->enough);
    step.arguments[kind->size] = size - done;
    if (kind->shape == BUFFER) step.arguments[kind->size - 1] += done;
    add_step(plan, step);
    return done < size;
}

/* `whole` is the result after which the next step follows, or 0. */
static void add_message(struct plan *plan, size_t index, struct msghdr message, uint64_t whole) {
    struct lp_rest_step step = plan->call;
    plan->operands.messages[index] = message;
    if (step.number == SYS_sendmsg || step.number == SYS_recvmsg) {
        step.arguments[1] =
            plan->rest->stack + offsetof(struct operands, messages) + index * sizeof message;
    } else {
        step.arguments[1] = (uint64_t)message.msg_iov;
        step.arguments[2] = message.msg_iovlen;
    }
    step.whole = whole;
    add_step(plan, step);
}

/* Returns false if no byte is left. */
static bool add_vector(struct plan *plan, pid_t tid) {
    static struct iovec vector[IOV_MAX];
    const struct transfer *transfer = plan->transfer;
    struct iovec *own = transfer->message.msg_iov;
    size_t count = transfer->message.msg_iovlen, at = 0;
    uint64_t done = plan->rest->done, wanted = transfer->enough - done;
    if (count > IOV_MAX || !lp_fetch(tid, (uint64_t)own, vector, count * sizeof *vector))
        return false;
    while (count && !vector[count - 1].iov_len) count--;
    while (at < count && done >= vector[at].iov_len) done -= vector[at++].iov_len;
    if (at == count) return false;
    size_t size = LP_MIN(vector[at].iov_len - done, wanted), later = count - at - 1;
    bool has_more = later && transfer->enough == MOST_BYTES;
    plan->operands.element = (struct iovec){(char *)vector[at].iov_base + done, size};
    add_message(plan, 0, (struct msghdr){.msg_iov = (void *)plan->rest->stack, .msg_iovlen = 1},
                has_more ? size : 0);
    if (!has_more) return true;
    if (transfer->kind->receives) add_poll(plan);
    add_message(plan, 1, (struct msghdr){.msg_iov = own + at + 1, .msg_iovlen = later}, 0);
    return true;
}

/* ppoll wants more free room than a sender needs to go on. So a sender polls only where it would
 * have slept: not between two elements, nor in a sendfile that was stopped between two pieces. */
bool lp_transfer_rest(pid_t pid, pid_t tid, const struct lp_position *position, bool was_asleep,
                      struct lp_rest *rest) {
    struct transfer transfer;
    uint64_t done = (uint64_t)position->call.result;
    enum lp_transfer outlook = examine(pid, tid, &position->call, &transfer);
    bool goes_on =
        outlook == LP_TRANSFER_GOES_ON || (outlook == LP_TRANSFER_GOES_ON_IF_AWAKE && !was_asleep);
    if (!goes_on || done >= transfer.enough) return false;
    struct plan plan = {&transfer, rest, call_for_rest(&transfer, &position->call)};
    plan.polls = can_poll(&transfer) &&
                 (transfer.kind->shape != FROM_FILE || was_asleep || transfer.timeout);
    *rest = (struct lp_rest){
        .done = done, .stack = (position->sp - LP_RED_ZONE - sizeof plan.operands) & -UINT64_C(16)};
    add_poll(&plan);
    return (transfer.kind->size ? add_buffer(&plan) : add_vector(&plan, tid)) &&
           lp_store_on_stack(tid, rest->stack, &plan.operands, sizeof plan.operands);
}
