/* space.h: which elf lies at each address of a process. */
#ifndef LP_NATIVE_SPACE_H
#define LP_NATIVE_SPACE_H

#include "cli/inspect/maps.h"

struct lp_elves;

/* Start it zeroed. */
struct lp_address_space {
    struct lp_maps maps;
    LP_ARRAY(struct lp_native_elf *) elves; /* of each mapping, once it is needed */
    bool is_current;                        /* clear it when the process maps a file */
    uint64_t next_reading;
};

/* Reads the mappings through a thread of the process, if they may have changed. */
void lp_space_update(struct lp_address_space *space, pid_t tid);

/* NULL where the process has no code from a file. */
struct lp_code_spot *lp_space_spot(struct lp_address_space *space, struct lp_elves *elves,
                                   uint64_t address, bool ends_call);

void lp_space_free(struct lp_address_space *space);

#endif
