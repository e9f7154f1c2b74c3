/* history.h: a report of the whole run, which keeps up with the recording as it grows.
 *
 * It is the replay that the summary makes at the end, taken a block at a time, so the page and the
 * terminal find the same things.
 */
#ifndef LP_LIVE_HISTORY_H
#define LP_LIVE_HISTORY_H

#include "src/base/json.h"
#include "src/report/report.h"

struct lp_history;

/* `fd` is a recording, and is lent until the history is freed. */
struct lp_history *lp_history_new(int fd, struct lp_analysis_options options);

/* Reads towards the file's first `size` bytes, which are whole blocks, for about `patience`
 * nanoseconds of CPU time. Returns whether there is no more to read. */
bool lp_history_advance(struct lp_history *history, uint64_t size, uint64_t patience);

/* The report as if the run ended here. Nothing can be read afterwards, so call it in a fork. */
struct lp_report *lp_history_conclude(struct lp_history *history);

/* After that: tells a sheet how far it has read, and for how long the program has been frozen. */
void lp_history_describe(const struct lp_history *history, cJSON *facts);

/* Does nothing for NULL. */
void lp_history_free(struct lp_history *history);

#endif
