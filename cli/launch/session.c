#include "cli/launch/session.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/io/descriptors.h"
#include "cli/io/message.h"
#include "cli/launch/library.h"
#include "cli/launch/relay.h"
#include "cli/live/live.h"
#include "cli/process/program.h"
#include "cli/results/results.h"
#include "cli/serve/serve.h"
#include "cli/web/outpost.h"
#include "src/record/writer.h"
#include "src/wire/stamp.h"

/* A program that lives this long has started, even if it never loads the library. */
#define STARTED_AFTER (200 * LP_MS)

struct session {
    const struct lp_options *options;
    const struct lp_session_setup *setup;
    struct lp_collector *collector;
    struct lp_tick_loop loop;
    uint64_t began; /* when the command was let go; monotonic */
    struct lp_relay relay;
    struct lp_results results;
    struct lp_live *live;
};

static _Noreturn void abandon(struct session *session, enum lp_exit status) {
    lp_results_close(&session->results);
    _exit(status);
}

static void watch(struct session *session, struct lp_child *child, bool is_privileged) {
    enum lp_scheduler_choice choice = session->options->scheduler;
    if (is_privileged && choice == LP_CHOOSE_AUTO)
        choice = LP_CHOOSE_PROC; /* exec would end perf */
    int error = lp_collector_watch(session->collector, child->pid, choice);
    if (!error) return;
    lp_complain(
        "--scheduler perf: the kernel refuses perf events (%s); use --scheduler proc, or see "
        "'luaprof doctor'",
        strerror(error));
    lp_child_cancel(child);
    abandon(session, LP_EXIT_RUN);
}

static bool open_results(struct session *session, pid_t pid) {
    int scratch = session->setup->scratch;
    if (!scratch)
        return lp_results_open(&session->results, session->options, session->options->operands[0],
                               pid);
    lp_results_borrow(&session->results, scratch);
    return true;
}

static void start(struct session *session, const char *library) {
    char *const *command = session->options->operands;
    char *program = lp_program_find(command[0]);
    char *obstacle = program ? lp_program_obstacle(program) : NULL;
    const char *pools = lp_collector_pools(session->collector);
    if (!obstacle && !pools[0])
        obstacle = lp_copy("No memory can be shared with the program, so only its threads' states "
                           "are recorded. `luaprof doctor` tells why.");
    if (program && !obstacle) lp_collector_search_program(session->collector, program);
    struct lp_inheritance inheritance = {.streams = session->setup->streams};
    lp_relay_prepare(&session->relay, &inheritance);
    /* The loader of such a program would complain of the library. */
    if (!pools[0] ||
        (program && (lp_program_is_32_bit(program) || lp_program_has_other_libc(program))))
        library = NULL;
    struct lp_child child = lp_child_fork(command, library, pools, &inheritance);
    if (!open_results(session, child.pid)) {
        lp_child_cancel(&child);
        abandon(session, LP_EXIT_RUN);
    }
    lp_relay_start(&session->relay, child.pid);
    lp_raise_descriptor_limit();
    watch(session, &child, program && lp_program_is_privileged(program));
    lp_collector_begin(session->collector, session->results.recording.fd, command,
                       session->relay.witness);
    lp_results_begin(&session->results, session->options, session->collector, &session->loop);
    if (obstacle) lp_collector_excuse(session->collector, obstacle);
    lp_recorder_flush(lp_collector_recorder(session->collector), 0); /* now the file opens */
    int error = lp_collector_error(session->collector);
    if (error) {
        lp_complain("cannot write %s: %s", session->results.recording.path, strerror(error));
        lp_child_cancel(&child);
        abandon(session, LP_EXIT_RUN);
    }
    lp_live_begin(session->live, session->collector, &session->results.recording);
    lp_serve_begin(&session->results.recording);
    if ((error = lp_child_release(&child))) {
        lp_complain("cannot run %s: %s", command[0],
                    error == ENOENT && program ? "its interpreter was not found" : strerror(error));
        abandon(session, error == ENOENT ? LP_EXIT_NOT_FOUND : LP_EXIT_CANNOT_EXECUTE);
    }
    lp_drop_inherited_descriptors();
    free(obstacle);
    free(program);
}

static bool is_alone(const struct session *session) {
    return session->relay.alone || lp_has_only_outposts();
}

static bool is_over(const struct session *session) {
    const struct lp_relay *relay = &session->relay;
    return relay->ended &&
           (!session->options->wait_children || is_alone(session) || relay->interrupted);
}

static void check_for_end(void *session, struct lp_round *round) {
    round->is_last = is_over(session);
}

static void relay_signals(void *context, struct lp_round *round) {
    struct session *session = context;
    lp_relay_wait(&session->relay, round->wake);
}

/* An earlier recording of the name is replaced only once the command has started. */
static void keep_once_started(void *context, struct lp_round *round) {
    struct session *session = context;
    if (lp_collector_has_contact(session->collector) || round->now > session->began + STARTED_AFTER)
        lp_results_keep(&session->results);
}

static void record(struct session *session) {
    session->began = lp_monotonic();
    lp_tick_loop_add(&session->loop, (struct lp_chore){session, keep_once_started});
    lp_tick_loop_run(&session->loop, session->collector,
                     (struct lp_driver){session, check_for_end, relay_signals},
                     session->options->duration);
}

/* The loader ends with status 127 when a library is missing. That run has not started either. */
static bool has_started(const struct session *session) {
    const struct lp_relay *relay = &session->relay;
    return session->results.is_kept || lp_collector_has_contact(session->collector) ||
           !relay->ended || !WIFEXITED(relay->wait_status) ||
           WEXITSTATUS(relay->wait_status) != LP_EXIT_NOT_FOUND;
}

static bool finish(struct session *session) {
    const struct lp_relay *relay = &session->relay;
    if (!has_started(session)) abandon(session, LP_EXIT_NOT_FOUND);
    if (relay->ended && !is_alone(session))
        lp_collector_warn(
            session->collector, "Processes were left running when the recording ended. %s",
            session->options->wait_children ? "They go on unrecorded."
                                            : "To follow a daemon, use --wait-children.");
    const int *wait_status = relay->ended ? &relay->wait_status : NULL;
    int error = lp_tick_loop_finish(&session->loop, session->collector, wait_status);
    session->live = NULL;
    lp_results_keep(&session->results);
    return lp_results_finish(&session->results, session->options, error);
}

struct lp_session_end lp_session_run(const struct lp_options *options,
                                     struct lp_session_setup setup) {
    struct session session = {.options = options, .setup = &setup};
    char *problem;
    lp_reserve_standard_descriptors();
    session.live = lp_live_open(options, &session.loop);
    lp_serve_open(options, &session.loop);
    char *library = lp_find_library(&problem);
    if (!library) lp_fail("%s", problem);
    session.collector = lp_collector_new();
    lp_collector_set_rate(session.collector, options->rate);
    lp_collector_set_memory_rate(session.collector, options->memory_rate);
    lp_collector_count_instructions(session.collector, options->count_instructions);
    start(&session, library);
    free(library);
    record(&session);
    bool kept = finish(&session);
    while (!is_over(&session)) lp_relay_wait(&session.relay, UINT64_MAX);
    return (struct lp_session_end){session.relay.wait_status, kept};
}
