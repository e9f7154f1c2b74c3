/* names.h: the texts, functions and stacks of a recording, each by an id that counts from 1.
 *
 * A stack is its innermost frame and the stack of its caller, so stacks share their outer parts.
 * A caller's id is always lower than its callee's. Id 0 is the empty text, the unknown function
 * and the empty stack.
 */
#ifndef LP_MODEL_NAMES_H
#define LP_MODEL_NAMES_H

#include <stdbool.h>

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/source/lines.h"

#define LP_MAX_IDS (1u << 26)
#define LP_NO_SOURCE LP_MAX_IDS
#define LP_MAX_DEPTH 256
#define LP_CONTEXT_LINES 4 /* kept on each side of a frame's line */

/* Stored in recordings: add at the end. */
enum lp_origin {
    LP_FROM_FILE,  /* `file` is a path */
    LP_FROM_CHUNK, /* `file` is another chunk name: a label after "=", or the code itself */
    LP_FROM_C,
    LP_FROM_NOWHERE, /* a remark in a frame's place, such as that frames were left out */
    /* These two are machine code, and only in a sample's `native` stack. `file` is the path of the
     * object, or LP_KERNEL. There is always a name: without a symbol, such as "libz.so.1+0x3a40".
     */
    LP_FROM_NATIVE,
    LP_FROM_INTERPRETER, /* Lua's own machinery, which outputs hide unless they are asked for it */
};

#define LP_KERNEL "[kernel]" /* the object of a system call */

#define LP_OUTSIDE_LUA "(outside Lua)" /* the remark that is the whole stack of such a sample */

/* The remark under the frame that set the collector off. Only finalizers are under it. */
#define LP_COLLECTOR "(garbage collector)"

#define LP_NOT_SAMPLED "(not sampled)"

struct lp_function {
    uint32_t name, file; /* texts; an anonymous function has no name */
    int32_t defined;
    uint32_t shape; /* tells apart functions of one line */
    enum lp_origin origin;
    /* A file may have had several texts. `source` is the text under which the lines of this
     * function's are kept, or 0 if that is `file`, or LP_NO_SOURCE. */
    uint32_t source;
    uint32_t variant; /* tells apart functions that were loaded at one place at different times */
    uint64_t address; /* of machine code, within the object that is its `file`; else 0 */
};

struct lp_frame {
    uint32_t caller, function;
    int32_t line;
    uint32_t depth;
};

struct lp_source {
    char *text;
    uint32_t *starts; /* of each line, and then the size */
    uint32_t size, line_count;
};

struct lp_names {
    LP_ARRAY(char *) texts;
    LP_ARRAY(struct lp_function) functions;
    LP_ARRAY(struct lp_frame) stacks;
    struct lp_map text_ids, function_ids, stack_ids;
    /* While recording, whole source files; in a replay, the lines around each frame. */
    LP_ARRAY(struct lp_source) sources; /* by the file's text */
    size_t source_bytes;
    LP_ARRAY(char *) lines;
    struct lp_map line_index; /* a file and a line to its place in `lines` plus 1 */
    uint32_t renames;         /* rises when a known function gets a name */
    /* With a budget of bytes, items beyond it are refused as when the ids have run out. */
    size_t budget, bytes;
    bool has_refused;
};

void lp_names_init(struct lp_names *names);
void lp_names_free(struct lp_names *names);

/* Each returns the id of an equal item, or adds one. A Lua function is the same whatever it is
 * called, and keeps the first name that it is given. */
uint32_t lp_names_text(struct lp_names *names, const char *text);
uint32_t lp_names_function(struct lp_names *names, struct lp_function function);
uint32_t lp_names_stack(struct lp_names *names, uint32_t caller, uint32_t function, int32_t line);

/* `caller` with one more frame, which is a remark. */
uint32_t lp_names_remark(struct lp_names *names, uint32_t caller, const char *text);

/* The function that stands for time in the kernel, by the name of a system call. */
uint32_t lp_names_kernel(struct lp_names *names, const char *call);

/* Whether there is room to spare for native frames, which must not crowd out Lua's. */
static inline bool lp_names_are_roomy(const struct lp_names *names) {
    return !names->budget || names->bytes < names->budget / 2;
}

/* The stack that shows CPU time which no sample stands for, under a body or, with 0, alone. */
uint32_t lp_names_unsampled(struct lp_names *names, uint32_t body);

/* Keeps a copy of the first content that is given for a text, while there is room. Returns whether
 * this is the content that is kept. */
bool lp_names_add_source(struct lp_names *names, uint32_t file, const char *content, size_t size);

/* A line of such a file, counted from 1. Its text is NULL if there is none. */
struct lp_slice lp_names_source_line(const struct lp_names *names, uint32_t file, uint32_t line);

void lp_names_add_line(struct lp_names *names, uint32_t file, uint32_t line, const char *text);

/* NULL if the recording does not hold it. */
const char *lp_line_of(const struct lp_names *names, uint32_t file, uint32_t line);

/* What to give as `file` for the lines of a function. */
static inline uint32_t lp_source_of(const struct lp_function *function) {
    return function->source ? function->source : function->file;
}

static inline const char *lp_text_of(const struct lp_names *names, uint32_t text) {
    return names->texts.items[text] ? names->texts.items[text] : "";
}

static inline const struct lp_frame *lp_frame_of(const struct lp_names *names, uint32_t stack) {
    return &names->stacks.items[stack];
}

/* The stack of the outermost frame alone. */
static inline uint32_t lp_stack_root(const struct lp_names *names, uint32_t stack) {
    while (lp_frame_of(names, stack)->caller) stack = lp_frame_of(names, stack)->caller;
    return stack;
}

/* Fills `path` from the innermost frame, and returns the depth. */
static inline size_t lp_stack_path(const struct lp_names *names, uint32_t stack,
                                   uint32_t path[LP_MAX_DEPTH]) {
    size_t depth = 0;
    for (; stack; stack = lp_frame_of(names, stack)->caller) path[depth++] = stack;
    return depth;
}

static inline const struct lp_function *lp_function_of(const struct lp_names *names,
                                                       uint32_t function) {
    return &names->functions.items[function];
}

#endif
