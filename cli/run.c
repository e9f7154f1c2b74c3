/* run.c: luaprof run. */
#include "cli/io/message.h"
#include "cli/launch/session.h"

static int run(const struct lp_options *options) {
    if (!options->operands[0])
        lp_fail("run needs a command, as in 'luaprof run -- lua5.4 app.lua'");
    lp_exit_like(lp_session_run(options, (struct lp_session_setup){0}).wait_status);
}

const struct lp_command lp_run_command = {
    "run",
    "[--] COMMAND [ARG...]",
    "run a program, and record what its coroutines and threads do",
    "Runs COMMAND, and records it and the processes that it starts. Writes the recording "
    "NAME.luaprof and the statemap NAME.json, then prints a summary on standard error. Ends as "
    "COMMAND did; its own failures to start are 125, 126 (cannot execute) and 127 (not found).",
    LP_RECORD_OPTIONS | LP_RUN_OPTIONS | LP_ANALYSE_OPTIONS,
    run};
