/* reader.h: replays a recording into a model. The file is untrusted. */
#ifndef LP_RECORD_READER_H
#define LP_RECORD_READER_H

#include "src/model/model.h"

/* An open, seekable file. Its size is noted at the first replay, so that a recording that is still
 * being written reads the same in each. */
struct lp_recording {
    int fd;
    uint64_t size;
    uint64_t length; /* in nanoseconds; set by a replay */
    uint64_t origin; /* likewise: how much of the run's start the flight recorder dropped */
    /* May be NULL. Told how far a replay has come, from 0, and of its end by 1. */
    void (*progress)(double part);
};

/* Replays the model's window and finishes the model. Returns NULL, or why the file is no usable
 * recording, for the caller to free. A cut-off or damaged file is read as far as it is whole, and
 * the model's run says so. Ids and handles need not be the recorder's, but are the same in each
 * replay of a window. */
char *lp_replay(struct lp_recording *recording, struct lp_model *model);

/* Replays a recording that is still being written, from its start. Both arguments are lent. The
 * caller keeps the recording's `size` up to date, and finishes the model. */
struct lp_reader *lp_reader_new(struct lp_recording *recording, struct lp_model *model);

/* Replays the next block, and sets the recording's `length`. Returns false if there is none yet, or
 * if it is damaged. */
bool lp_reader_step(struct lp_reader *steps);

/* After the last step in a file, goes on in another that repeats its last blocks, as a recording
 * does from which --keep-last has dropped the start. Returns false, and changes nothing, if it does
 * not. */
bool lp_reader_move(struct lp_reader *steps, int fd, uint64_t size);

void lp_reader_free(struct lp_reader *steps);

#endif
