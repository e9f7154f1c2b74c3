/* ids.h: gives the ids of a recording small numbers, since each indexes arrays.
 *
 * A late segment has few ids, and large ones. Ids stay as they are while they are dense. After the
 * first leap, new ones are numbered in the order of their definition.
 */
#ifndef LP_RECORD_IDS_H
#define LP_RECORD_IDS_H

#include "src/base/map.h"

#define LP_UNDEFINED UINT32_MAX

/* Start it zeroed, and free `others`. */
struct lp_ids {
    uint32_t last_kept, rises; /* ids up to the first are their own numbers; how often it rose */
    struct lp_map others;
};

uint32_t lp_ids_find_other(const struct lp_ids *ids, uint64_t id);

/* An id's number, or LP_UNDEFINED. That of 0 is 0. */
static inline uint32_t lp_ids_find(const struct lp_ids *ids, uint64_t id) {
    return __builtin_expect(id <= ids->last_kept, 1) ? (uint32_t)id : lp_ids_find_other(ids, id);
}

/* The same, but a new id gets a number, which is above that of every lower id that has one. */
uint32_t lp_ids_define(struct lp_ids *ids, uint32_t id);

#endif
