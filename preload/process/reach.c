#include "preload/process/reach.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/core/aside.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/real.h"
#include "preload/process/filters.h"

#define PRELOAD "LD_PRELOAD="

static _Atomic bool has_left;
static _Atomic bool has_moved; /* to another root, namespace or user */

/* The file that LD_PRELOAD names. */
static const char *listed_path(void) {
    const struct link_map *self = lp_dynamic_self();
    return self && lp_dynamic_is_preloaded() ? self->l_name : NULL;
}

static bool is_readable(const char *path) {
    return lp_syscall(SYS_faccessat, AT_FDCWD, (long)path, R_OK, 0) == 0;
}

/* Where the kernel may not be asked, any move is taken to have hidden the library. */
static uint64_t find_reach(uint64_t out, uint64_t b, uint64_t c) {
    const char *path = listed_path();
    struct lp_reach reach = {!has_left && !lp_sandbox_has_filter() &&
                             lp_filters_count() <= lp_filters_trusted()};
    (void)b, (void)c;
    if (path) reach.is_hidden = reach.may_call ? !is_readable(path) : has_left || has_moved;
    *(struct lp_reach *)out = reach;
    return true;
}

struct lp_reach lp_reach_now(void) {
    struct lp_reach reach;
    lp_aside_or_here((uint64_t)&reach, 0, find_reach);
    return reach;
}

bool lp_reach_is_listed(const char *list) {
    const char *path = listed_path();
    return path && strstr(list, path);
}

static void remove_from_list(char *list) {
    const char *path = listed_path();
    char *at = path ? strstr(list, path) : NULL;
    if (!at) return;
    const char *rest = at + strlen(path);
    if (*rest) rest++;
    memmove(at, rest, strlen(rest) + 1);
}

static bool is_preload(const char *entry) {
    return strncmp(entry, PRELOAD, sizeof PRELOAD - 1) == 0;
}

size_t lp_reach_copy_size(char *const *environment) {
    size_t size = sizeof(char *);
    for (; *environment; environment++)
        size += sizeof(char *) + (is_preload(*environment) ? strlen(*environment) + 1 : 0);
    return size;
}

char *const *lp_reach_copy(char *const *environment, void *space) {
    size_t count = 0;
    while (environment[count]) count++;
    char **entries = (char **)space, *text = (char *)(entries + count + 1);
    memcpy(space, (const void *)environment, (count + 1) * sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        if (!is_preload(entries[i])) continue;
        size_t size = strlen(entries[i]) + 1;
        remove_from_list(entries[i] = memcpy(text, entries[i], size));
        text += size;
    }
    return entries;
}

void lp_reach_unlist(void) {
    char *list = getenv("LD_PRELOAD");
    if (list) remove_from_list(list);
}

void lp_leave_environment(void) {
    lp_reach_unlist();
    if (!atomic_exchange(&has_left, true)) lp_thread_notice(LP_NOTICE_UNREADABLE);
}

static int after_move(int result) {
    if (result == 0) has_moved = true;
    return result;
}

LP_EXPORT int chroot(const char *path) {
    return after_move(LP_REAL(chroot)(path));
}

LP_EXPORT int pivot_root(const char *new_root, const char *old_root); /* in no header */

int pivot_root(const char *new_root, const char *old_root) {
    return after_move(LP_REAL(pivot_root)(new_root, old_root));
}

LP_EXPORT int setns(int fd, int type) {
    return after_move(LP_REAL(setns)(fd, type));
}

LP_EXPORT int setuid(uid_t user) {
    return after_move(LP_REAL(setuid)(user));
}

LP_EXPORT int setreuid(uid_t real, uid_t effective) {
    return after_move(LP_REAL(setreuid)(real, effective));
}

LP_EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved) {
    return after_move(LP_REAL(setresuid)(real, effective, saved));
}
