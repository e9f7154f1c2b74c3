/* excerpt.h: copies segments of a recording into a file of their own, a little at a time.
 *
 * Blocks are copied as they are, since a reader counts time from the first that it finds.
 */
#ifndef LP_RECORD_EXCERPT_H
#define LP_RECORD_EXCERPT_H

#include <stdbool.h>
#include <stdint.h>

struct lp_excerpt {
    int from, to;
    uint64_t begin, at, end; /* offsets in `from` */
    uint64_t lead;           /* the bytes of `to` that come before the first copied block */
    int error;
};

/* `begin` is a segment's offset. The copy ends where `from` ends now. */
struct lp_excerpt lp_excerpt_start(int from, uint64_t begin, int to);

/* Moves the copy's end to where `from` ends now. Either call leaves the position of `to` at the
 * copy's end, for further blocks. */
void lp_excerpt_extend(struct lp_excerpt *excerpt);

/* Copies for well under a millisecond. Returns whether it is done or has failed. */
bool lp_excerpt_step(struct lp_excerpt *excerpt);

/* Takes all remaining steps at once. Returns 0 or an errno. */
int lp_excerpt_finish(struct lp_excerpt *excerpt);

/* Where an offset of `from` lies in the copy. */
uint64_t lp_excerpt_offset(const struct lp_excerpt *excerpt, uint64_t offset);

/* Makes a complete recording in `to` of the blocks between the offsets `begin` and `end`, at once.
 * A reader counts its time from `origin`, and it ends at the time `until`. Returns 0 or an errno.
 */
int lp_excerpt_copy_complete(int from, uint64_t begin, uint64_t end, uint64_t origin,
                             uint64_t until, int to);

#endif
