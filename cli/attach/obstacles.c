#include "cli/attach/obstacles.h"

#include <linux/seccomp.h>
#include <string.h>

#include "cli/process/procfs.h"

/* Each thread has its own, and our hooks would run on all. */
static const char *confinement(pid_t pid, bool inject) {
    pid_t *tids = lp_list_threads(pid);
    const char *why = NULL;
    for (const pid_t *tid = tids; *tid && !why; tid++) {
        char text[8192];
        lp_read_file(text, sizeof text, "/proc/%d/task/%d/status", pid, *tid);
        const char *line = strstr(text, "\nSeccomp:");
        long mode = line ? strtol(line + strlen("\nSeccomp:"), NULL, 10) : 0;
        if (mode == SECCOMP_MODE_STRICT)
            why = "it is in strict seccomp mode, where loading anything would kill it";
        if (mode == SECCOMP_MODE_FILTER && !inject)
            why = "its seccomp filter might kill it for a call that luaprof injects; if the filter "
                  "is as "
                  "mild as Docker's, add --inject";
        if (strstr(text, "\nx86_Thread_features:\tshstk")) why = LP_HAS_SHADOW_STACK;
    }
    free(tids);
    return why;
}

static struct lp_obstacle in_objects(const struct lp_objects *objects) {
    if (!objects->loader.end && !objects->has_musl)
        return (struct lp_obstacle){"it is linked statically, or with neither glibc nor musl, and "
                                    "cannot load luaprof's library"};
    if (objects->remote.refusal)
        return (struct lp_obstacle){"process_vm_readv is refused; allow it in the seccomp filter "
                                    "that luaprof runs under (Docker: --cap-add SYS_PTRACE)"};
    if (!objects->libc.end || !objects->list)
        return (struct lp_obstacle){"its loader is at work", true};
    for (int i = 0; i < LP_LIBC_FUNCTIONS; i++)
        if (!objects->functions[i] && i != LP_DLERROR)
            return (struct lp_obstacle){
                "its C library lacks a function that loading needs; start it with 'luaprof run'"};
    if (objects->has_thread_sanitizer)
        return (struct lp_obstacle){
            "ThreadSanitizer would report the memory that it shares with luaprof"};
    if (objects->library.end && !objects->control)
        return (struct lp_obstacle){
            "it holds the library of an older luaprof until it is restarted"};
    return (struct lp_obstacle){objects->spare_code
                                    ? NULL
                                    : "its C library has no spare bytes for the code that luaprof "
                                      "needs to load its library; start it with 'luaprof run'"};
}

/* Such a glibc may abort if a thread is created while a library with thread-local data is loaded.
 */
static bool may_race_with_loading(pid_t pid, const struct lp_objects *objects) {
    if (objects->functions[LP_DLERROR] || objects->library.end) return false;
    pid_t *tids = lp_list_threads(pid);
    bool has_several = tids[0] && tids[1];
    free(tids);
    return has_several;
}

struct lp_obstacle lp_obstacle_to_loading(pid_t pid, const struct lp_objects *objects,
                                          bool inject) {
    if (!objects) return (struct lp_obstacle){"its program and libraries cannot be read", true};
    struct lp_obstacle obstacle = in_objects(objects);
    if (!obstacle.why) obstacle.why = confinement(pid, inject);
    if (!obstacle.why && !inject && may_race_with_loading(pid, objects))
        obstacle.why =
            "its glibc is older than 2.34, and might end it if one of its threads starts "
            "another during the load; if they seldom do, add --inject";
    return obstacle;
}
