/* natives.h: turns frames of machine code into functions of the recording. */
#ifndef LP_COLLECT_PEEK_NATIVES_H
#define LP_COLLECT_PEEK_NATIVES_H

#include "cli/native/unwind.h"
#include "src/model/names.h"

/* The frames that are above the innermost Lua function, innermost first. */
struct lp_native_part {
    const struct lp_native_frame *frames;
    size_t count;
    size_t helpers; /* so many of the outermost were called by the interpreter for its own work */
    const struct lp_native_elf *lua; /* the elf of that interpreter, or NULL */
    bool is_cut;                     /* further callers are unknown */
    bool in_kernel;
};

#define LP_MAX_NATIVE_FUNCTIONS (LP_MAX_NATIVE_FRAMES + 3)

/* Lists them outermost first, with remarks among them, and returns how many. */
size_t lp_name_natives(struct lp_names *names, const struct lp_native_part *part,
                       uint32_t functions[LP_MAX_NATIVE_FUNCTIONS]);

/* Whether Lua's collector is among them. */
bool lp_natives_collect(const struct lp_native_part *part);

#endif
