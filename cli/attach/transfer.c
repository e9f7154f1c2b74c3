#include "cli/attach/transfer.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cli/attach/channel.h"
#include "cli/process/procfs.h"

#define MOST_BYTES UINT64_C(0x7ffff000) /* that the kernel moves in one call */

/* What the second argument is. */
enum shape { BUFFER, VECTOR, MESSAGE, MESSAGES, SOURCE_FILE };

static const struct kind {
    long number;
    enum shape shape;
    int flags; /* the argument that has them, or 0 */
    bool receives;
} kinds[] = {
    {SYS_write, BUFFER},
    {SYS_writev, VECTOR},
    {SYS_pwritev2, VECTOR},
    {SYS_sendfile, SOURCE_FILE},
    {SYS_sendto, BUFFER, 3},
    {SYS_sendmsg, MESSAGE, 2},
    {SYS_sendmmsg, MESSAGES, 3},
    {SYS_recvfrom, BUFFER, 3, true},
    {SYS_recvmsg, MESSAGE, 2, true},
    {SYS_recvmmsg, MESSAGES, 3, true},
};

struct transfer {
    const struct kind *kind;
    struct lp_channel channel;
    uint64_t flags;
    struct msghdr message; /* for a vector too */
};

/* The program's own vector is left alone, and may be too large to copy to its stack. So the first
 * step is the rest of one element, and the second is the elements after that. */
struct steps {
    struct iovec element;
    struct msghdr messages[2];
};

static bool waits_for_all(const struct transfer *transfer, const struct lp_syscall *call) {
    const struct kind *kind = transfer->kind;
    if (transfer->flags & MSG_DONTWAIT) return false;
    if (kind->shape == MESSAGES)
        return (unsigned)call->arguments[2] > 1 && !(transfer->flags & MSG_WAITFORONE);
    return !kind->receives || transfer->flags & MSG_WAITALL;
}

/* The kernel overwrites the size of the room for control data, so no more could be received. */
static bool can_go_on(const struct transfer *transfer) {
    if (transfer->kind->shape == MESSAGES || transfer->flags & (MSG_OOB | MSG_PEEK | MSG_ZEROCOPY))
        return false;
    return transfer->kind->receives
               ? !transfer->channel.has_read_timeout && !transfer->message.msg_control
               : !transfer->channel.has_write_timeout;
}

static enum lp_transfer examine(pid_t pid, pid_t tid, const struct lp_syscall *call,
                                struct transfer *transfer) {
    const struct kind *kind = kinds;
    const uint64_t *arguments = call->arguments;
    while (kind->number != call->number)
        if (++kind == kinds + LP_COUNT(kinds)) return LP_NO_TRANSFER;
    *transfer = (struct transfer){kind, .flags = kind->flags ? arguments[kind->flags] : 0};
    if (!waits_for_all(transfer, call)) return LP_NO_TRANSFER;
    transfer->channel = lp_channel_of(pid, tid, (int)arguments[0]);
    if (!transfer->channel.is_blocking_stream && kind->shape != MESSAGES) return LP_NO_TRANSFER;
    if (kind->shape == VECTOR)
        transfer->message =
            (struct msghdr){.msg_iov = (struct iovec *)arguments[1], .msg_iovlen = arguments[2]};
    if (kind->shape == MESSAGE &&
        !lp_fetch(tid, arguments[1], &transfer->message, sizeof transfer->message))
        return LP_TRANSFER_ENDS;
    return can_go_on(transfer) ? LP_TRANSFER_GOES_ON : LP_TRANSFER_ENDS;
}

enum lp_transfer lp_transfer_of(pid_t pid, pid_t tid, const struct lp_syscall *call) {
    struct transfer transfer;
    return examine(pid, tid, call, &transfer);
}

/* `place` is where the steps will be in the process. Returns false if no byte is left. */
static bool split_vector(pid_t tid, const struct msghdr *whole, uint64_t done, uint64_t place,
                         struct steps *steps) {
    static struct iovec vector[IOV_MAX];
    size_t count = whole->msg_iovlen, at = 0;
    if (count > IOV_MAX || !lp_fetch(tid, (uint64_t)whole->msg_iov, vector, count * sizeof *vector))
        return false;
    while (count && !vector[count - 1].iov_len) count--;
    while (at < count && done >= vector[at].iov_len) done -= vector[at++].iov_len;
    if (at == count) return false;
    *steps = (struct steps){{(char *)vector[at].iov_base + done, vector[at].iov_len - done},
                            {{.msg_iov = (struct iovec *)place, .msg_iovlen = 1},
                             {.msg_iov = whole->msg_iov + at + 1, .msg_iovlen = count - at - 1}}};
    return true;
}

static bool rest_of_vector(pid_t tid, const struct transfer *transfer, struct lp_rest *rest) {
    struct steps steps;
    uint64_t place = rest->stack = (rest->stack - sizeof steps) & -UINT64_C(16);
    if (!split_vector(tid, &transfer->message, rest->done, place, &steps)) return false;
    for (size_t i = 0; i < LP_COUNT(rest->steps); i++) {
        const struct msghdr *message = &steps.messages[i];
        uint64_t address = place + offsetof(struct steps, messages) + i * sizeof *message;
        bool is_message = rest->number == SYS_sendmsg || rest->number == SYS_recvmsg;
        rest->steps[i][0] = is_message ? address : (uint64_t)message->msg_iov;
        rest->steps[i][1] = is_message ? transfer->flags : message->msg_iovlen;
    }
    rest->first_size = steps.messages[1].msg_iovlen ? steps.element.iov_len : 0;
    return lp_store(tid, place, &steps, sizeof steps);
}

/* A socket raises SIGPIPE only in a call that has sent nothing, which the whole has not. A seccomp
 * filter may allow no other call than the program's own. */
static void avoid_sigpipe(pid_t tid, struct transfer *transfer, struct lp_rest *rest) {
    const struct kind *kind = transfer->kind;
    if (!transfer->channel.is_socket || kind->receives || kind->shape == SOURCE_FILE) return;
    transfer->flags = (transfer->flags & ~(uint64_t)MSG_FASTOPEN) | MSG_NOSIGNAL;
    if (kind->flags || lp_status_field(tid, "Seccomp") <= 0)
        rest->number = kind->shape == BUFFER ? SYS_sendto : SYS_sendmsg;
}

bool lp_transfer_rest(pid_t pid, pid_t tid, const struct lp_position *position,
                      struct lp_rest *rest) {
    const uint64_t *arguments = position->call.arguments, done = (uint64_t)position->call.result;
    struct transfer transfer;
    if (done >= MOST_BYTES || examine(pid, tid, &position->call, &transfer) != LP_TRANSFER_GOES_ON)
        return false;
    *rest = (struct lp_rest){position->call.number, .fourth = arguments[3], .done = done,
                             .stack = position->sp - LP_RED_ZONE};
    avoid_sigpipe(tid, &transfer, rest);
    switch (transfer.kind->shape) {
    case BUFFER:
        rest->steps[0][0] = arguments[1] + done;
        rest->steps[0][1] = LP_MIN(arguments[2], MOST_BYTES) - done;
        rest->fourth = transfer.flags;
        return done < arguments[2];
    case SOURCE_FILE: /* the kernel has advanced the offset */
        memcpy(rest->steps[0], arguments + 1, sizeof rest->steps[0]);
        rest->fourth = LP_MIN(arguments[3], MOST_BYTES) - done;
        return done < arguments[3];
    default: return rest_of_vector(tid, &transfer, rest);
    }
}
