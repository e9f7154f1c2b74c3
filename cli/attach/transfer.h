/* transfer.h: the calls that wait until they have moved all their bytes, and so are cut short by a
 * stop: blocking writes to a stream, and receives with MSG_WAITALL. */
#ifndef LP_ATTACH_TRANSFER_H
#define LP_ATTACH_TRANSFER_H

#include "cli/attach/machine.h"

enum lp_transfer {
    LP_NO_TRANSFER,
    LP_TRANSFER_GOES_ON,
    LP_TRANSFER_ENDS, /* a second call would not do the same */
};

/* What a stop would do to a call that has not returned. */
enum lp_transfer lp_transfer_of(pid_t pid, pid_t tid, const struct lp_syscall *call);

/* Whether a stopped thread's call was cut short and can go on. If so, puts what the rest needs on
 * its stack. */
bool lp_transfer_rest(pid_t pid, pid_t tid, const struct lp_position *position,
                      struct lp_rest *rest);

#endif
