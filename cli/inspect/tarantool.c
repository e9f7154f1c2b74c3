#include "cli/inspect/tarantool.h"

#include "src/lua/tarantool.h"

#define SEARCH_REACH 16384          /* bytes of stack above a call into Lua */
#define STACK_REACH UINT64_C(65536) /* far less than a fiber's stack */
#define CORD_REACH 4096             /* from a cord's start to its scheduler */
#define BLOCK 512

static bool is_near(uint64_t a, uint64_t b) {
    return a - b + STACK_REACH < 2 * STACK_REACH;
}

static size_t read_name(const struct lp_cord *cord, struct lp_memory *memory, uint64_t fiber,
                        char *out, size_t size) {
    return lp_peek_text(memory, lp_peek(memory, fiber + cord->name_offset, 8), out, size);
}

static bool may_be_pointer(uint64_t word) {
    return word >= STACK_REACH && word % 8 == 0 && !(word >> 48);
}

/* A fiber that has yielded points to it. */
static uint64_t scheduler_of(const struct lp_cord *cord, struct lp_memory *memory, uint64_t fiber) {
    char name[sizeof "sched" + 1];
    for (uint64_t at = fiber; at < fiber + cord->name_offset; at += 8) {
        uint64_t other = lp_peek(memory, at, 8);
        if (may_be_pointer(other) && lp_fiber_has_inline_name(memory, other, cord->name_offset) &&
            read_name(cord, memory, other, name, sizeof name) && strcmp(name, "sched") == 0)
            return other;
    }
    return 0;
}

/* Only the scheduler proves that this is Tarantool. */
static bool is_fiber(struct lp_cord *cord, struct lp_memory *memory, uint64_t address) {
    char name[LP_INLINE_FIBER_NAME + 1];
    if (cord->scheduler)
        return lp_fiber_has_inline_name(memory, address, cord->name_offset) ||
               read_name(cord, memory, address, name, sizeof name) == LP_INLINE_FIBER_NAME;
    cord->name_offset = lp_fiber_name_offset(memory, address);
    cord->scheduler = scheduler_of(cord, memory, address);
    return cord->scheduler;
}

static uint64_t fiber_of(struct lp_cord *cord, struct lp_memory *memory, uint64_t c_frame) {
    uint64_t words[BLOCK / 8];
    for (uint64_t at = c_frame - c_frame % BLOCK;
         at < c_frame + SEARCH_REACH && memory->read(memory, at, words, BLOCK); at += BLOCK)
        for (size_t i = 0; i < BLOCK / 8; i++)
            if (may_be_pointer(words[i]) && is_near(lp_peek(memory, words[i], 8), c_frame) &&
                is_fiber(cord, memory, words[i]))
                return words[i];
    return 0;
}

/* Going back from the scheduler, the first address of a fiber is the cord's start. */
static bool is_running(const struct lp_cord *cord, struct lp_memory *memory, uint64_t fiber) {
    for (uint64_t at = cord->scheduler - 8; at > cord->scheduler - CORD_REACH; at -= 8) {
        uint64_t word = lp_peek(memory, at, 8);
        if (word == fiber) return true;
        if (may_be_pointer(word) && lp_fiber_has_inline_name(memory, word, cord->name_offset))
            break;
    }
    return false;
}

bool lp_tarantool_fiber(struct lp_cord *cord, struct lp_memory *memory, uint64_t c_frame,
                        struct lp_found_fiber *found) {
    uint64_t fiber = fiber_of(cord, memory, c_frame);
    if (!fiber) return false;
    found->is_parked = !is_running(cord, memory, fiber);
    char name[sizeof found->name];
    size_t length;
    read_name(cord, memory, fiber, name, sizeof name);
    const char *purpose = lp_fiber_purpose(name, &length);
    *(char *)mempcpy(found->name, purpose, length) = '\0';
    return true;
}
