/* edits.h: makes and undoes the changes that our library has listed in a process. The list is the
 * process's word, and so changes nothing but that process. */
#ifndef LP_ATTACH_EDITS_H
#define LP_ATTACH_EDITS_H

#include "cli/attach/halt.h"
#include "cli/inspect/maps.h"
#include "src/wire/attach.h"

struct lp_edits {
    struct lp_control control;
    LP_ARRAY(struct lp_edit) all;
};

/* `memory` is /proc/PID/mem, and `control` the address of the library's. Free `all.items`. */
bool lp_edits_read(struct lp_edits *edits, int memory, uint64_t control);

/* Whether any has been made, and not undone. */
bool lp_edits_stand(const struct lp_edits *edits, int memory);

/* Adds the slots that the loader has bound to wrappers while the edits stood. */
void lp_edits_add_bindings(struct lp_edits *edits, int memory, const struct lp_maps *maps);

/* All threads are stopped for these. The first changes nothing, and returns false, if a thread
 * stands in code that is to be replaced. */
bool lp_edits_make(const struct lp_edits *edits, const struct lp_halt *halt, int memory);
void lp_edits_undo(const struct lp_edits *edits, const struct lp_halt *halt);

#endif
