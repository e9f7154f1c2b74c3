/* elves.h: the programs and libraries that samples have met, and what is known of their code.
 *
 * Each is opened once, whichever processes map it. What is learnt of an address is kept, so only
 * the first sample there is slow. Addresses are the file's own. A file is untrusted.
 */
#ifndef LP_NATIVE_ELVES_H
#define LP_NATIVE_ELVES_H

#include <gelf.h>
#include <sys/stat.h>

#include "cli/inspect/maps.h"
#include "cli/native/blocks.h"
#include "cli/native/rules.h"
#include "cli/native/symbols.h"
#include "src/base/map.h"

/* A function of machine code. */
struct lp_routine {
    struct lp_native_elf *elf;
    uint64_t start;
    char *name;            /* NULL if no symbol holds it */
    uint32_t functions[2]; /* for the caller: its ids in the names, as native and as Lua's own */
};

/* An instruction, or the last byte of a call. */
struct lp_code_spot {
    uint64_t address;
    uint64_t block, block_size; /* the unit of the unwind tables that holds it */
    struct lp_routine *routine;
    struct lp_unwind_rule rule;
    uint64_t callee;       /* of the call that it ends, if that is fixed; else 0 */
    bool calls_pointer;    /* it ends a call through a register or a structure */
    bool calls_c_function; /* for the caller: it is where a Lua calls its C functions */
};

struct lp_native_elf {
    char *path;
    struct stat identity;
    int fd; /* -1 if it cannot be read; its addresses are then offsets in the file */
    Elf *elf;
    Dwarf_CFI *tables;
    LP_ARRAY(GElf_Phdr) segments;
    lp_code_blocks blocks;
    struct lp_symbol_table symbols;
    uint64_t collector_step; /* the function of its Lua that the library hooks for that, or 0 */
    LP_ARRAY(struct lp_routine *) routines;
    LP_ARRAY(struct lp_code_spot *) spots;
    struct lp_map routine_numbers, spot_numbers; /* by address, to a place plus 1 */
};

/* Start it zeroed. */
struct lp_elves {
    LP_ARRAY(struct lp_native_elf *) all;
    size_t open_files, spots;
};

/* The elf behind a mapping of a file or of the vDSO; NULL if there are too many. */
struct lp_native_elf *lp_elves_find(struct lp_elves *elves, const struct lp_maps *maps,
                                    const struct lp_mapping *mapping);

/* The spot at an offset in the file. It lasts until lp_elves_trim. */
struct lp_code_spot *lp_spot_at(struct lp_elves *elves, struct lp_native_elf *elf, uint64_t offset,
                                bool ends_call);

/* Copies the `size` bytes of code before an address; those that cannot be read are 0. */
void lp_code_before(const struct lp_native_elf *elf, uint64_t address, uint8_t *out, size_t size);

/* Forgets all spots, if they have become many. */
void lp_elves_trim(struct lp_elves *elves);

void lp_elves_free(struct lp_elves *elves);

#endif
