/* Every switch is a call of libcoro's coro_transfer(from, to). Releases differ in whether it has a
 * symbol, so it is known by its code, which also proves how it lays out a parked stack. */
#include "preload/routes/tarantool.h"

#include "preload/api/calls.h"
#include "preload/core/aside.h"
#include "preload/core/name_key.h"
#include "preload/core/probe.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/patch.h"
#include "preload/lua/fibers.h"
#include "src/elf/unwind.h"
#include "src/lua/tarantool.h"

#define SAVED_REGISTERS 48 /* bytes, between a parked stack pointer and the return address */
#define CREATOR_REACH 1024 /* from our frame to the variables of coro_create */
#define ONE_CALL 24        /* bytes of a function that only makes one, at most */

static const uint8_t transfer_code[] = {
    0x55, 0x53, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56, 0x41, 0x57, /* push rbp rbx r12 r13 r14 r15 */
    0x48, 0x89, 0x27,                                           /* mov %rsp, (%rdi) */
    0x48, 0x8b, 0x26,                                           /* mov (%rsi), %rsp */
    0x41, 0x5f, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5b, 0x5d, /* pop them */
    0x59, 0xff, 0xe1,                                           /* pop %rcx; jmp *%rcx */
};

static struct {
    void (*transfer)(uint64_t from, uint64_t to);
    void (*raise)(uint64_t state);
    uint64_t (*main_state)(void);
    uint64_t (*last_error)(void); /* this and the next only read a field */
    const char *(*message_of)(uint64_t error);
    uint64_t tag;
    struct lp_code code; /* all of the program's */
    _Atomic unsigned name_offset;
} tarantool;

static LP_THREAD_LOCAL uint64_t creator; /* the context of the last call of coro_create */

static uint64_t main_state(void) {
    uint64_t state = tarantool.main_state();
    return state ? state | tarantool.tag : 0;
}

static uint64_t find_name_offset(uint64_t fiber, uint64_t b, uint64_t c) {
    struct lp_probe probe = lp_probe_new();
    (void)b, (void)c;
    return lp_fiber_name_offset(&probe.memory, fiber);
}

static void tell_name(uint64_t fiber, uint64_t *key, bool is_quiet) {
    if (LP_UNLIKELY(!tarantool.name_offset) && !*key) {
        *key = 1; /* one try for each fiber */
        unsigned offset = (unsigned)lp_aside(fiber, 0, 0, find_name_offset);
        if (offset) tarantool.name_offset = offset;
    }
    if (!tarantool.name_offset) return;
    const char *name = (const char *)lp_peek(NULL, fiber + tarantool.name_offset, 8);
    uint64_t known = *key;
    if (!name || (*key = lp_name_key(name, strlen(name))) == known) return;
    size_t length;
    name = lp_fiber_purpose(name, &length);
    if (length && !is_quiet) lp_api_calls.name(name, length, false);
}

/* A box.error is raised as a pointer to what is then the fiber's last error. */
static const char *message_at(uint64_t pointer) {
    bool is_last = pointer && tarantool.last_error && tarantool.last_error() == pointer;
    return is_last && tarantool.message_of ? tarantool.message_of(pointer) : NULL;
}

static struct lp_fiber_host host = {
    .main_state = main_state, .tell_name = tell_name, .message_at = message_at};

static void on_raise(uint64_t state) {
    lp_fiber_see_error(state | tarantool.tag);
    tarantool.raise(state);
}

/* coro_create enters a new stack from a context in its own frame, and that comes straight back. */
static bool is_creation(uint64_t from, uint64_t to) {
    if (to == host.running()) return false;
    if (to == creator) return true;
    if (from - (uint64_t)lp_stack_pointer() > CREATOR_REACH) return false;
    creator = from;
    return true;
}

