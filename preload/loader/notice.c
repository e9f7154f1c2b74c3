#include "preload/loader/notice.h"

#include "preload/core/libc.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/patch.h"

static lp_function *notify;
static const struct r_debug *state;
static void *(*real_dlopen)(const char *path, int mode);

/* glibc's loader calls this before and after each change. */
static void on_debugger_hook(void) {
    if (state->r_state == RT_CONSISTENT) notify();
}

static void *on_dlopen(const char *path, int mode) {
    void *handle = real_dlopen(path, mode);
    if (handle) notify();
    return handle;
}

/* musl calls its hook for debuggers under a lock that dl_iterate_phdr takes too, and the hook may
 * be a single byte. But its dlopen does not care who calls it, and it never unloads anything. */
static bool patch_dlopen(void) {
    uint64_t bias = 0;
    const Elf64_Sym *symbol = lp_dynamic_in_libc("dlopen", &bias);
    if (!symbol) return false;
    uint64_t address = bias + symbol->st_value;
    struct lp_patch patch = {{(const uint8_t *)address, symbol->st_size, address},
                             (uint64_t)on_dlopen,
                             .edit = lp_edits_jump(LP_EDIT_LOADER)};
    void *page = lp_patch_prepare(&patch, 1, 0);
    real_dlopen = (__typeof__(real_dlopen))patch.original;
    lp_patch_apply(&patch, 1, page);
    return patch.original && !patch.declined;
}

bool lp_loader_ask_for_notice(lp_function *on_change) {
    notify = on_change;
    if (lp_libc_is_musl()) return patch_dlopen();
    /* Before glibc 2.35, it is the program's copy that the loader keeps up, if there is one. */
    uint64_t bias;
    state = lp_dynamic_in_libc("_dl_find_object", &bias) ? lp_dynamic_loader() : &lp_glibc_debug;
    return lp_patch_empty(lp_dynamic_loader()->r_brk, on_debugger_hook,
                          lp_edits_jump(LP_EDIT_LOADER));
}
