#include "cli/live/feed.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/export/conceal.h"
#include "src/view/recorded.h"
#include "src/wire/pool.h"
#include "src/wire/stamp.h"

#define LIMITS ((struct lp_limits){120000, 500, 500})
#define LOG_LINES 1000
#define LOG_BYTES (256u << 10)

/* The CPU time for reading the whole run: at once, before a sheet, and before the last one. */
#define STEP_PATIENCE (20 * LP_MS)
#define SHEET_PATIENCE (200 * LP_MS)
#define LAST_PATIENCE (3 * LP_SECOND)
#define KEEP_UP_MS 250

void lp_feed_init(struct lp_feed *feed, const struct lp_web_site *site) {
    *feed = (struct lp_feed){site, .tail.fd = -1};
}

void lp_feed_follow(struct lp_feed *feed, const char *path, int fd) {
    free(feed->path);
    feed->path = lp_copy(path);
    feed->sheet_size = 0;
    if (feed->history) {
        lp_history_free(feed->history);
        feed->history = lp_history_new(fd, feed->site->analysis);
    }
    lp_tail_follow(&feed->tail, fd);
}

int lp_feed_keep_up(struct lp_feed *feed) {
    if (!feed->history) return -1;
    lp_tail_update(&feed->tail);
    return lp_history_advance(feed->history, feed->tail.size, STEP_PATIENCE) ? KEEP_UP_MS : 0;
}

uint64_t lp_feed_time(struct lp_feed *feed) {
    lp_tail_update(&feed->tail);
    return feed->tail.window.end;
}

char *lp_feed_state(struct lp_feed *feed) {
    const struct lp_board *board = feed->site->board;
    const char *ending = !feed->has_ended   ? ""
                         : board->ending[0] ? board->ending
                                            : "luaprof has stopped, and with it the recording.";
    return lp_format("{\"time_ns\":%" PRIu64 ",\"sent\":%u,\"taken\":%u,\"logged\":%" PRIu64
                     ",\"ending\":\"%s\"}",
                     lp_feed_time(feed), feed->lines_sent, board->lines_taken, board->logged,
                     ending);
}

static cJSON *log_item(const struct lp_board_line *line, uint64_t origin) {
    cJSON *item = lp_must(cJSON_CreateArray());
    char *entity = line->coroutine ? lp_format("%d/co%" PRIu64, line->pid, line->coroutine)
                                   : lp_format("%d/%d", line->pid, line->tid);
    lp_json_add(item, NULL, cJSON_CreateNumber((double)line->time - (double)origin));
    lp_json_text(item, NULL, entity);
    lp_json_text(item, NULL, line->text);
    free(entity);
    return item;
}

/* The sheet's own log is only that of the window. */
static void replace_log(const struct lp_feed *feed, cJSON *facts) {
    const struct lp_board *board = feed->site->board;
    struct lp_board_line line;
    uint64_t count = board->logged, first = count;
    cJSON_DeleteItemFromObject(facts, "log");
    cJSON_DeleteItemFromObject(facts, "logDropped");
    cJSON *log = lp_json_add(facts, "log", cJSON_CreateArray());
    for (size_t bytes = 0; first && count - first < LOG_LINES && bytes < LOG_BYTES &&
                           lp_board_read_line(board, first - 1, &line);
         first--) {
        cJSON_InsertItemInArray(log, 0, log_item(&line, feed->tail.origin));
        bytes += strlen(line.text);
    }
    lp_json_integer(facts, "logDropped", first);
}

char *lp_feed_log(struct lp_feed *feed) {
    cJSON *facts = lp_must(cJSON_CreateObject());
    lp_json_integer(facts, "offset", feed->tail.origin);
    replace_log(feed, facts);
    char *text = lp_must(cJSON_PrintUnformatted(facts));
    cJSON_Delete(facts);
    return text;
}