/* A context is the start of its fiber. A new fiber has not been parked by us either. */
static void on_transfer(uint64_t from, uint64_t to) {
    if (is_creation(from, to)) {
        tarantool.transfer(from, to);
        return;
    }
    struct lp_parked_fiber parked;
    uint64_t stack_pointer = lp_peek(NULL, to, 8);
    uint64_t next = lp_peek(NULL, stack_pointer + SAVED_REGISTERS, 8);
    lp_fiber_park(&parked, from);
    if (LP_UNLIKELY(next - tarantool.code.address < tarantool.code.size))
        lp_fiber_adopt(to, stack_pointer);
    tarantool.transfer(from, to);
    lp_fiber_unpark(&parked);
}

static uint64_t exported(const struct lp_runtime *runtime, const char *name) {
    const Elf64_Sym *symbol = lp_dynamic_lookup(lp_dynamic_of(&runtime->elf), name);
    return symbol ? runtime->elf.bias + symbol->st_value : 0;
}

/* The segment of code that holds a loaded address. */
static struct lp_code code_around(const struct lp_elf *elf, uint64_t address) {
    for (const Elf64_Phdr *at = elf->segments; at < elf->segments + elf->segment_count; at++)
        if (at->p_type == PT_LOAD && address - elf->bias - at->p_vaddr < at->p_memsz)
            return lp_elf_bytes(elf, at->p_vaddr, PF_R | PF_X);
    return (struct lp_code){NULL, 0, 0};
}

/* Empty unless the code occurs just once. */
static struct lp_code find_transfer(struct lp_code all) {
    size_t size = sizeof transfer_code;
    const uint8_t *first = all.size ? memmem(all.bytes, all.size, transfer_code, size) : NULL;
    if (!first ||
        memmem(first + 1, all.size - (size_t)(first + 1 - all.bytes), transfer_code, size))
        return (struct lp_code){NULL, 0, 0};
    return (struct lp_code){first, size, (uint64_t)first};
}

/* Every error is raised by lj_err_run. It is not exported, but lua_error does nothing else than
 * call it. */
static struct lp_code find_raise(const struct lp_runtime *runtime) {
    struct lp_code caller = lp_elf_function_at(&runtime->elf, exported(runtime, "lua_error"));
    size_t offset = 0;
    uint64_t target = caller.size <= ONE_CALL ? lp_code_next_branch(caller, &offset) : 0;
    struct lp_code callee = lp_elf_function_at(&runtime->elf, target);
    return callee.address == target ? callee : (struct lp_code){NULL, 0, 0};
}

void lp_tarantool_install(struct lp_runtime *runtime, size_t first_edit) {
    struct lp_patch patches[LP_TARANTOOL_PATCHES] = {{.handler = (uint64_t)on_transfer},
                                                     {.handler = (uint64_t)on_raise}};
    for (size_t i = 0; i < LP_TARANTOOL_PATCHES; i++) {
        patches[i].context = runtime;
        patches[i].edit = lp_edits_jump(first_edit + i);
        if (patches[i].edit) patches[i].edit->size = 0;
    }
    if (runtime->api.family != LP_LUA_JIT || !runtime->permanent || tarantool.transfer) return;
    uint64_t running = exported(runtime, "fiber_self"), state = exported(runtime, "luaT_state");
    if (!running || !state) return;
    host.running = (uint64_t(*)(void))running;
    tarantool.main_state = (uint64_t(*)(void))state;
    tarantool.last_error = (uint64_t(*)(void))exported(runtime, "box_error_last");
    tarantool.message_of = (const char *(*)(uint64_t))exported(runtime, "box_error_message");
    tarantool.tag = runtime->tag;
    tarantool.code = code_around(&runtime->elf, running);
    if (runtime->route) patches[0].function = find_transfer(tarantool.code);
    if (patches[0].function.size) patches[1].function = find_raise(runtime);
    void *page = lp_patch_prepare(patches, LP_TARANTOOL_PATCHES, 0);
    tarantool.transfer = (void (*)(uint64_t, uint64_t))patches[0].original;
    tarantool.raise = (void (*)(uint64_t))patches[1].original;
    lp_patch_apply(patches, LP_TARANTOOL_PATCHES, page);
    if (patches[0].original && !patches[0].declined)
        lp_fibers_follow(&host);
    else
        lp_thread_notice(LP_NOTICE_NO_FIBERS);
}
