/* start.c: what happens when the library is loaded, when the process forks, and when it exits. */
#include "preload/start.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "preload/core/aside.h"
#include "preload/core/libc.h"
#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/lock.h"
#include "preload/loader/sanitizer.h"
#include "preload/lua/hooks.h"
#include "preload/memory/pauses.h"
#include "preload/process/pools.h"
#include "preload/process/threads.h"
#include "preload/routes/discover.h"
#include "preload/routes/interpose.h"
#include "preload/waits/stdio.h"
#include "preload/waits/targets.h"

static _Atomic bool follows;

/* A child forked without handlers joins at its first wrapped call instead. */
static void after_fork(void) {
    if (!follows) return;
    memset(lp_session.process, 0, sizeof *lp_session.process);
    lp_aside_after_fork();
    lp_writer_after_fork();
    lp_runtimes_announce_now();
    lp_hooks_after_fork();
}

void lp_follow_threads_and_forks(void) {
    if (!follows) lp_threads_watch_exits();
    follows = true;
    lp_thread_ready();
}

static void forget_thread(void) {
    lp_hooks_forget_thread();
    lp_pauses_forget_thread();
    lp_target_forget_thread();
}

/* No fork handler may be added during a walk. In glibc 2.28 to 2.35, a fork that waits for the walk
 * holds the lock that this needs. */
static void prepare(void) {
    lp_loader_watch_forks();
    pthread_atfork(NULL, NULL, after_fork);
    lp_thread_on_join(forget_thread);
}

static void finish(void) {
    lp_hooks_at_exit();
    lp_threads_record_exit();
}

#ifdef LP_FOR_ATTACHING_TO_MUSL

/* This build has no destructor. Before it ran one, a child that was forked while musl ran our
 * constructors would wait for their end for ever. */
void lp_prepare_for_attachment(void) {
    static bool is_prepared;
    if (is_prepared) return;
    is_prepared = true;
    lp_dynamic_self();
    prepare();
    atexit(finish);
}

#else

void lp_prepare_for_attachment(void) {
}

static void start_preloaded(void) {
    if (!lp_libc_is_uclibc() && lp_pools_open()) {
        lp_follow_threads_and_forks();
        lp_discover_start();
        lp_interpose_trim();
        lp_stdio_watch();
    } else {
        lp_interpose_retire();
    }
}

__attribute__((constructor)) static void start(void) {
    if (!lp_libc_is_loaded()) return;
    int saved = errno;
    lp_sanitizer_has_started();
    prepare();
    if (lp_dynamic_self() && lp_dynamic_is_preloaded()) start_preloaded();
    errno = saved;
}

__attribute__((destructor)) static void end(void) {
    if (lp_libc_is_loaded()) finish();
}

#endif
