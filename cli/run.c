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
    "run a program, and tell where its time and memory went",
    "Runs COMMAND, and records it and the processes that it starts. When it ends, luaprof prints a "
    "summary on standard error. It also writes the recording NAME.luaprof, which the other "
    "commands read, and NAME.json, a statemap (a timeline of threads and coroutines). The exit "
    "status is COMMAND's. If that cannot start, it is 126 (cannot execute), 127 (not found) or 125 "
    "(any other cause).",
    LP_RECORD_OPTIONS | LP_RUN_OPTIONS | LP_ANALYSE_OPTIONS,
    run};
