#include "cli/live/live.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/collect/console.h"
#include "cli/io/descriptors.h"
#include "cli/io/message.h"
#include "cli/live/server.h"
#include "cli/process/procfs.h"
#include "src/record/writer.h"
#include "src/wire/stamp.h"

#define STEP_INTERVAL (20 * LP_MS)

struct lp_live {
    struct lp_observer observer;
    struct lp_web_site site;
    unsigned port;
    struct lp_collector *collector;
    const struct lp_output *recording;
    ino_t shared_file; /* the one that the server has; --keep-last replaces it */
    uint32_t lines_offered;
    uint64_t next_step;
    bool has_adopted_server, has_lost_server;
};

static void listen_on(struct lp_live *live, unsigned port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        lp_fail("--live: cannot listen on 127.0.0.1:%u: %s%s", port, strerror(errno),
                port ? "; name another port, or none to get a free one" : "");
    live->site.listener = fd;
    live->port = ntohs(address.sin_port);
}

static void make_token(struct lp_web_site *site) {
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        lp_fail("--live: cannot make a random token: %s", strerror(errno));
    snprintf(site->token, sizeof site->token, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
}

/* As an orphan, the server is not taken for a process that the command has started. */
static pid_t fork_orphan(void) {
    pid_t parent = fork();
    if (parent == 0 && fork() != 0) _exit(0);
    if (parent > 0) waitpid(parent, NULL, 0);
    return parent;
}

static void start_server(struct lp_web_site *site) {
    int ends[2];
    char answer[512] = "";
    site->board =
        mmap(NULL, sizeof *site->board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    lp_must(site->board == MAP_FAILED ? NULL : site->board);
    pid_t forked =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork_orphan() : -1;
    if (forked < 0) lp_fail("--live: cannot start the server: %s", strerror(errno));
    site->channel = ends[forked == 0];
    close(ends[forked != 0]);
    if (forked == 0) lp_serve(site);
    if (recv(site->channel, answer, sizeof answer - 1, 0) <= 0 || answer[0])
        lp_fail("--live: %s", answer[0] ? answer : "cannot start the server");
}

bool lp_live_is_only_child(const struct lp_live *live) {
    char children[32], *rest;
    return live && live->has_adopted_server &&
           lp_read_file(children, sizeof children, "/proc/thread-self/children") &&
           strtol(children, &rest, 10) == live->site.board->server && !rest[strspn(rest, " ")];
}

static void on_log(struct lp_observer *observer, const struct lp_thread *thread,
                   const struct lp_coroutine *coroutine, const char *text) {
    struct lp_board *board = ((struct lp_live *)observer)->site.board;
    struct lp_board_line *line = &board->log[board->logged % LP_BOARD_LOG_LINES];
    line->time = observer->model->now;
    line->coroutine = coroutine ? coroutine->number : 0;
    line->pid = thread->pid;
    line->tid = thread->tid;
    *(char *)mempcpy(line->text, text, strnlen(text, LP_MAX_LOG)) = '\0';
    board->logged++;
}

static void share_recording(struct lp_live *live) {
    const struct lp_output *recording = live->recording;
    struct stat info;
    if (fstat(recording->fd, &info) == 0 && info.st_ino != live->shared_file &&
        lp_board_send_file(live->site.channel, recording->path, recording->fd))
        live->shared_file = info.st_ino;
}

static void pass_lines(struct lp_live *live) {
    struct lp_board *board = live->site.board;
    char line[LP_CONSOLE_LINE];
    ssize_t size;
    while ((size = recv(live->site.channel, line, sizeof line, MSG_DONTWAIT)) > 0) {
        line[size - 1] = '\0';
        lp_collector_send_line(live->collector, line);
        live->lines_offered++;
    }
    live->has_lost_server = size == 0;
    struct lp_console console = lp_collector_console(live->collector, live->lines_offered);
    board->lines_taken = LP_MAX(board->lines_taken, console.taken);
    board->line_limit = live->lines_offered + console.room;
}

static void exchange(struct lp_live *live, uint64_t now) {
    if (live->has_lost_server || now < live->next_step) return;
    live->next_step = now + STEP_INTERVAL;
    share_recording(live);
    pass_lines(live);
    if (!live->has_lost_server) return;
    shutdown(live->site.listener, SHUT_RDWR);
    lp_complain("the server of --live has ended; the recording goes on");
}

static void step(void *context, struct lp_round *round) {
    exchange(context, round->now);
    lp_round_wake_by(round, round->now + STEP_INTERVAL);
}

/* The page is told of the last console line that was taken, which may have ended the program. */
static void stop(void *context) {
    struct lp_live *live = context;
    if (live->collector) pass_lines(live);
}

static void write_ending(struct lp_board *board, const int *wait_status) {
    char *text = !wait_status ? lp_copy("The recording has ended.")
                 : WIFEXITED(*wait_status)
                     ? lp_format("The program ended with status %d.", WEXITSTATUS(*wait_status))
                     : lp_format("The program was ended by signal %d.", WTERMSIG(*wait_status));
    snprintf(board->ending, sizeof board->ending, "%s", text);
    free(text);
}

static void end(void *context, const int *wait_status) {
    struct lp_live *live = context;
    if (live->recording) share_recording(live);
    write_ending(live->site.board, wait_status);
    /* Unlike a close, this frees the port even while the server sends its last sheet. */
    shutdown(live->site.listener, SHUT_RDWR);
    close(live->site.listener);
    shutdown(live->site.channel, SHUT_RDWR); /* a close could discard what it has yet to read */
    munmap(live->site.board, sizeof *live->site.board);
}

struct lp_live *lp_live_open(const struct lp_options *options, struct lp_tick_loop *loop) {
    static struct lp_live only;
    struct lp_live *live = &only;
    if (!options->live && options->full_command)
        lp_fail(
            "--full-command is for the page of --live; `luaprof view` and `export` take it too");
    if (!options->live) return NULL;
    live->site.shows_secrets = options->full_command;
    live->site.analysis = options->analysis;
    lp_reserve_standard_descriptors();
    listen_on(live, options->live_port);
    make_token(&live->site);
    start_server(&live->site);
    live->has_adopted_server = waitpid(live->site.board->server, NULL, WNOHANG) == 0;
    lp_tick_loop_add(loop, (struct lp_chore){live, step, stop, end});
    return live;
}

void lp_live_begin(struct lp_live *live, struct lp_collector *collector,
                   const struct lp_output *recording) {
    if (!live) return;
    live->collector = collector;
    lp_collector_open_console(collector);
    live->recording = recording;
    live->observer.log = on_log;
    lp_model_observe(lp_recorder_model(lp_collector_recorder(collector)), &live->observer);
    exchange(live, lp_monotonic());
    lp_complain("live at http://127.0.0.1:%u/?token=%s", live->port, live->site.token);
}
