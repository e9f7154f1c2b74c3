#include "cli/attach/safety.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "cli/attach/chain.h"
#include "src/wire/calls.h"

#define STACK_FOR_LOADER (64 << 10)
#define CLONE3 435     /* older headers lack it */
#define START_FRAMES 2 /* of libc, below every thread's own */

static bool is_in_libc(const struct lp_chain *chain, size_t at) {
    return at < chain->count && (lp_range_has(chain->objects->libc, chain->frames[at]) ||
                                 lp_range_has(chain->objects->libpthread, chain->frames[at]) ||
                                 lp_range_has(chain->objects->vdso, chain->frames[at]));
}

static bool is_ours(const struct lp_chain *chain, size_t at) {
    return at < chain->count && lp_range_has(chain->objects->library, chain->frames[at]);
}

/* Whether the frames go down to where the thread began. A fiber's do not. musl's first function
 * never returns, and so cannot be unwound. */
static bool is_whole(const struct lp_chain *chain) {
    if (chain->objects->has_musl)
        return chain->end == LP_CHAIN_OUTERMOST && is_in_libc(chain, chain->count - 1);
    return chain->count >= START_FRAMES &&
           (lp_range_has(chain->objects->main_start, chain->frames[chain->count - 2]) ||
            (is_in_libc(chain, chain->count - 1) && is_in_libc(chain, chain->count - 2)));
}

/* A fiber's stack may be a few kilobytes anywhere. Frames that end in compiled Lua, or on the main
 * stack in code that we cannot unwind, are given the benefit of the doubt. The kernel extends the
 * main stack; any other shows its end only by a guard. */
static bool has_stack_room(const struct lp_chain *chain, uint64_t sp) {
    const struct lp_maps *maps = &chain->objects->maps;
    const struct lp_mapping *stack = lp_mapping_at(maps, sp);
    const struct lp_mapping *code = lp_mapping_at(maps, chain->frames[chain->count - 1]);
    bool ends_in_trace =
        code && !code->inode && code->rights[2] == 'x' && !is_in_libc(chain, chain->count - 2);
    if (!stack) return false;
    if (strcmp(stack->path, "[stack]") == 0)
        return is_whole(chain) ||
               (chain->end == LP_CHAIN_CUT && !is_in_libc(chain, chain->count - 1) &&
                !is_in_libc(chain, chain->count - 2));
    bool guarded =
        stack > maps->all.items && stack[-1].end == stack->start && stack[-1].rights[0] == '-';
    return (is_whole(chain) || ends_in_trace) && guarded && sp - stack->start >= STACK_FOR_LOADER;
}

/* Whether it sleeps until something happens outside libc. `function` is where it is in the one of
 * libc that it has called. glibc's locks wait with another operation than its conditions do. */
static bool is_idle_in(const struct lp_objects *objects, uint64_t function,
                       const struct lp_position *position) {
    switch (position->syscall) {
    case SYS_futex:
        return ((int)position->call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ||
               lp_ranges_have(&objects->idling, function);
#ifdef SYS_fork
    case SYS_fork:
#endif
    case SYS_clone: /* libc makes these under its locks, and a stop may come just before one */
    case CLONE3:
    case SYS_brk:
    case SYS_mmap:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_exit:
    case SYS_rt_sigprocmask: return false;
    default: return position->syscall >= 0;
    }
}

/* A fork in musl takes the loader's lock and then each of the others. musl opens files under
 * several of those, as for time zones. */
static bool may_hold_up_fork(const struct lp_chain *chain, const struct lp_position *position) {
    const struct lp_objects *objects = chain->objects;
    uint64_t subject;
    enum lp_call call = lp_call_of_syscall(position->syscall, position->call.arguments, &subject);
    for (size_t i = 0; i < chain->count; i++)
        if (lp_ranges_have(&objects->excluding_forks, chain->frames[i])) return true;
    return (!call && position->syscall != SYS_restart_syscall) ||
           lp_calls[call].subject == LP_SUBJECT_PATH;
}

/* libc may hold any lock while it calls back: in fork, exit or dl_iterate_phdr. */
static bool is_in_callback(const struct lp_chain *chain, size_t from) {
    while (from < chain->count && !is_in_libc(chain, from)) from++;
    size_t end = from;
    while (is_in_libc(chain, end)) end++;
    return end - from > START_FRAMES || chain->count - end > 1;
}

/* Another allocator may have nameless helpers in any object, and threads of its own. So a thread
 * that is not idle must be in Lua's own code, or in what LuaJIT has compiled. */
static bool may_be_in_allocator(const struct lp_chain *chain, bool is_idle) {
    const struct lp_objects *objects = chain->objects;
    bool is_its_thread = objects->allocator_is_library;
    for (size_t i = 0; i < chain->count; i++) {
        if (lp_ranges_have(&objects->allocating, chain->frames[i])) return true;
        is_its_thread &= is_in_libc(chain, i) || lp_range_has(objects->allocator, chain->frames[i]);
    }
    if (!lp_has_own_allocator(objects)) return false;
    const struct lp_mapping *code = lp_mapping_at(&objects->maps, chain->frames[0]);
    return is_its_thread || !(is_idle || lp_ranges_have(&objects->luas, chain->frames[0]) ||
                              (code && !code->path[0]));
}

bool lp_is_safe_point(struct lp_objects *objects, const struct lp_tracee *thread) {
    const struct lp_position *position = &thread->position;
    struct lp_chain chain;
    if (thread->stop != LP_STOP_OURS) return false;
    lp_chain_read(&chain, objects, thread->tid, position);
    if (!chain.count || chain.end == LP_CHAIN_IN_HANDLER) return false;
    for (size_t i = 0; i < chain.count; i++)
        if (lp_range_has(objects->loader, chain.frames[i])) return false;

    size_t call = 0; /* the frames of the call into libc that it is in, our wrappers included */
    while (is_in_libc(&chain, call) || (position->syscall >= 0 && is_ours(&chain, call))) call++;
    size_t outermost = call;
    while (outermost && !is_in_libc(&chain, outermost - 1)) outermost--;
    uint64_t function = outermost ? chain.frames[outermost - 1] : 0;
    bool is_idle = is_idle_in(objects, function, position) &&
                   !(objects->has_musl && may_hold_up_fork(&chain, position));
    if (function && !is_idle && !lp_ranges_have(&objects->plain, function)) return false;
    return !is_ours(&chain, call) && !is_in_callback(&chain, call) &&
           !may_be_in_allocator(&chain, is_idle) && has_stack_room(&chain, position->sp);
}
