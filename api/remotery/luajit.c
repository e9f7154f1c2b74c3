#include "api/remotery/luajit.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/remotery/state.h"
#include "src/lua/global.h"

#define COUNT_HOOK 8

/* A callback is a few instructions, which load its number and its Lua's global state, and jump. */
struct stub {
    uint64_t entry, global;
    uint8_t reference; /* as in a layout */
};

static bool take(uint64_t *at, uint64_t bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (lp_peek(NULL, *at + i, 1) != (bytes >> 8 * i & 0xff)) return false;
    *at += size;
    return true;
}

#ifdef __x86_64__
static struct stub read_stub(uint64_t at) {
    take(&at, 0xfa1e0ff3, 4);                         /* endbr64 */
    if (!take(&at, 0xb0, 1)) return (struct stub){0}; /* mov al */
    at++;
    if (take(&at, 0xeb, 1)) at += 1 + (int8_t)lp_peek(NULL, at, 1); /* jmp */
    if (!take(&at, 0xb455, 2)) return (struct stub){0};             /* push rbp; mov ah */
    at++;
    uint8_t size = take(&at, 0x48, 1) ? 8 : 4;
    if (!take(&at, 0xbd, 1)) return (struct stub){0}; /* mov rbp */
    uint64_t global = lp_peek(NULL, at, size);
    at += size;
    if (!take(&at, 0x25ff, 2)) return (struct stub){0}; /* jmp [rip + ...] */
    return (struct stub){lp_peek(NULL, at + 4 + lp_peek_int(NULL, at), 8), global, size};
}
#else
static struct stub read_stub(uint64_t at) {
    take(&at, 0xd503245f, 4);                                                       /* bti c */
    if ((lp_peek(NULL, at, 4) & 0xffe0001f) != 0x52800009) return (struct stub){0}; /* mov w9 */
    uint32_t branch = (uint32_t)lp_peek(NULL, at + 4, 4);
    if (branch >> 26 != 5) return (struct stub){0};
    uint64_t head = at + 4 + (int32_t)(branch << 6) / 16;
    if (!take(&head, 0x580000aa5800008b, 8)) return (struct stub){0}; /* ldr x11; ldr x10 */
    return (struct stub){lp_peek(NULL, head + 8, 8), lp_peek(NULL, head + 16, 8), 8};
}
#endif

bool lp_rmt_is_mapped(lp_rmt_function *function) {
    uintptr_t page = (uintptr_t)function & -(uintptr_t)getpagesize();
    return msync((void *)page, 1, MS_ASYNC) == 0 || errno != ENOMEM;
}

struct hook_calls {
    uintptr_t entry;
    lp_rmt_function *set_hook, *get_hook, *get_hook_mask; /* NULL if it exports none */
};

/* From the interpreter's own object, which the host may have opened with RTLD_LOCAL. Only on that
 * Lua's thread: before glibc 2.34, the loader's calls may be unsafe on several. */
static void find_hook_calls(struct hook_calls *luajit) {
    Dl_info info;
    if (!dladdr((void *)luajit->entry, &info)) return;
    void *object = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!object) object = dlopen(NULL, RTLD_LAZY); /* the program cannot be opened by its name */
    if (!object) return;
    luajit->set_hook = (lp_rmt_function *)dlsym(object, "lua_sethook");
    luajit->get_hook = (lp_rmt_function *)dlsym(object, "lua_gethook");
    luajit->get_hook_mask = (lp_rmt_function *)dlsym(object, "lua_gethookmask");
    Dl_info found;
    if (!luajit->get_hook || !luajit->get_hook_mask || !dladdr((void *)luajit->set_hook, &found) ||
        found.dli_fbase != info.dli_fbase)
        luajit->set_hook = NULL;
    dlclose(object);
    dlerror();
}

static struct hook_calls hook_calls_of(uintptr_t entry) {
    static struct hook_calls last;
    lp_rmt_lock();
    struct hook_calls calls = last;
    lp_rmt_unlock();
    if (calls.entry == entry) return calls;
    calls = (struct hook_calls){entry};
    find_hook_calls(&calls);
    lp_rmt_lock();
    last = calls;
    lp_rmt_unlock();
    return calls;
}

uintptr_t lp_rmt_luajit_entry(lp_rmt_function *function) {
    return function && lp_rmt_is_mapped(function) ? read_stub((uintptr_t)function).entry : 0;
}

/* To set a hook aborts the recording of a trace, even if it is the one that is set, or none. But
 * it would restart a count hook's countdown. */
void lp_rmt_luajit_stay_interpreted(uintptr_t entry, lp_rmt_function *callback) {
    struct hook_calls calls = hook_calls_of(entry);
    if (!calls.set_hook) return;
    struct stub stub = read_stub((uintptr_t)callback);
    if (stub.entry != entry) return;
    struct lp_lua_layout layout = {.family = LP_LUA_JIT, .reference = stub.reference};
    struct lp_lua_global global = lp_lua_global_at(&layout, NULL, stub.global);
    if (!global.fields) return;
    uint64_t state = lp_lua_reference(&layout, NULL, stub.global + global.fields->main_thread);
    int mask = ((int (*)(uint64_t))calls.get_hook_mask)(state);
    if (mask & COUNT_HOOK) return;
    void *hook = ((void *(*)(uint64_t))calls.get_hook)(state);
    ((int (*)(uint64_t, void *, int, int))calls.set_hook)(state, hook, mask, 0);
}
