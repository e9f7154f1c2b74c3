/* feed.h: what the server has to tell, and the console lines that it takes. It knows no HTTP. */
#ifndef LP_LIVE_FEED_H
#define LP_LIVE_FEED_H

#include "cli/live/history.h"
#include "cli/live/site.h"
#include "cli/live/tail.h"

struct lp_feed {
    const struct lp_web_site *site;
    struct lp_tail tail;
    struct lp_history *history; /* NULL until a sheet is asked for */
    char *path;
    char *sheet;         /* the last that was made, which all pages share */
    uint64_t sheet_size; /* of the file then */
    uint32_t lines_sent;
    bool has_ended;
};

enum lp_line_fate { LP_LINE_SENT, LP_LINE_LONG, LP_LINE_BROKEN, LP_LINE_NO_ROOM, LP_LINE_LATE };

void lp_feed_init(struct lp_feed *feed, const struct lp_web_site *site);

/* Takes over `fd`. */
void lp_feed_follow(struct lp_feed *feed, const char *path, int fd);

/* How far the recording has come. */
uint64_t lp_feed_time(struct lp_feed *feed);

/* Reads on in the whole run for a moment, once a page has been opened. Returns the milliseconds
 * until it should be called again, or -1. */
int lp_feed_keep_up(struct lp_feed *feed);

/* JSON, as docs/reference/live.md has it, for the caller to free. */
char *lp_feed_state(struct lp_feed *feed);

/* The members of a sheet's facts that hold the log, as JSON for the caller to free. */
char *lp_feed_log(struct lp_feed *feed);

/* The last seconds with the whole run's findings, as lp_sheet_write gives them, until the next
 * call. Or NULL, and a `problem` for the caller to free. */
const char *lp_feed_sheet(struct lp_feed *feed, char **problem);

/* `line` ends in a NUL after `length` bytes, unless it is too long. */
enum lp_line_fate lp_feed_send_line(struct lp_feed *feed, const char *line, size_t length);

#endif
