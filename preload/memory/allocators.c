#include "preload/memory/allocators.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/loader/callers.h"
#include "preload/loader/edits.h"
#include "preload/loader/lock.h"
#include "preload/loader/patch.h"
#include "preload/memory/allocations.h"
#include "preload/memory/followed.h"
#include "src/elf/unwind.h"
#include "src/lua/memory.h"

#define LOWEST_CODE 65536 /* LuaJIT stands for its own allocator by a small number */
#define PATIENCE 40000    /* naps */
#define USUAL_SIZE 1024   /* is taken for a function that has no unwind table */

/* The table changes only in a thread's turn. */
static struct allocator {
    struct lp_sampled_allocator sampled;
    struct lp_patch patch;
    void *page;
    uint64_t first_bytes; /* unpatched; they tell it from other code that is loaded there later */
    _Atomic uint64_t listed; /* its address, once the rest is set */
} allocators[LP_MAX_ALLOCATORS];

static _Atomic uint64_t turn; /* the process's image while one of its threads patches */
static LP_THREAD_LOCAL bool has_turn;
static _Atomic bool is_overrun;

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

/* Without an unwind table, only an address that Lua was handed is known to start a function. */
static void patch_at(uint64_t address, bool is_surely_function) {
    struct lp_elf elf = lp_elf_with_code(address, !lp_runtimes.watching);
    struct lp_code code = lp_elf_bytes(&elf, address - elf.bias, PF_R | PF_X);
    if (code.size < 8) return;
    struct lp_code function = lp_elf_function_at(&elf, address);
    if (code.size > USUAL_SIZE) code.size = USUAL_SIZE;
    if (is_overrun) return;
    if (function.address == address)
        patch(function);
    else if (is_surely_function)
        patch(code);
}

/* Returns false if nothing may be patched. A thread that has waited too long goes on to use its
 * allocator, so none is patched after that. A turn from before a fork is void. */
static bool take_turn(void) {
    if (!lp_session.memory_rate || lp_sandbox_is_hushed() || has_turn || !lp_session_poll() ||
        !lp_thread_ready())
        return false;
    for (int naps = 0; atomic_exchange(&turn, lp_self.image) == lp_self.image; naps++) {
        if (naps == PATIENCE) is_overrun = true;
        if (is_overrun) return false;
        lp_nap();
    }
    return has_turn = true;
}

static void end_turn(void) {
    has_turn = false;
    turn = 0;
}

static void watch(uint64_t address, bool is_surely_function) {
    if (address < LOWEST_CODE || is_settled(address) || !take_turn()) return;
    int saved = errno;
    patch_at(address, is_surely_function);
    end_turn();
    errno = saved;
}

static long call_real(enum lp_api hook, uint64_t a, long b, long c, long runtime) {
    return ((const struct lp_runtime *)runtime)->real[hook](a, b, c, 0, 0, 0);
}

long lp_on_new_state(uint64_t allocator, long b, long c, long d, long e, long runtime) {
    (void)d, (void)e;
    watch(allocator, true);
    return call_real(LP_API_lua_newstate, allocator, b, c, runtime);
}

long lp_on_set_allocator(uint64_t state, long allocator, long c, long d, long e, long runtime) {
    (void)d, (void)e;
    watch((uint64_t)allocator, true);
    return call_real(LP_API_lua_setallocf, state, allocator, c, runtime);
}

/* LuaJIT's own allocator is known only from a state that has it. So other threads wait to make
 * theirs until the first is made, and that is patched. */
long lp_on_new_default_state(uint64_t a, long b, long c, long d, long e, long context) {
    struct lp_runtime *runtime = (struct lp_runtime *)context;
    uint64_t known = LP_LOAD(runtime->default_allocator);
    (void)a, (void)b, (void)c, (void)d, (void)e;
    watch(known, true);
    if (known || !runtime->api.address[LP_API_lua_getallocf] || !take_turn())
        return call_real(LP_API_luaL_newstate, 0, 0, 0, context);
    long state = call_real(LP_API_luaL_newstate, 0, 0, 0, context);
    int saved = errno;
    if (state) {
        known = LP_LUA_CALL(runtime, lua_getallocf, uint64_t(*)(long, void *))(state, NULL);
        patch_at(known, true);
        LP_STORE(runtime->default_allocator, known);
    }
    end_turn();
    errno = saved;
    return state;
}

/* The folder has a link for each thread, and two of its own. */
static bool is_only_thread(void) {
    struct stat folder = {0};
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
        watch(address, false);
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
            patch_at(addresses[i], false);
    }
}
