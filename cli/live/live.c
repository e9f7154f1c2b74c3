#include "cli/live/live.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/collect/console.h"
#include "cli/io/message.h"
#include "cli/live/server.h"
#include "src/record/writer.h"
#include "src/wire/stamp.h"

#define STEP_INTERVAL (20 * LP_MS)

struct lp_live {
    struct lp_observer observer;
    struct lp_web_site site;
    struct lp_collector *collector;
    const struct lp_output *recording;
    uint32_t lines_offered;
    uint64_t next_step;
};

static void make_token(struct lp_web_site *site) {
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        lp_fail("--live: cannot make a random token: %s", strerror(errno));
    snprintf(site->token, sizeof site->token, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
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

static void pass_lines(struct lp_live *live) {
    struct lp_board *board = live->site.board;
    char line[LP_CONSOLE_LINE];
    for (size_t size; (size = lp_outpost_hear(&live->site.outpost, line, sizeof line));) {
        line[size - 1] = '\0';
        lp_collector_send_line(live->collector, line);
        live->lines_offered++;
    }
    struct lp_console console = lp_collector_console(live->collector, live->lines_offered);
    board->lines_taken = LP_MAX(board->lines_taken, console.taken);
    board->line_limit = live->lines_offered + console.room;
}

static void exchange(struct lp_live *live, uint64_t now) {
    if (now < live->next_step) return;
    live->next_step = now + STEP_INTERVAL;
    lp_outpost_share(&live->site.outpost, live->recording);
    pass_lines(live);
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
    if (live->recording) lp_outpost_share(&live->site.outpost, live->recording);
    write_ending(live->site.board, wait_status);
    lp_outpost_dismiss(&live->site.outpost);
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
    live->site.outpost.option = "--live";
    lp_outpost_listen(&live->site.outpost, "127.0.0.1", options->live_port);
    make_token(&live->site);
    void *board = mmap(NULL, sizeof *live->site.board, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    live->site.board = lp_must(board == MAP_FAILED ? NULL : board);
    if (lp_outpost_fork(&live->site.outpost, "luaprof-live")) lp_serve_page(&live->site);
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
    lp_complain("live at http://%s/?token=%s", live->site.outpost.address, live->site.token);
}
