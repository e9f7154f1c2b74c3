/* trial.h: runs a command into a recording, for a command of ours that then judges it.
 *
 * Each trial is recorded by a process of its own, so it leaves nothing behind in the caller, and
 * every command starts with the same signals and limits.
 */
#ifndef LP_LAUNCH_TRIAL_H
#define LP_LAUNCH_TRIAL_H

#include "cli/io/input.h"
#include "cli/launch/child.h"
#include "cli/options/options.h"

struct lp_trial_setup {
    char **command; /* ends in NULL */
    /* Writes the recording and the statemap as `run -q` does. Without it nothing is left on disk,
     * and the options must not ask for the flight recorder. */
    bool keeps_files;
    bool is_silent;            /* those of `streams` that are 0 become /dev/null */
    struct lp_streams streams; /* open them close-on-exec */
};

/* Takes the RECORD options. Returns NULL, and `input` is for lp_input_close; or, if the command
 * failed or did not start, why that allows no verdict, for the caller to free.
 *
 * It does not return if luaprof itself cannot record (status 2). Nor does it after Ctrl-C or
 * another signal to end: once the command has ended, that signal ends this process. So hold no
 * temporary file across the call. */
char *lp_trial_run(const struct lp_options *options, struct lp_trial_setup setup,
                   struct lp_input *input);

#endif
