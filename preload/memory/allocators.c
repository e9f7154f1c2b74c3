#include "preload/memory/allocators.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/lock.h"
#include "preload/loader/patch.h"
#include "preload/memory/allocations.h"
#include "preload/memory/followed.h"
#include "src/elf/unwind.h"
#include "src/lua/memory.h"

#define LOWEST_CODE 65536 /* LuaJIT stands for its own allocator by a small number */
#define USUAL_SIZE 1024   /* is taken for a function that has no unwind table */

/* The table changes only under the loader's lock. */
static struct allocator {
    struct lp_sampled_allocator sampled;
    struct lp_patch patch;
    void *page;
    uint64_t first_bytes; /* unpatched; they tell it from other code that is loaded there later */
    _Atomic uint64_t listed; /* its address, once the rest is set */
} allocators[LP_MAX_ALLOCATORS];

struct sought {
    uint64_t address;
    bool is_surely_function;
};

static struct allocator *allocator_at(uint64_t address) {
    for (int i = 0; i < LP_MAX_ALLOCATORS; i++)
        if (LP_LOAD(allocators[i].listed) == address) return &allocators[i];
    return NULL;
}

static bool is_sampled(uint64_t address) {
    const struct allocator *allocator = allocator_at(address);
    return allocator && lp_patch_stands(&allocator->patch, allocator->page);
}

static bool is_unchanged(const struct allocator *allocator) {
    return lp_peek(NULL, allocator->sampled.address, 8) == allocator->first_bytes;
}

/* Whether it has been patched, or never can be. */
static bool is_settled(uint64_t address) {
    const struct allocator *allocator = allocator_at(address);
    return is_sampled(address) ||
           (allocator && allocator->patch.declined && is_unchanged(allocator));
}

static void prepare(struct allocator *allocator, struct lp_code code) {
    static struct lp_code_gate gate;
    gate = lp_allocations_gate();
    LP_STORE(allocator->listed, 0);
    allocator->first_bytes = lp_peek(NULL, code.address, 8);
    allocator->patch = (struct lp_patch){code, (uint64_t)lp_allocator_entry,
                                         .context = &allocator->sampled, .gate = &gate};
    allocator->page = lp_patch_prepare(&allocator->patch, 1, 0);
    allocator->sampled = (struct lp_sampled_allocator){
        code.address, (lp_lua_alloc *)allocator->patch.original, is_sampled};
    LP_STORE(allocator->listed, code.address);
}

static void patch(struct lp_code code) {
    struct allocator *allocator = allocator_at(code.address);
    bool is_prepared = allocator && is_unchanged(allocator);
    if (is_settled(code.address) || (!allocator && !(allocator = allocator_at(0)))) return;
    if (!is_prepared) prepare(allocator, code);
    allocator->patch.edit = lp_edits_jump(LP_EDIT_ALLOCATORS + (size_t)(allocator - allocators));
    lp_patch_apply(&allocator->patch, 1, allocator->page);
}

static int patch_within(struct dl_phdr_info *info, size_t size, void *context) {
    const struct sought *sought = context;
    struct lp_elf elf = lp_loaded_elf(info);
    struct lp_code code = lp_elf_bytes(&elf, sought->address - elf.bias, PF_R | PF_X);
    (void)size;
    if (code.size < 8) return 0;
    struct lp_code function = lp_elf_function_at(&elf, sought->address);
    if (code.size > USUAL_SIZE) code.size = USUAL_SIZE;
    if (function.address == sought->address)
        patch(function);
    else if (sought->is_surely_function)
        patch(code);
    return 1;
}

static bool may_patch(void) {
    return lp_session.memory_rate && !lp_sandbox_is_hushed() && lp_session_poll();
}

static void walk_objects(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context) {
    lp_loader_walk_begin();
    dl_iterate_phdr(visit, context);
    lp_loader_walk_end();
}

static void watch(struct sought sought) {
    if (sought.address < LOWEST_CODE || is_settled(sought.address) || !may_patch()) return;
    int saved = errno;
    walk_objects(patch_within, &sought);
    errno = saved;
}

static long call_real(enum lp_api hook, uint64_t a, long b, long c, long runtime) {
    return ((const struct lp_runtime *)runtime)->real[hook](a, b, c, 0, 0, 0);
}

long lp_on_new_state(uint64_t allocator, long b, long c, long d, long e, long runtime) {
    (void)d, (void)e;
    watch((struct sought){allocator, true});
    return call_real(LP_API_lua_newstate, allocator, b, c, runtime);
}

long lp_on_set_allocator(uint64_t state, long allocator, long c, long d, long e, long runtime) {
    (void)d, (void)e;
    watch((struct sought){(uint64_t)allocator, true});
    return call_real(LP_API_lua_setallocf, state, allocator, c, runtime);
}

struct first_state {
    struct lp_runtime *runtime;
    long state;
};

/* LuaJIT's own allocator is known only from a state that has it. The loader's lock keeps other
 * threads from making theirs until it is patched. */
static int make_first_state(struct dl_phdr_info *info, size_t size, void *context) {
    struct first_state *first = context;
    (void)info, (void)size;
    first->state = call_real(LP_API_luaL_newstate, 0, 0, 0, (long)first->runtime);
    if (!first->state) return 1;
    int saved = errno;
    uint64_t address =
        LP_LUA_CALL(first->runtime, lua_getallocf, uint64_t(*)(long, void *))(first->state, NULL);
    dl_iterate_phdr(patch_within, &(struct sought){address, true});
    LP_STORE(first->runtime->default_allocator, address);
    errno = saved;
    return 1;
}

long lp_on_new_default_state(uint64_t a, long b, long c, long d, long e, long runtime) {
    struct first_state first = {(struct lp_runtime *)runtime};
    uint64_t known = LP_LOAD(first.runtime->default_allocator);
    (void)a, (void)b, (void)c, (void)d, (void)e;
    if (known) watch((struct sought){known, true});
    if (known || !may_patch() || !first.runtime->api.address[LP_API_lua_getallocf])
        return call_real(LP_API_luaL_newstate, 0, 0, 0, runtime);
    walk_objects(make_first_state, &first);
    return first.state;
}

/* The folder has a link for each thread, and two of its own. */
static bool is_only_thread(void) {
    struct stat folder;
    return !lp_sandbox_has_filter() &&
           lp_bare_syscall(SYS_newfstatat, AT_FDCWD, (long)"/proc/self/task", (long)&folder, 0) ==
               0 &&
           folder.st_nlink == 3;
}

/* Its state was made past no hook: just before an attachment, or by code that was inlined. */
void lp_allocators_check(uint64_t address) {
    static _Atomic uint64_t missed;
    if (!lp_session.memory_rate || is_sampled(address)) return;
    if (atomic_exchange(&missed, address + lp_session.number) != address + lp_session.number &&
        is_only_thread())
        watch((struct sought){address, false});
    if (!is_sampled(address)) lp_thread_notice(LP_NOTICE_NO_ALLOCATOR);
}

/* The edits of an earlier attachment are made again, unless this one wants no samples. */
void lp_allocators_plan(void) {
    const uint64_t *addresses = lp_session.pool.header->allocators;
    lp_followed_clear();
    for (size_t i = 0; i < LP_MAX_ALLOCATORS; i++) {
        if (!lp_session.memory_rate)
            lp_edits_jump(LP_EDIT_ALLOCATORS + i)->size = 0;
        else if (addresses[i])
            dl_iterate_phdr(patch_within, &(struct sought){addresses[i], false});
    }
}
