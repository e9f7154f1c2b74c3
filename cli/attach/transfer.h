/* transfer.h: the calls that a stop cuts short, so that they return only the bytes moved so far.
 *
 * They are blocking writes to a stream, reads that wait for more than one byte, and large copies in
 * which the kernel looks for signals, such as a read of /dev/urandom.
 */
#ifndef LP_ATTACH_TRANSFER_H
#define LP_ATTACH_TRANSFER_H

#include "cli/attach/machine.h"

enum lp_transfer {
    LP_NO_TRANSFER,
    LP_TRANSFER_GOES_ON,
    /* A second call would move the bytes, but might wait differently: its timeout would begin
     * again, or a handler would not end it. We make one only for a thread that was awake at the
     * stop. */
    LP_TRANSFER_GOES_ON_IF_AWAKE,
    LP_TRANSFER_ENDS, /* a second call would not do the same */
};

/* What a stop would do to a call that has not returned. */
enum lp_transfer lp_transfer_of(pid_t pid, pid_t tid, const struct lp_syscall *call);

/* Whether a stopped thread's call was cut short and can go on. If so, puts what the rest needs on
 * its stack. */
bool lp_transfer_rest(pid_t pid, pid_t tid, const struct lp_position *position, bool was_asleep,
                      struct lp_rest *rest);

#endif
