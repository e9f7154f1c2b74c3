/* atlas.h: the functions of a file that lie around its Lua, and the names that `luaL_Reg` tables
 * give them. Addresses are the file's own. The file is untrusted. */
#ifndef LP_SEARCH_ATLAS_H
#define LP_SEARCH_ATLAS_H

#include "src/elf/elf.h"
#include "src/search/facts.h"

struct lp_registration {
    const char *name;
    const struct lp_facts *function;
    const struct lp_facts *opener; /* which refers to the table */
};

struct lp_atlas {
    const struct lp_elf *elf;
    struct lp_relocations relative;      /* by address */
    LP_ARRAY(struct lp_facts) functions; /* the same */
    LP_ARRAY(struct lp_registration) registrations;
};

/* It is left empty if no function in the unwind tables refers to a text of Lua's. */
void lp_atlas_read(struct lp_atlas *atlas, const struct lp_elf *elf);
void lp_atlas_free(struct lp_atlas *atlas);

/* The function that holds an address, and the one that a term is the start of; or NULL. */
const struct lp_facts *lp_atlas_around(const struct lp_atlas *atlas, uint64_t address);
const struct lp_facts *lp_atlas_function(const struct lp_atlas *atlas, struct lp_term term);

/* The constant text at an address; empty if there is none. */
const char *lp_atlas_text(const struct lp_atlas *atlas, uint64_t address);

#endif
