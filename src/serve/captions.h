/* captions.h: names as they are served, which is without any of the program's source text.
 *
 * Code that was given to `load` as a string is its own name. A hash of it takes its place.
 */
#ifndef LP_SERVE_CAPTIONS_H
#define LP_SERVE_CAPTIONS_H

#include "src/model/model.h"
#include "src/report/lens.h"

/* Takes over a label, and returns one that is clean for a terminal, for the caller to free. */
char *lp_caption(char *label);

/* The function that stands for the task at a stack; or 0 outside Lua. The coroutine may be NULL. */
uint32_t lp_served_task(struct lp_lens *lens, const struct lp_coroutine *coroutine, uint32_t stack);

char *lp_task_caption(const struct lp_names *names, uint32_t task);

/* Copies stacks into names of its own. Start it zeroed but for `from`, and call lp_names_init. */
struct lp_captioned {
    const struct lp_names *from;
    struct lp_names names;
    struct lp_map functions, stacks;
};

uint32_t lp_captioned_stack(struct lp_captioned *copy, uint32_t stack);
void lp_captioned_free(struct lp_captioned *copy);

#endif
