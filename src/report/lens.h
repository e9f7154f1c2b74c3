/* lens.h: which frames matter to the user, and how they are written. */
#ifndef LP_REPORT_LENS_H
#define LP_REPORT_LENS_H

#include "src/base/json.h"
#include "src/model/names.h"

/* Tells the user's code from library code: C, installed modules, and what `globs` match. */
struct lp_lens {
    const struct lp_names *names;
    char *const *globs;         /* ends in NULL; may be NULL */
    LP_ARRAY(uint8_t) verdicts; /* by file */
};

static inline bool lp_is_lua(const struct lp_function *function) {
    return function->origin == LP_FROM_FILE || function->origin == LP_FROM_CHUNK;
}

bool lp_is_users(struct lp_lens *lens, uint32_t function);

/* The stack from its innermost frame of the user's; failing that, of Lua; failing that, all. */
uint32_t lp_lead_frame(struct lp_lens *lens, uint32_t stack);

/* What a coroutine is for: its body, or if that only wraps or dispatches, the user's function that
 * it is running at `stack`. */
uint32_t lp_task_of(struct lp_lens *lens, uint32_t body, uint32_t stack);

const char *lp_function_name(const struct lp_names *names, uint32_t function);

/* These are for the caller to free, and are not yet clean for any medium. A native function has its
 * object for a place: "inflate [libz.so.1]". */
char *lp_place_label(const struct lp_names *names, uint32_t function, int32_t line); /* a.lua:3 */
char *lp_function_label(const struct lp_names *names, uint32_t function); /* name a.lua:1 */
char *lp_frame_label(const struct lp_names *names, uint32_t stack);       /* name a.lua:3 */
char *lp_call_label(const char *call, const char *target);                /* read on a pipe */

/* A long path loses its first folders, since a line that is cut would lose the file. */
char *lp_short_call_label(const char *call, const char *target);

/* As lp_function_label, but a bare name such as "read" says whose function it is: "read [C]". */
char *lp_function_row_label(const struct lp_names *names, uint32_t function);

/* "inner a.lua:3 < outer :9 < main b.lua:2", of at most `most` frames. With a lens, it starts at
 * the lead frame, leaves out library code, and writes a recursion once. */
char *lp_stack_label(const struct lp_names *names, struct lp_lens *lens, uint32_t stack,
                     unsigned most);

cJSON *lp_function_json(const struct lp_names *names, uint32_t function, int32_t line);
cJSON *lp_stack_json(const struct lp_names *names, uint32_t stack);

#endif
