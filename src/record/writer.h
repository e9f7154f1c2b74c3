/* writer.h: streams events into a recording. */
#ifndef LP_RECORD_WRITER_H
#define LP_RECORD_WRITER_H

#include "src/model/model.h"

struct lp_recorder;

/* Writes to `fd`, which stays the caller's. With -1 it keeps the model and writes nothing. */
struct lp_recorder *lp_recorder_new(int fd);

/* The present of what has been recorded. Stacks in events are ids in its names. */
struct lp_model *lp_recorder_model(struct lp_recorder *recorder);

/* An event's time is raised, if need be, to that of the one before. */
void lp_recorder_put(struct lp_recorder *recorder, const struct lp_event *event);

/* The same, and quicker, for the two commonest and for both in a row. */
void lp_recorder_resume(struct lp_recorder *recorder, uint64_t time, uint32_t thread,
                        uint32_t coroutine);
void lp_recorder_yield(struct lp_recorder *recorder, uint64_t time, uint32_t coroutine,
                       uint32_t stack);
void lp_recorder_slice(struct lp_recorder *recorder, const struct lp_whole_slice *slice);

/* Writes out all that it holds, as the whole story up to `time`. */
void lp_recorder_flush(struct lp_recorder *recorder, uint64_t time);

/* The time up to which all has been put or flushed. */
uint64_t lp_recorder_time(const struct lp_recorder *recorder);

/* Starts a new segment at once. The recorder also does so by itself. */
void lp_recorder_cut(struct lp_recorder *recorder);

/* The errno of the first failed write, after which nothing more is written; else 0. */
int lp_recorder_error(const struct lp_recorder *recorder);

/* Just after a flush, writes to `fd` the last block of a copy of the recording that ends there.
 * The recording itself goes on. Returns 0 or an errno. */
int lp_recorder_end_copy(struct lp_recorder *recorder, int fd);

/* Writes the LP_EVENT_END, if there is one, frees the recorder, and returns its error. */
int lp_recorder_close(struct lp_recorder *recorder, const struct lp_event *end);

#endif