/* Concludes the history. Returns NULL, or a problem. */
static char *write_sheet(struct lp_feed *feed, FILE *out) {
    const struct lp_tail *tail = &feed->tail;
    struct lp_sheet sheet;
    if (!tail->backlog.parts.count) return lp_copy("nothing has been recorded");
    struct lp_recording copy = {lp_tail_copy(tail)};
    if (copy.fd < 0) return lp_copy(strerror(errno));
    lp_sheet_init(&sheet, feed->path, tail->origin);
    sheet.shows_secrets = feed->site->shows_secrets;
    sheet.whole_run = lp_history_conclude(feed->history);
    if (!sheet.shows_secrets) lp_conceal(&sheet.whole_run->model);
    if (!sheet.shows_secrets) lp_conceal_findings(&sheet.whole_run->findings);
    lp_history_describe(feed->history, sheet.facts);
    struct lp_window window = {tail->window.begin - tail->origin, UINT64_MAX};
    char *problem = lp_sheet_of_recording(&sheet, &copy, window, feed->site->analysis, LIMITS);
    if (problem) return problem;
    replace_log(feed, sheet.facts);
    lp_sheet_write(&sheet, out);
    return NULL;
}

static _Noreturn void answer_and_exit(struct lp_feed *feed, int fd) {
    FILE *out = lp_must(fdopen(fd, "w"));
    char *problem = write_sheet(feed, out);
    if (problem) fputs(problem, out);
    _exit(fclose(out) != 0 || problem);
}

static char *read_to_end(int fd) {
    char *text = NULL;
    size_t size = 0;
    FILE *in = lp_must(fdopen(fd, "r"));
    if (getdelim(&text, &size, '\0', in) < 0) {
        free(text);
        text = lp_copy("no sheet could be made of it");
    }
    fclose(in);
    return text;
}

/* A report can be concluded only once, so a fork does that to its copy. Returns whether `text` is a
 * sheet, rather than a problem. */
static bool make_sheet(struct lp_feed *feed, char **text) {
    int ends[2], status = 0;
    if (pipe(ends) != 0) {
        *text = lp_copy(strerror(errno));
        return false;
    }
    pid_t child = fork();
    close(ends[child != 0]);
    if (child == 0) answer_and_exit(feed, ends[1]);
    *text = read_to_end(ends[0]);
    if (child < 0 || waitpid(child, &status, 0) != child) return false;
    if (WIFSIGNALED(status)) {
        free(*text);
        *text = lp_format("reading it was ended by signal %d", WTERMSIG(status));
    }
    return status == 0;
}

const char *lp_feed_sheet(struct lp_feed *feed, char **problem) {
    char *text;
    lp_tail_update(&feed->tail);
    if (feed->sheet_size && feed->sheet_size == feed->tail.size) return feed->sheet;
    if (!feed->history) feed->history = lp_history_new(feed->tail.fd, feed->site->analysis);
    bool is_current = lp_history_advance(feed->history, feed->tail.size,
                                         feed->has_ended ? LAST_PATIENCE : SHEET_PATIENCE);
    if (!make_sheet(feed, &text)) {
        *problem = text;
        return NULL;
    }
    free(feed->sheet);
    feed->sheet_size = is_current || feed->has_ended ? feed->tail.size : 0;
    return feed->sheet = text;
}

enum lp_line_fate lp_feed_send_line(struct lp_feed *feed, const char *line, size_t length) {
    if (length >= LP_CONSOLE_LINE) return LP_LINE_LONG;
    if (strcspn(line, "\n") != length) return LP_LINE_BROKEN;
    if (feed->has_ended) return LP_LINE_LATE;
    if (feed->lines_sent >= feed->site->board->line_limit) return LP_LINE_NO_ROOM;
    if (send(feed->site->outpost.channel, line, length + 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return LP_LINE_LATE;
    feed->lines_sent++;
    return LP_LINE_SENT;
}
