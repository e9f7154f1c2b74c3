/* top.c: luaprof top. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cli/attach/access.h"
#include "cli/attach/attachment.h"
#include "cli/io/message.h"
#include "cli/top/page.h"
#include "src/record/writer.h"
#include "src/wire/stamp.h"

#define WARM_UP (200 * LP_MS)
#define FIRST_INTERVAL (300 * LP_MS)
#define INTERVAL LP_SECOND

static volatile sig_atomic_t wants_suspension;

static void note_suspension(int number) {
    (void)number;
    wants_suspension = true;
}

/* Returns false to quit. */
static bool read_keys(struct lp_page *page) {
    bool pressed = false;
    for (int key; (key = lp_terminal_key()) != LP_KEY_NONE; pressed = true) {
        if (key == 'q' || key == LP_KEY_HANGUP) return false;
        lp_page_press(page, key);
    }
    if (pressed) lp_page_draw(page);
    return true;
}

/* An interval from time 0 is left out: its threads were only found in the course of it. */
static void update(struct lp_page *page, struct lp_glance glance) {
    if (!glance.begin || (page->is_paused && page->scene.glance.end)) {
        lp_glance_free(&glance);
        return;
    }
    lp_glance_free(&page->scene.glance);
    page->scene.glance = glance;
    lp_page_draw(page);
}

struct display {
    struct lp_page *page;
    struct lp_collector *collector;
    struct lp_recent *recent;
    uint64_t next_update; /* monotonic */
    bool suspends;
};

static void refresh(void *context, struct lp_round *round) {
    struct display *display = context;
    struct lp_page *page = display->page;
    bool quits = !read_keys(page);
    display->suspends = !quits && wants_suspension;
    if (quits || display->suspends) {
        round->is_last = true;
        return;
    }
    if (round->now >= display->next_update) {
        update(page, lp_recent_take(display->recent, lp_collector_present(display->collector)));
        display->next_update = round->now + (page->scene.glance.end ? INTERVAL : FIRST_INTERVAL);
    }
    lp_round_wake_by(round, display->next_update);
}

/* Returns whether it was Ctrl-Z that ended it, once detached and with the terminal restored. */
static bool watch(struct lp_attachment *attachment, const struct lp_options *options,
                  struct lp_page *page) {
    struct lp_tick_loop loop = {0};
    if (!lp_attachment_begin(attachment, -1)) {
        lp_attachment_finish(attachment, &loop);
        exit(LP_EXIT_USAGE);
    }
    struct lp_collector *collector = lp_attachment_collector(attachment);
    struct lp_model *model = lp_recorder_model(lp_collector_recorder(collector));
    struct lp_recent *recent = lp_recent_new(model, options->analysis);
    page->name = lp_attachment_name(attachment);
    page->pid = lp_attachment_pid(attachment);
    page->scene.run = &model->run;
    page->scene.lens = lp_recent_lens(recent);
    page->scene.stall_threshold = lp_stall_threshold(options->analysis);
    lp_terminal_enter();
    struct display display = {page, collector, recent, lp_monotonic() + WARM_UP};
    lp_page_draw(page);
    lp_tick_loop_add(&loop, (struct lp_chore){&display, refresh});
    lp_attachment_record(attachment, &loop, STDIN_FILENO);
    lp_attachment_finish(attachment, &loop);
    lp_terminal_leave();
    lp_glance_free(&page->scene.glance);
    lp_recent_free(recent);
    return display.suspends;
}

/* The attachment has left signals blocked, and a stopped job must yield to `kill`. */
static void suspend(const sigset_t *mask) {
    sigprocmask(SIG_SETMASK, mask, NULL);
    wants_suspension = false;
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    lp_terminal_await();
}

/* Unlike its pid, a process's open folder in /proc cannot come to mean another. */
static int open_process(pid_t pid) {
    char *path = lp_format("/proc/%d", pid);
    int folder = open(path, O_PATH | O_CLOEXEC);
    free(path);
    return folder;
}

/* A zombie has a folder, but no program. */
static bool has_ended(int process) {
    char first;
    return readlinkat(process, "exe", &first, 1) < 0 && errno != EACCES;
}

/* Takes the processes that have ended out of both lists, says so, and returns how many are left. */
static size_t drop_ended(char **ids, int *processes) {
    size_t kept = 0;
    for (size_t i = 0; ids[i]; i++) {
        if (has_ended(processes[i])) {
            lp_complain("process %s has ended", ids[i]);
            close(processes[i]);
            continue;
        }
        ids[kept] = ids[i];
        processes[kept++] = processes[i];
    }
    ids[kept] = NULL;
    return kept;
}

static int run(const struct lp_options *options) {
    struct lp_page page = {0};
    LP_ARRAY(int) processes = {0};
    sigset_t mask;
    bool suspends;
    if (!options->operands[0]) lp_fail("top needs a process id, as in 'luaprof top 1234'");
    sigprocmask(SIG_SETMASK, NULL, &mask);
    lp_terminal_check();
    lp_terminal_await();
    do {
        signal(SIGTSTP, note_suspension);
        struct lp_attachment *attachment = lp_attachment_new(options);
        while (options->operands[processes.count]) {
            pid_t pid = lp_parse_pid(options->operands[processes.count]);
            *LP_APPEND(processes) = open_process(pid);
        }
        suspends = watch(attachment, options, &page);
        if (suspends) suspend(&mask);
        processes.count = drop_ended(options->operands, processes.items);
    } while (suspends && processes.count);
    LP_EACH (process, processes) close(*process);
    free(processes.items);
    return 0;
}

const struct lp_command lp_top_command = {
    "top",
    "PID...",
    "watch a running program live",
    "Attaches to each process PID, and to its descendants that have a Lua. Each second it shows "
    "their latest stalls, busiest coroutines and functions, threads and requests. It writes no "
    "file. Keys: q quits; p pauses; "
    "c, b and n sort by CPU, blocking and count; w sorts functions with their callees; Tab or 0 "
    "to 7 choose a view, in which the arrows scroll.",
    LP_ANALYSE_OPTIONS | LP_INJECT_OPTIONS | LP_FAMILY_OPTIONS,
    run};
