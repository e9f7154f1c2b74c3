#include "cli/collect/tracks/holders.h"

#include <stdio.h>

#include "cli/collect/tracks/tracks.h"

#define MAX_TID (1 << 22) /* a robust mutex marks the death of its holder with a larger number */

static const struct lp_track *track_known_as(const struct lp_intake *intake,
                                             const struct lp_identity *waiter, pid_t id) {
    LP_EACH (track, intake->tracks) {
        const struct lp_slot *slot = (*track)->slot;
        if (slot && slot->identity.tid == id && slot->identity.image == waiter->image)
            return *track;
    }
    return NULL;
}

void lp_holder_name(const struct lp_intake *intake, const struct lp_track *waiter, uint64_t holder,
                    char out[LP_MAX_TARGET]) {
    out[0] = '\0';
    if (!holder || holder > MAX_TID || !waiter->slot) return;
    bool sees_our_ids = waiter->slot->identity.tid == waiter->tid;
    const struct lp_track *found =
        sees_our_ids ? lp_track_find(intake, (pid_t)holder)
                     : track_known_as(intake, &waiter->slot->identity, (pid_t)holder);
    if (found || sees_our_ids)
        snprintf(out, LP_MAX_TARGET, LP_HELD_BY "%s %d",
                 found && found->name[0] ? found->name : "thread",
                 found ? found->tid : (int)holder);
}
