/* doctor.c: luaprof doctor: what will be seen and what not, before a run finds out. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "cli/io/message.h"
#include "cli/options/options.h"
#include "cli/process/program.h"

static int run(const struct lp_options *options) {
    const char *subject = options->operands[0];
    if (subject && options->operands[1])
        lp_fail("doctor looks at one program or process: '%s' is a second", options->operands[1]);
    if (subject && subject[0] && !subject[strspn(subject, "0123456789")]) {
        long pid = strtol(subject, NULL, 10);
        if (pid <= 0 || pid > INT_MAX || (kill((pid_t)pid, 0) != 0 && errno == ESRCH))
            lp_fail("there is no process %s", subject);
        lp_check_machine();
        lp_check_process((pid_t)pid);
    } else {
        char *path = subject ? lp_program_find(subject) : NULL;
        if (subject && !path) lp_fail("there is no program '%s'", subject);
        lp_check_machine();
        if (path) lp_check_program(path);
        free(path);
    }
    lp_finish_output();
    return 0;
}

const struct lp_command lp_doctor_command = {
    "doctor",
    "[PID | PROGRAM]",
    "tell what luaprof will see on this machine, and in a program",
    "Tells what luaprof will see and what not, on this machine and in a program or a running "
    "process, with the remedy for each gap. It neither runs the program nor stops the process.",
    LP_NO_OPTIONS,
    run};
