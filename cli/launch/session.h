/* session.h: runs a command and records it. It takes over the signals, children and descriptors of
 * the calling process for good; cli/launch/trial.h is for a caller that has more to do. */
#ifndef LP_LAUNCH_SESSION_H
#define LP_LAUNCH_SESSION_H

#include "cli/launch/child.h"
#include "cli/options/options.h"

/* All zeros is `luaprof run`. */
struct lp_session_setup {
    int scratch; /* an empty file to record into, in place of the files that the options name */
    struct lp_streams streams;
};

struct lp_session_end {
    int wait_status;
    bool has_recording;
};

/* The command is the options' operands. Returns once it has ended. If it cannot be started, this
 * complains and exits with 125, 126, 127 or lp_failure_status. */
struct lp_session_end lp_session_run(const struct lp_options *options,
                                     struct lp_session_setup setup);

#endif
