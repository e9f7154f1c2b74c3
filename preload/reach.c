#include "preload/reach.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/dynamic.h"
#include "preload/writer.h"

/* Our library's path, once a new program could not load it. */
static const char *_Atomic unreachable;

static void remove_from_list(char *list, const char *library) {
    char *at = strstr(list, library);
    if (!at) return;
    const char *rest = at + strlen(library);
    if (*rest) rest++;
    memmove(at, rest, strlen(rest) + 1);
}

void lp_leave_environment(const char *library) {
    char *list = getenv("LD_PRELOAD");
    if (list && strstr(list, library)) remove_from_list(list, library);
    if (!atomic_exchange(&unreachable, library)) lp_write_notice(LP_NOTICE_UNREADABLE);
}

bool lp_has_left_environment(void) {
    return unreachable;
}

/* The copies are on the stack, since this may be a vfork child. */
int lp_execute_without_us(const char *path, char *const *arguments, char *const *environment) {
    size_t count = 0, found = SIZE_MAX;
    for (; environment[count]; count++)
        if (strncmp(environment[count], "LD_PRELOAD=", 11) == 0) found = count;
    if (found == SIZE_MAX) return LP_REAL(execve)(path, arguments, environment);
    size_t list_size = (count + 1) * sizeof(char *), entry_size = strlen(environment[found]) + 1;
    char **entries = alloca(list_size), *entry = alloca(entry_size);
    memcpy((void *)entries, (const void *)environment, list_size);
    entries[found] = memcpy(entry, environment[found], entry_size);
    remove_from_list(entry, unreachable);
    return LP_REAL(execve)(path, arguments, entries);
}

static int after_restriction(int result) {
    int saved = errno;
    const struct link_map *self = lp_dynamic_self();
    if (result == 0 && self &&
        lp_syscall(SYS_faccessat, AT_FDCWD, (long)self->l_name, R_OK, 0) != 0)
        lp_leave_environment(self->l_name);
    errno = saved;
    return result;
}

LP_EXPORT int chroot(const char *path) {
    return after_restriction(LP_REAL(chroot)(path));
}

LP_EXPORT int pivot_root(const char *new_root, const char *old_root); /* in no header */

int pivot_root(const char *new_root, const char *old_root) {
    return after_restriction(LP_REAL(pivot_root)(new_root, old_root));
}

LP_EXPORT int setns(int fd, int type) {
    return after_restriction(LP_REAL(setns)(fd, type));
}

LP_EXPORT int setuid(uid_t user) {
    return after_restriction(LP_REAL(setuid)(user));
}

LP_EXPORT int setreuid(uid_t real, uid_t effective) {
    return after_restriction(LP_REAL(setreuid)(real, effective));
}

LP_EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved) {
    return after_restriction(LP_REAL(setresuid)(real, effective, saved));
}
