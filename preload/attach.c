#include "preload/attach.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "preload/imports.h"
#include "preload/lua_hooks.h"
#include "preload/patch.h"
#include "preload/start.h"
#include "preload/stdio_waits.h"
#include "preload/thread.h"

#define FORK_PATIENCE 2000 /* naps */

static long start(int fd, uint32_t chunks);

static struct lp_edit edits[LP_MAX_EDITS];
static bool has_begun;

LP_EXPORT struct lp_control luaprof_control = {LP_WIRE_VERSION, .start = start, .edits = edits};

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

/* A child forked while `start` reads the loader's list would inherit its lock, held for good. So
 * each waits for the other, though not without end. */
static _Atomic int forks, starts;

static void enter_when_none(_Atomic int *own, _Atomic int *others) {
    int saved = errno;
    for (int naps = 0; ++*own && *others && naps < FORK_PATIENCE; naps++) {
        --*own;
        lp_syscall(SYS_ppoll, 0, 0, (long)&(struct timespec){0, 50000}, 0);
    }
    errno = saved;
}

static void before_fork(void) {
    enter_when_none(&forks, &starts);
}

static void after_fork_in_parent(void) {
    forks--;
}

static void after_fork_in_child(void) {
    forks = starts = 0;
}

void lp_attach_prepare(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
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
    enter_when_none(&starts, &forks);
    bool opened = lp_session_open_file(fd, chunks);
    if (opened) {
        luaprof_control.chunks = chunks;
        luaprof_control.image = LP_LOAD(lp_session.process->image);
        lp_follow_threads_and_forks();
        lp_hooks_assume_unfinished();
        plan_edits();
        lp_runtimes_announce_now();
    }
    starts--;
    errno = saved;
    return opened ? LP_STARTED : LP_START_NO_MEMORY;
}
