/* merge.h: records the lanes of all threads as one stream, in order of time. Only the files of
 * this folder see the model. */
#ifndef LP_COLLECT_MERGE_MERGE_H
#define LP_COLLECT_MERGE_MERGE_H

#include "cli/collect/queue/suspects.h"

struct lp_merge;
struct lp_recorder;

/* Starts a recording on `fd`, and gives the lanes their names and their sink for facts. */
struct lp_merge *lp_merge_new(struct lp_lanes *lanes, int fd, bool is_from_start);

struct lp_recorder *lp_merge_recorder(const struct lp_merge *merge);
struct lp_suspects *lp_merge_suspects(struct lp_merge *merge);

/* Records the lanes up to `until`, or `most` items of them. Returns whether all. */
bool lp_merge_lanes(struct lp_merge *merge, uint64_t until, size_t most);

/* Records the losses so far, and the answers about suspects whose time has come. */
void lp_merge_settle(struct lp_merge *merge);

void lp_merge_flush(struct lp_merge *merge);

/* Leaves a warning out of later snapshots. */
void lp_merge_withdraw(struct lp_merge *merge, const char *warning);

/* The errno with which writing the recording failed, or 0. */
int lp_merge_error(const struct lp_merge *merge);

/* Completes the recording, frees the merge, and returns that error. */
int lp_merge_close(struct lp_merge *merge, const int *wait_status);

#endif
