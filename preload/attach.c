#include "preload/loader/edits.h"

#include <errno.h>

#include "preload/process/filters.h"
#include "preload/loader/imports.h"
#include "preload/loader/lock.h"
#include "preload/lua/hooks.h"
#include "preload/loader/patch.h"
#include "preload/start.h"
#include "preload/waits/stdio.h"
#include "preload/core/thread.h"

static long start(int fd, uint32_t chunks);

static struct lp_edit edits[LP_MAX_EDITS];
static bool has_begun;

LP_EXPORT struct lp_control luaprof_control = {LP_WIRE_VERSION, .start = start,
                                               .release = lp_session_release, .edits = edits};

bool lp_attach_has_begun(void) {
    return has_begun;
}

struct lp_edit *lp_attach_edit(size_t place) {
    return has_begun ? &edits[place] : NULL;
}

void lp_attach_point(const void *slot, uint64_t before, uint64_t after) {
    if (luaprof_control.edit_count < LP_MAX_EDITS)
        edits[luaprof_control.edit_count++] = (struct lp_edit){(uint64_t)slot, before, after, 8, 0};
}

void lp_attach_redirect(uint64_t real, uint64_t wrapper) {
    if (luaprof_control.redirect_count < LP_MAX_REDIRECTS)
        luaprof_control.redirects[luaprof_control.redirect_count++] =
            (struct lp_redirect){real, wrapper};
}

static void plan_edits(void) {
    has_begun = true;
    luaprof_control.edit_count = LP_EDIT_POINTERS;
    luaprof_control.redirect_count = 0;
    lp_patch_defer(true);
    lp_runtimes_start();
    lp_patch_defer(false);
    lp_stdio_watch();
    if (!lp_dynamic_is_preloaded()) lp_imports_plan();
}

static long start(int fd, uint32_t chunks) {
    if (lp_session_poll()) return LP_START_BUSY;
    int saved = errno;
    lp_loader_walk_begin();
    bool opened = lp_session_open_file(fd, chunks);
    if (opened) {
        luaprof_control.filters = lp_filters_trusted();
        luaprof_control.image = LP_LOAD(lp_session.process->image);
        lp_follow_threads_and_forks();
        lp_hooks_assume_unfinished();
        plan_edits();
        lp_runtimes_announce_now();
    }
    lp_loader_walk_end();
    errno = saved;
    return opened ? LP_STARTED : LP_START_NO_MEMORY;
}
