#include "cli/launch/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/io/descriptors.h"
#include "cli/io/message.h"
#include "src/wire/stamp.h"

#define WITNESS_PATIENCE_MS 1000

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

void lp_relay_prepare(struct lp_relay *relay, struct lp_inheritance *inheritance) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inheritance->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->child_action);
    *relay = (struct lp_relay){.signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)};
    sigemptyset(&relay->witnessed);
    if (relay->signals < 0) lp_fail("cannot watch for signals: %s", strerror(errno));
    /* Orphans stay our descendants, so that we may read their memory and can wait for them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

/* Whoever looks luaprof up by its command line, as pidof does, must not find the witness too: a
 * signal to both would pass for one to the group, and never reach the command. */
static void take_name(const char *name) {
    char block[4096];
    size_t size = 0;
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    for (ssize_t more; fd >= 0 && (more = read(fd, block, sizeof block)) > 0;) size += (size_t)more;
    if (fd >= 0) close(fd);
    if (size) strncpy(program_invocation_name, name, size - 1);
    prctl(PR_SET_NAME, name, 0, 0, 0);
}

static bool asks_to_stop(int number) {
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A SIGCONT discards a waiting stop and the reverse, so this one may have been discarded. */
static bool is_called_off(int number) {
    sigset_t later;
    sigpending(&later);
    if (asks_to_stop(number)) return sigismember(&later, SIGCONT);
    return number == SIGCONT && (sigismember(&later, SIGTSTP) || sigismember(&later, SIGTTIN) ||
                                 sigismember(&later, SIGTTOU));
}

enum witness_answer { NOT_SEEN, SEEN, CALLED_OFF };

/* Asked about a signal, it says whether it has one of that number waiting, and forgets it. */
static _Noreturn void be_witness(int channel) {
    take_name("signal-witness");
    dup2(channel, STDIN_FILENO);
    lp_close_from(STDOUT_FILENO);
    for (char number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t set = only(number);
        char answer = SEEN;
        if (sigtimedwait(&set, NULL, &(struct timespec){0, 0}) != number)
            answer = is_called_off(number) ? CALLED_OFF : NOT_SEEN;
        if (write(STDIN_FILENO, &answer, 1) != 1) break;
    }
    _exit(0);
}

void lp_relay_start(struct lp_relay *relay, pid_t command) {
    int ends[2];
    relay->command = command;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
    pid_t witness = fork();
    if (witness == 0) be_witness(ends[1]);
    close(ends[1]);
    relay->witness = witness > 0 ? witness : 0;
    relay->witness_channel = ends[0];
    /* Any answer shows that it has taken its name. No signal has the number 0. */
    char byte = 0;
    if (relay->witness && send(ends[0], &byte, 1, MSG_NOSIGNAL) == 1) recv(ends[0], &byte, 1, 0);
}

static void dismiss_witness(struct lp_relay *relay) {
    if (!relay->witness) return;
    kill(relay->witness, SIGKILL);
    waitpid(relay->witness, NULL, 0);
    relay->witness = 0;
}

/* A terminal signals the whole group. */
static bool is_from_keyboard(const struct signalfd_siginfo *info) {
    int number = (int)info->ssi_signo;
    return info->ssi_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGTSTP);
}

/* The witness may have lost it: to a later one that we hold too, or by taking two as one. */
static bool weigh_answer(struct lp_relay *relay, const struct signalfd_siginfo *info,
                         enum witness_answer answer) {
    int number = (int)info->ssi_signo;
    if (answer == SEEN) sigaddset(&relay->witnessed, number);
    return answer == SEEN || (answer == CALLED_OFF && is_called_off(number)) ||
           (is_from_keyboard(info) && sigismember(&relay->witnessed, number));
}

/* The kernel signals a group's newest member first, so the witness has it by the time we do. */
static bool went_to_group(struct lp_relay *relay, const struct signalfd_siginfo *info) {
    struct pollfd answer = {relay->witness_channel, POLLIN, 0};
    char byte = (char)info->ssi_signo;
    if (relay->witness && send(answer.fd, &byte, 1, MSG_NOSIGNAL) == 1 &&
        poll(&answer, 1, WITNESS_PATIENCE_MS) == 1 && read(answer.fd, &byte, 1) == 1)
        return weigh_answer(relay, info, (enum witness_answer)byte);
    dismiss_witness(relay);
    return info->ssi_code == SI_KERNEL && info->ssi_signo != SIGHUP;
}

static bool asks_to_end(int number) {
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static void pass_on(struct lp_relay *relay, const struct signalfd_siginfo *info) {
    int number = (int)info->ssi_signo;
    bool from_process = info->ssi_code <= 0;
    if (number == SIGCHLD || (from_process && (pid_t)info->ssi_pid == getpid())) return;
    if (relay->ended) {
        relay->interrupted |= asks_to_end(number);
        return;
    }
    if (asks_to_stop(number)) relay->asked_to_stop = true;
    if (number == SIGCONT) relay->asked_to_stop = false;
    if (went_to_group(relay, info) && getpgid(relay->command) == getpgrp()) return;
    if (asks_to_stop(number) && is_called_off(number)) return; /* it may have had the SIGCONT */
    /* What the command tells its parent, such as that it is ready, is not for itself. */
    if (from_process && (pid_t)info->ssi_pid == relay->command && !asks_to_end(number)) return;
    if (info->ssi_code == SI_QUEUE)
        sigqueue(relay->command, number, (union sigval){.sival_ptr = (void *)info->ssi_ptr});
    else
        kill(relay->command, number);
}

static bool is_in_foreground(void) {
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    bool foreground = terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
    if (terminal >= 0) close(terminal);
    return foreground;
}

/* The shell waits for us, so we stop when the command does, and not before: it may first want to
 * restore the terminal. A command that someone stops by its own id will be continued by it too,
 * and then we must still be running. */
static void mirror_stop(struct lp_relay *relay, int number) {
    if (!relay->asked_to_stop && !is_in_foreground()) return;
    sigset_t set = only(number);
    relay->asked_to_stop = false;
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

static void reap(struct lp_relay *relay) {
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid == relay->witness && !WIFSTOPPED(status)) relay->witness = 0;
        if (pid != relay->command || relay->ended) continue;
        if (WIFSTOPPED(status)) {
            mirror_stop(relay, WSTOPSIG(status));
            continue;
        }
        relay->ended = true;
        relay->wait_status = status;
        dismiss_witness(relay);
    }
    relay->alone = pid < 0 && errno == ECHILD;
}

void lp_relay_wait(struct lp_relay *relay, uint64_t deadline) {
    uint64_t now = lp_clock_ns(CLOCK_MONOTONIC), left = deadline > now ? deadline - now : 0;
    struct timespec timeout = {(time_t)(left / LP_SECOND), (long)(left % LP_SECOND)};
    struct signalfd_siginfo info;
    if (ppoll(&(struct pollfd){relay->signals, POLLIN, 0}, 1,
              deadline == UINT64_MAX ? NULL : &timeout, NULL) != 1)
        return;
    while (read(relay->signals, &info, sizeof info) == sizeof info) pass_on(relay, &info);
    reap(relay);
}
