/* answers.h: makes and checks the answers of src/wire/answers.h. Safe in the target. */
#ifndef LP_ELF_ANSWERS_H
#define LP_ELF_ANSWERS_H

#include "src/elf/elf.h"
#include "src/wire/answers.h"

/* Tells builds apart, by the build id and by where the segments and functions lie. It is the same
 * for a file and for that file loaded, and never 0. */
uint64_t lp_elf_key(const struct lp_elf *elf);

/* `declined` is NULL, or why the functions were not found. */
struct lp_answer lp_answer_of(const struct lp_elf *file, const struct lp_lua_api *api,
                              const char *declined);

/* Adds the answer's functions to `api`. Returns NULL, or why not, which may lie in the answer. */
const char *lp_answer_take(const struct lp_answer *answer, const struct lp_elf *loaded,
                           struct lp_lua_api *api);

#endif
