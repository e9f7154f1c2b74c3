/* hidden.h: the functions of a Lua whose file has no symbols for them.
 *
 * They come from a debug file where there is one, and else from a search of the machine code. Each
 * build is looked at once in a run, whichever files and processes have it.
 */
#ifndef LP_NATIVE_HIDDEN_H
#define LP_NATIVE_HIDDEN_H

#include "cli/inspect/maps.h"
#include "src/search/search.h"
#include "src/wire/answers.h"

struct lp_hidden_file {
    uint64_t key;             /* see lp_elf_key; 0 if the file cannot be read */
    struct lp_hidden_lua lua; /* of no family if the file has no Lua, or has its symbols */
    struct lp_answer answer;
    bool has_debug_file; /* that names its functions */
};

/* We can read it as `file`, and process `pid` knows it as `path`. The result lasts for the run. */
const struct lp_hidden_file *lp_hidden_in(const char *file, pid_t pid, const char *path);
const struct lp_hidden_file *lp_hidden_in_mapping(const struct lp_maps *maps,
                                                  const struct lp_mapping *mapping);

/* Posts an answer for the library, in place of the oldest. */
void lp_answers_post(struct lp_answers *answers, uint64_t key, const struct lp_answer *answer);

/* Posts one for each hidden Lua of a process. With no `answers`, it only looks at the files. */
void lp_answers_post_all(struct lp_answers *answers, const struct lp_maps *maps);

#endif
