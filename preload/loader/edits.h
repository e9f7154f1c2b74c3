/* edits.h: lists the changes to the program that the launcher makes when it attaches, and undoes
 * when it detaches. See src/wire/attach.h. */
#ifndef LP_PRELOAD_LOADER_EDITS_H
#define LP_PRELOAD_LOADER_EDITS_H

#include "preload/core/guest.h"
#include "src/wire/attach.h"

/* Starts the list of an attachment in `shared`, which the launcher reads. */
void lp_edits_begin(struct lp_control *shared);

/* Whether changes must be listed for the launcher, as they must from the first attachment on. */
bool lp_edits_are_listed(void);

/* The place for a jump's edit, or NULL if the jump is to stay for good. */
struct lp_edit *lp_edits_jump(size_t place);

/* Lists a pointer to be changed, if there is room. Only within an attachment's start. */
void lp_edits_add_pointer(const void *slot, uint64_t before, uint64_t after);

/* Lists a function that a wrapper stands in for. Only within an attachment's start. */
void lp_edits_add_redirect(uint64_t real, uint64_t wrapper);

#endif
