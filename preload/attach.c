/* attach.c: the library's side of src/wire/attach.h. */
#include <errno.h>

#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/imports.h"
#include "preload/loader/lock.h"
#include "preload/loader/patch.h"
#include "preload/lua/hooks.h"
#include "preload/memory/allocators.h"
#include "preload/process/filters.h"
#include "preload/process/pools.h"
#include "preload/routes/discover.h"
#include "preload/start.h"
#include "preload/waits/stdio.h"

static long start(int fd, uint32_t chunks);

/* The functions of the C library that our wrappers stand in for after an attachment. */
static const char *const wrapped[] = {
#define LP_CALL(result, name, ...) #name,
#define LP_LOCK(name, ...) #name,
#define LP_BY_HAND(...)
#include "src/wire/calls.def"
#define LP_CLOSING(result, name, ...) #name,
#include "preload/waits/closing.def"
    "connect",   "pclose",      "syscall", "prctl",       "pthread_create", "execl",
    "execle",    "execlp",      "execv",   "execve",      "execveat",       "execvp",
    "execvpe",   "fexecve",     "popen",   "posix_spawn", "posix_spawnp",   "system",
    "setrlimit", "setrlimit64", "prlimit", "prlimit64",   "mlockall",       "fork"};

#define WRAPPED_COUNT (sizeof wrapped / sizeof *wrapped)

_Static_assert(WRAPPED_COUNT <= LP_MAX_REDIRECTS, "the launcher has room for every wrapper");

static struct lp_edit edits[LP_MAX_EDITS];

LP_EXPORT struct lp_control luaprof_control = {LP_WIRE_VERSION, .start = start,
                                               .release = lp_session_release, .edits = edits};

static void plan_edits(void) {
    lp_edits_begin(&luaprof_control);
    lp_patch_defer(true);
    lp_discover_start();
    lp_allocators_plan();
    lp_stdio_watch();
    lp_patch_defer(false);
    if (!lp_dynamic_is_preloaded()) lp_imports_plan(wrapped, WRAPPED_COUNT);
}

static long start(int fd, uint32_t chunks) {
    if (lp_session_poll()) return LP_START_BUSY;
    int saved = errno;
    lp_prepare_for_attachment();
    lp_loader_walk_begin();
    bool opened = lp_pools_open_file(fd, chunks);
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
