#include "cli/attach/safety.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#define MAX_FRAMES 512
#define STACK_FOR_LOADER (64 << 10)
#define START_FRAMES 2 /* of libc, below every thread's own */

struct chain {
    const struct lp_objects *objects;
    struct lp_c_frame frames[MAX_FRAMES];
    size_t count;
};

static bool is_in_libc(const struct chain *chain, size_t at) {
    return at < chain->count && (lp_range_has(chain->objects->libc, chain->frames[at].pc) ||
                                 lp_range_has(chain->objects->libpthread, chain->frames[at].pc) ||
                                 lp_range_has(chain->objects->vdso, chain->frames[at].pc));
}

static bool is_ours(const struct chain *chain, size_t at) {
    return at < chain->count && lp_range_has(chain->objects->library, chain->frames[at].pc);
}

/* Whether the frames go down to where the thread began. A fiber's do not. */
static bool is_whole(const struct chain *chain) {
    return chain->count >= START_FRAMES &&
           (lp_range_has(chain->objects->main_start, chain->frames[chain->count - 2].pc) ||
            (is_in_libc(chain, chain->count - 1) && is_in_libc(chain, chain->count - 2)));
}

/* A fiber's stack may be a few kilobytes anywhere. Frames that end in compiled Lua, or on the main
 * stack in code without unwind tables, are given the benefit of the doubt. The kernel extends the
 * main stack; any other shows its end only by a guard. */
static bool has_stack_room(const struct chain *chain, uint64_t sp) {
    const struct lp_maps *maps = &chain->objects->maps;
    const struct lp_mapping *stack = lp_mapping_at(maps, sp);
    const struct lp_mapping *code = lp_mapping_at(maps, chain->frames[chain->count - 1].pc);
    bool ends_in_trace =
        code && !code->inode && code->rights[2] == 'x' && !is_in_libc(chain, chain->count - 2);
    if (!stack) return false;
    if (strcmp(stack->path, "[stack]") == 0)
        return is_whole(chain) ||
               (!is_in_libc(chain, chain->count - 1) && !is_in_libc(chain, chain->count - 2));
    bool guarded =
        stack > maps->all.items && stack[-1].end == stack->start && stack[-1].rights[0] == '-';
    return (is_whole(chain) || ends_in_trace) && guarded && sp - stack->start >= STACK_FOR_LOADER;
}

/* Locks wait with the plain operation. Conditions, semaphores and joins use another. */
static bool waits_for_lock(const struct lp_position *position) {
    return position->syscall == SYS_futex &&
           ((int)position->call.arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET;
}

/* libc may hold any lock while it calls back: in fork, exit or dl_iterate_phdr. */
static bool is_in_callback(const struct chain *chain, size_t from) {
    while (from < chain->count && !is_in_libc(chain, from)) from++;
    size_t end = from;
    while (is_in_libc(chain, end)) end++;
    return end - from > START_FRAMES || chain->count - end > 1;
}

/* Another allocator may have nameless helpers in any object, and threads of its own. So a thread
 * that is not idle must be in Lua's own code, or in what LuaJIT has compiled. */
static bool may_be_in_allocator(const struct chain *chain, bool is_idle) {
    const struct lp_objects *objects = chain->objects;
    bool is_its_thread = objects->allocator_is_library;
    for (size_t i = 0; i < chain->count; i++) {
        if (lp_ranges_have(&objects->allocating, chain->frames[i].pc)) return true;
        is_its_thread &=
            is_in_libc(chain, i) || lp_range_has(objects->allocator, chain->frames[i].pc);
    }
    if (!lp_has_own_allocator(objects)) return false;
    const struct lp_mapping *code = lp_mapping_at(&objects->maps, chain->frames[0].pc);
    return is_its_thread || !(is_idle || lp_ranges_have(&objects->luas, chain->frames[0].pc) ||
                              (code && !code->path[0]));
}

bool lp_is_safe_point(struct lp_objects *objects, const struct lp_tracee *thread) {
    const struct lp_position *position = &thread->position;
    struct chain chain = {objects};
    if (thread->stop != LP_STOP_OURS) return false;
    chain.count = lp_objects_unwind(objects, thread->tid, position, chain.frames, MAX_FRAMES);
    for (size_t i = 0; i < chain.count; i++)
        if (chain.frames[i].is_interrupted || lp_range_has(objects->loader, chain.frames[i].pc))
            return false;

    bool is_asleep = position->syscall >= 0, is_idle = is_asleep && !waits_for_lock(position);
    size_t call = 0; /* the frames of the call into libc that it is in, our wrappers included */
    while (is_in_libc(&chain, call) || (is_asleep && is_ours(&chain, call))) call++;
    size_t outermost = call;
    while (outermost && !is_in_libc(&chain, outermost - 1)) outermost--;
    if (outermost && !is_idle && !lp_ranges_have(&objects->plain, chain.frames[outermost - 1].pc))
        return false;
    return chain.count && !is_ours(&chain, call) && !is_in_callback(&chain, call) &&
           !may_be_in_allocator(&chain, is_idle) && has_stack_room(&chain, position->sp);
}
