#include "cli/live/feed.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/view/recorded.h"
#include "src/wire/pool.h"

#define LIMITS ((struct lp_limits){120000, 500, 500})
#define LOG_LINES 1000
#define LOG_BYTES (256u << 10)

void lp_feed_init(struct lp_feed *feed, const struct lp_web_site *site) {
    *feed = (struct lp_feed){site, .tail.fd = -1};
}

void lp_feed_follow(struct lp_feed *feed, const char *path, int fd) {
    free(feed->path);
    feed->path = lp_copy(path);
    feed->sheet_size = 0;
    lp_tail_follow(&feed->tail, fd);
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
    return lp_format("{\"time_ns\":%" PRIu64 ",\"sent\":%u,\"taken\":%u,\"ending\":\"%s\"}",
                     lp_feed_time(feed), feed->lines_sent, board->lines_taken, ending);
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

static char *make_sheet(const struct lp_feed *feed, struct lp_sheet *sheet) {
    const struct lp_tail *tail = &feed->tail;
    if (!tail->backlog.parts.count) return lp_copy("nothing has been recorded");
    struct lp_recording copy = {lp_tail_copy(tail)};
    if (copy.fd < 0) return lp_copy(strerror(errno));
    struct lp_window window = {tail->window.begin - tail->origin, UINT64_MAX};
    char *problem = lp_sheet_of_recording(sheet, &copy, window, feed->site->analysis, LIMITS);
    close(copy.fd);
    return problem;
}

const char *lp_feed_sheet(struct lp_feed *feed, char **problem) {
    struct lp_sheet sheet;
    size_t size;
    lp_tail_update(&feed->tail);
    if (feed->sheet_size == feed->tail.size) return feed->sheet;
    lp_sheet_init(&sheet, feed->path ? feed->path : "", feed->tail.origin);
    if ((*problem = make_sheet(feed, &sheet))) {
        lp_sheet_free(&sheet);
        return NULL;
    }
    replace_log(feed, sheet.facts);
    free(feed->sheet);
    FILE *out = lp_must(open_memstream(&feed->sheet, &size));
    lp_sheet_write(&sheet, out);
    fclose(out);
    feed->sheet_size = feed->tail.size;
    return feed->sheet;
}

enum lp_line_fate lp_feed_send_line(struct lp_feed *feed, const char *line, size_t length) {
    if (length >= LP_CONSOLE_LINE) return LP_LINE_LONG;
    if (strcspn(line, "\n") != length) return LP_LINE_BROKEN;
    if (feed->has_ended) return LP_LINE_LATE;
    if (feed->lines_sent >= feed->site->board->line_limit) return LP_LINE_NO_ROOM;
    if (send(feed->site->channel, line, length + 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return LP_LINE_LATE;
    feed->lines_sent++;
    return LP_LINE_SENT;
}
