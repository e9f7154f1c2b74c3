/* edits.h: the library's side of src/wire/attach.h. */
#ifndef LP_LOADER_EDITS_H
#define LP_LOADER_EDITS_H

#include "preload/core/guest.h"
#include "src/wire/attach.h"

/* Whether the launcher makes the edits, as it does from the first attachment on. */
bool lp_attach_has_begun(void);

/* The place for a jump's edit, or NULL if the jump is to stay for good. */
struct lp_edit *lp_attach_edit(size_t place);

/* Lists a pointer to be changed, if there is room. Within `start` only. */
void lp_attach_point(const void *slot, uint64_t before, uint64_t after);

/* Lists a function that a wrapper stands in for. Within `start` only. */
void lp_attach_redirect(uint64_t real, uint64_t wrapper);

#endif
