/* words.h: what the names in a program say of a call, where stacks alone leave two readings. */
#ifndef LP_REPORT_WORDS_H
#define LP_REPORT_WORDS_H

#include "src/report/lens.h"

enum lp_purpose {
    LP_TO_LOCK,
    LP_TO_WORK, /* no name tells */
    LP_TO_PAUSE,
    LP_TO_TAKE_INPUT
};

/* Whether a word of `name` starts with one of `words`, which ends in NULL. "read" is in "con:read"
 * and "tryReadLine", and not in "thread". */
bool lp_has_word(const char *name, const char *const *words);

/* The frame's line of source, moved by so many lines. Empty if the recording does not hold it. */
const char *lp_source_at(const struct lp_names *names, uint32_t frame, int32_t offset);

/* Why the frame `caller`, which may be 0, called the frame `callee`. */
enum lp_purpose lp_purpose_of(struct lp_lens *lens, uint32_t caller, uint32_t callee);

/* Whether a loop that counts to no limit opens on the frame's line, or just above it. True if the
 * source is not known. */
bool lp_may_top_open_loop(const struct lp_names *names, uint32_t frame);

/* Whether the frame's line has the name of that function, without the tables before it. */
bool lp_mentions(const struct lp_names *names, uint32_t frame, uint32_t function);

#endif
