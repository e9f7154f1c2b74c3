#include "cli/native/space.h"

#include <string.h>

#include "cli/native/elves.h"
#include "src/wire/stamp.h"

#define BUDGET 20 /* reading mappings takes at most one part in this many of the time */

/* A thread that has ended shows no mappings, and then the old ones stay. */
void lp_space_update(struct lp_address_space *space, pid_t tid) {
    struct lp_maps maps;
    space->maps.pid = tid;
    if (space->is_current) return;
    uint64_t began = lp_monotonic(), cpu = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (began < space->next_reading) return;
    lp_maps_read(&maps, tid);
    space->next_reading = began + BUDGET * (lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu);
    if (!maps.all.count) return;
    lp_space_free(space);
    *space =
        (struct lp_address_space){maps, .is_current = true, .next_reading = space->next_reading};
}

static bool is_elf_code(const struct lp_mapping *mapping) {
    return mapping->rights[2] == 'x' && mapping->rights[3] == 'p' &&
           (mapping->inode || strcmp(mapping->path, "[vdso]") == 0);
}

struct lp_code_spot *lp_space_spot(struct lp_address_space *space, struct lp_elves *elves,
                                   uint64_t address, bool ends_call) {
    const struct lp_mapping *mapping = lp_mapping_at(&space->maps, address);
    if (!mapping || !is_elf_code(mapping)) return NULL;
    struct lp_native_elf **elf = LP_AT(space->elves, (size_t)(mapping - space->maps.all.items));
    if (!*elf && !(*elf = lp_elves_find(elves, &space->maps, mapping))) return NULL;
    return lp_spot_at(elves, *elf, address - mapping->start + mapping->offset, ends_call);
}

void lp_space_free(struct lp_address_space *space) {
    lp_maps_free(&space->maps);
    free(space->elves.items);
}
