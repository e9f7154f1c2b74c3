/* descriptions.h: the long records that describe sources, functions and stacks.
 *
 * Sources, functions and stacks are described once and then named by their place in the thread's
 * cache. The launcher keeps a copy of each cache, so a later description replaces an earlier one
 * on both sides. Place 0 means none. A stack is described as
 *
 *   STACK_BEGIN { [ [SOURCE] FUNCTION ] FRAME } STACK_END              innermost frame first
 *
 * Instructions are counted in shared memory, so that a kill or an exec loses none. Each place has a
 * counter, which only rises. A counted stack's STACK_END says from which value on it is that
 * stack's. Calls are counted at a second place, whose stack has no frames but those of the first.
 */
#ifndef LP_WIRE_DESCRIPTIONS_H
#define LP_WIRE_DESCRIPTIONS_H

#include <stddef.h>
#include <stdint.h>

#include "src/wire/mix.h"

#define LP_CACHE_PLACES 4032 /* as many 8-byte keys as fit in a chunk, rounded down */
#define LP_MAX_SOURCE 24576  /* longer chunk names are cut; both count the NUL */
#define LP_MAX_NAME 128

/* Text: the chunk name, as Lua holds it. */
struct lp_long_source {
    uint32_t place;
};

/* Something that a loaded Lua function tells of the text that it was compiled from. */
enum lp_clue_kind {
    LP_CLUE_LOCAL,   /* a word; these come in the order of their declarations */
    LP_CLUE_UPVALUE, /* a word */
    LP_CLUE_STRING,  /* a word */
    LP_CLUE_NUMBER,  /* `detail` is its key if this Lua's numbers have 32 bits, or 0 */
    LP_CLUE_FETCH,   /* a word: the global or field that the code on line `detail` reads */
    LP_CLUE_LINE,    /* line `detail` has code */
    LP_CLUE_CODE,    /* a hash of instructions, which only tells functions apart */
    LP_CLUE_NO_MORE, /* the function has no locals, upvalues or strings but those given */
};

#define LP_MAX_CLUES 128
#define LP_WORD_BYTES 32

struct lp_clue {
    uint32_t kind, key, detail;
};

/* How much of a name or a string makes its key: up to what a source may spell in another way. */
static inline size_t lp_word_length(const char *text, size_t length) {
    size_t at = 0;
    while (at < length && at < LP_WORD_BYTES && (signed char)text[at] >= ' ' && text[at] != '\\' &&
           text[at] != '"' && text[at] != '\'')
        at++;
    return at;
}

static inline uint32_t lp_word_key(const char *text, size_t length) {
    uint64_t key = 1;
    for (size_t i = lp_word_length(text, length); i--;) key = lp_mix(key, (uint8_t)text[i]);
    return (uint32_t)key;
}

/* Without the sign, which is a token of its own, and only as exact as any Lua's numbers are. */
static inline uint32_t lp_number_key(double number) {
    union {
        float number;
        uint32_t bits;
    } both = {(float)number};
    return both.bits & INT32_MAX;
}

/* A Lua function is followed by its clues. For a C function `source` is 0, and the text is its name
 * in package.loaded. */
struct lp_long_function {
    uint32_t place, source;
    int32_t defined, last_defined;
    uint32_t shape, clue_count;
};

/* `function` is 0 for frames left out. Text: the name at the call site. */
struct lp_long_frame {
    uint32_t function;
    int32_t line;
};

struct lp_long_stack_end {
    uint32_t place;
    uint32_t caller;            /* the place of a stack that lies beyond the frames, or 0 */
    uint64_t counted_from : 63; /* plus 1; 0 for a stack that is not counted */
    uint64_t counts_calls : 1;  /* of the innermost function, in place of instructions */
};

#endif
