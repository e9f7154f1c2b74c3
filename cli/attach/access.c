#include "cli/attach/access.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/process/procfs.h"
#include "cli/process/yama.h"

#define WITH_CAPABILITY "as root, or with CAP_SYS_PTRACE (Docker: --cap-add SYS_PTRACE)"

pid_t lp_parse_pid(const char *text) {
    unsigned long number = strtoul(text, NULL, 10);
    if (!text[0] || text[strspn(text, "0123456789")] || !number || number > INT_MAX)
        lp_fail("'%s' is not a process id", text);
    pid_t pid = (pid_t)number, group = (pid_t)lp_status_field(pid, "Tgid");
    if (kill(pid, 0) != 0 && errno == ESRCH) lp_fail("there is no process %d", pid);
    if (group < 0)
        lp_fail("process %d is not in /proc; mount /proc, or if it hides other users' processes, "
                "run luaprof as the owner",
                pid);
    if (group != pid) lp_fail("%d is a thread; its process is %d", pid, group);
    if (pid == getpid()) lp_fail("process %d is this luaprof itself", pid);
    return pid;
}

/* The kernel gives root the files of a process that is not dumpable. */
static bool is_dumpable(pid_t pid) {
    struct stat info;
    char *path = lp_format("/proc/%d/mem", pid);
    bool ours = stat(path, &info) != 0 || info.st_uid == geteuid();
    free(path);
    return ours;
}

static char *other_owner(uid_t owner) {
    const struct passwd *user = getpwuid(owner);
    return lp_format(
        "its owner is another user (%s%suid %u); run luaprof as that user, " WITH_CAPABILITY,
        user ? user->pw_name : "", user ? ", " : "", owner);
}

static char *refusal(pid_t pid, int error) {
    enum lp_yama scope = lp_yama_scope();
    long owner = lp_status_field(pid, "Uid");
    if (scope == LP_YAMA_NOBODY)
        return lp_copy("Yama forbids all tracing (kernel.yama.ptrace_scope is 3) until a reboot; "
                       "start the program with 'luaprof run'");
    if (lp_has_capability(CAP_SYS_PTRACE))
        return lp_format("%s, even with CAP_SYS_PTRACE; allow ptrace in the seccomp, AppArmor or "
                         "SELinux policy that luaprof runs under",
                         strerror(error));
    if (owner >= 0 && owner != geteuid()) return other_owner((uid_t)owner);
    if (!is_dumpable(pid))
        return lp_copy(
            "it is not dumpable, as after a change of user; run luaprof " WITH_CAPABILITY);
    if (scope != LP_YAMA_OWNER)
        return lp_format("Yama forbids it (kernel.yama.ptrace_scope is %d); set that to 0, or run "
                         "luaprof " WITH_CAPABILITY,
                         scope);
    return lp_copy("it has another group, more capabilities, or is not dumpable; run "
                   "luaprof " WITH_CAPABILITY);
}

char *lp_access_problem(pid_t pid, int error) {
    struct lp_task_status status;
    if (!lp_task_status(pid, lp_live_thread(pid), &status) || status.is_ending)
        return lp_copy("it has ended");
    if (error == ESRCH || error == ENOENT) return lp_copy("it is a kernel thread, or is ending");
    return error == EPERM || error == EACCES ? refusal(pid, error) : lp_copy(strerror(error));
}

char *lp_tracer_problem(pid_t pid) {
    struct lp_task_status status = {.name = "?"};
    pid_t tracer = (pid_t)lp_status_field(pid, "TracerPid");
    if (tracer <= 0) return NULL;
    lp_task_status(tracer, tracer, &status);
    return lp_format("it is already traced by process %d (%s); end that first, or use 'luaprof "
                     "dump'",
                     tracer, status.name);
}
