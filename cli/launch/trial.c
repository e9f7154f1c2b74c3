#include "cli/launch/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/io/descriptors.h"
#include "cli/io/message.h"
#include "cli/launch/session.h"
#include "cli/results/results.h"
#include "src/gate/soundness.h"

static int open_scratch(void) {
    int fd = lp_output_scratch();
    if (fd < 0) lp_fail("cannot make a temporary file: %s", strerror(errno));
    return fd;
}

static struct lp_streams silenced(struct lp_streams streams) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0) lp_fail("cannot open /dev/null: %s", strerror(errno));
    return (struct lp_streams){streams.input ? streams.input : null,
                               streams.output ? streams.output : null,
                               streams.errors ? streams.errors : null};
}

/* A signal that our caller ignores, as nohup does, asks for nothing. */
static sigset_t awaited_signals(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (size_t i = 0; i < LP_COUNT(endings); i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, endings[i]);
    }
    return set;
}

/* Returns the first signal that asked us to end, or 0. What the terminal sends has reached the
 * command already. */
static int await(pid_t recorder, const sigset_t *signals, int *status) {
    int ending = 0;
    for (siginfo_t info; waitpid(recorder, status, WNOHANG) == 0;) {
        int number = sigwaitinfo(signals, &info);
        if (number <= 0 || number == SIGCHLD) continue;
        if (info.si_code != SI_KERNEL || number == SIGHUP) kill(recorder, number);
        if (!ending) ending = number;
    }
    return ending;
}

static void restore(const struct lp_inheritance *before) {
    sigaction(SIGCHLD, &before->child_action, NULL);
    sigprocmask(SIG_SETMASK, &before->mask, NULL);
}

/* Returns the recorder's own status. If that is 0, it has set `*end`, which is shared memory. */
static int record_apart(const struct lp_options *options, struct lp_session_setup setup,
                        bool is_silent, struct lp_session_end *end) {
    struct lp_inheritance before;
    sigset_t signals = awaited_signals();
    int status = 0;
    fflush(NULL);
    sigprocmask(SIG_BLOCK, &signals, &before.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before.child_action);
    pid_t recorder = fork();
    if (recorder < 0) lp_fail("cannot start %s: %s", options->operands[0], strerror(errno));
    if (recorder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0); /* which it passes on to the command */
        restore(&before);
        if (is_silent) setup.streams = silenced(setup.streams);
        *end = lp_session_run(options, setup);
        _exit(0);
    }
    int ending = await(recorder, &signals, &status);
    if (ending) lp_exit_like(W_EXITCODE(0, ending));
    restore(&before);
    return status;
}

static char *failure_of(const char *program, int status, const struct lp_session_end *end) {
    if (WIFSIGNALED(status))
        return lp_format("The recording is cut off: its recorder was ended by signal %d.",
                         WTERMSIG(status));
    if (WEXITSTATUS(status) >= LP_EXIT_CANNOT_EXECUTE)
        return lp_format("The workload failed: %s could not be started.", program);
    if (WEXITSTATUS(status) || !end->has_recording) exit(LP_EXIT_USAGE); /* it has said why */
    return lp_workload_failure(end->wait_status);
}

char *lp_trial_run(const struct lp_options *options, struct lp_trial_setup setup,
                   struct lp_input *input) {
    struct lp_session_end *end =
        mmap(NULL, sizeof *end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    lp_must(end == MAP_FAILED ? NULL : end);
    lp_reserve_standard_descriptors();
    char *path = lp_results_path(options, setup.command[0], getpid());
    struct lp_session_setup session = {setup.keeps_files ? 0 : open_scratch(), setup.streams};
    struct lp_options own = *options;
    own.operands = setup.command;
    own.output = path;
    own.quiet = true;
    char *failure =
        failure_of(setup.command[0], record_apart(&own, session, setup.is_silent, end), end);
    if (failure && session.scratch)
        close(session.scratch);
    else if (session.scratch)
        *input = (struct lp_input){lp_copy("a temporary recording"), {.fd = session.scratch}};
    else if (!failure)
        *input = lp_input_open((char *[]){path, NULL});
    munmap(end, sizeof *end);
    free(path);
    return failure;
}
