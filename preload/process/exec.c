/* exec.c: the wrappers of the calls that start a program. Inside the C library they do not pass
 * through each other, so each has its own. */
#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "preload/core/aside.h"
#include "preload/loader/real.h"
#include "preload/process/launch.h"
#include "preload/process/reach.h"
#include "preload/waits/wait.h"

/* The headers promise that no pointer is NULL, and programs do not always keep to that. */
#define WRAPPER(result, name, parameters)                                                          \
    LP_EXPORT result wrap_##name parameters __asm__(#name);                                        \
    result wrap_##name parameters

static uint64_t find_real(uint64_t cache, uint64_t name, uint64_t c) {
    (void)c;
    return lp_real((lp_function * _Atomic *)cache, (const char *)name) != NULL;
}

/* As LP_REAL, but the search runs aside, since these wrappers have large frames already. */
#define REAL(name)                                                                                 \
    (__extension__({                                                                               \
        static lp_function *_Atomic cache;                                                         \
        if (!LP_LOAD(cache)) lp_aside_or_here((uint64_t)&cache, (uint64_t) #name, find_real);      \
        (__typeof__(&wrap_##name))LP_LOAD(cache);                                                  \
    }))

typedef char *const *words;

/* The environment for the new program. A copy is on the caller's stack, since this may be a vfork
 * child. */
#define ENVIRONMENT_FOR(launch)                                                                    \
    (__extension__({                                                                               \
        words given = (launch).environment;                                                        \
        void *space =                                                                              \
            (launch).reach.is_hidden && given ? alloca(lp_reach_copy_size(given)) : NULL;          \
        space ? lp_reach_copy(given, space) : given;                                               \
    }))

#define PLAN(file, arguments, environment, searches_path, folder)                                  \
    { file, arguments, environment, folder, searches_path, lp_reach_now() }

WRAPPER(int, execve, (const char *path, words arguments, words environment)) {
    struct lp_launch launch = PLAN(path, arguments, environment, false, AT_FDCWD);
    lp_launch_by_exec(&launch);
    return REAL(execve)(path, arguments, ENVIRONMENT_FOR(launch));
}

WRAPPER(int, execvpe, (const char *file, words arguments, words environment)) {
    struct lp_launch launch = PLAN(file, arguments, environment, true, AT_FDCWD);
    lp_launch_by_exec(&launch);
    return REAL(execvpe)(file, arguments, ENVIRONMENT_FOR(launch));
}

WRAPPER(int, execv, (const char *path, words arguments)) {
    struct lp_launch launch = PLAN(path, arguments, environ, false, AT_FDCWD);
    lp_launch_by_exec(&launch);
    return launch.reach.is_hidden ? REAL(execve)(path, arguments, ENVIRONMENT_FOR(launch))
                                  : REAL(execv)(path, arguments);
}

WRAPPER(int, execvp, (const char *file, words arguments)) {
    struct lp_launch launch = PLAN(file, arguments, environ, true, AT_FDCWD);
    lp_launch_by_exec(&launch);
    return launch.reach.is_hidden ? REAL(execvpe)(file, arguments, ENVIRONMENT_FOR(launch))
                                  : REAL(execvp)(file, arguments);
}

WRAPPER(int, fexecve, (int fd, words arguments, words environment)) {
    struct lp_launch launch = PLAN("", arguments, environment, false, fd);
    lp_launch_by_exec(&launch);
    return REAL(fexecve)(fd, arguments, ENVIRONMENT_FOR(launch));
}

WRAPPER(int, execveat,
        (int folder, const char *path, words arguments, words environment, int how)) {
    struct lp_launch launch = PLAN(path, arguments, environment, false, folder);
    lp_launch_by_exec(&launch);
    return REAL(execveat)(folder, path, arguments, ENVIRONMENT_FOR(launch), how);
}

/* As in the C library, `first` may be NULL with more to follow, and the array is on the stack. The
 * list is read here, since passing it on would have every register saved. */
#define WRAP_LIST(name, real, searches_path, has_environment)                                      \
    WRAPPER(int, name, (const char *file, const char *first, ...)) {                               \
        size_t count = 1;                                                                          \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        while (va_arg(rest, char *)) count++;                                                      \
        va_end(rest);                                                                              \
        char **arguments = (char **)alloca((count + 1) * sizeof *arguments);                       \
        arguments[0] = (char *)first;                                                              \
        va_start(rest, first);                                                                     \
        for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);                   \
        words environment = (has_environment) ? va_arg(rest, words) : environ;                     \
        va_end(rest);                                                                              \
        struct lp_launch launch = PLAN(file, arguments, environment, searches_path, AT_FDCWD);     \
        lp_launch_by_exec(&launch);                                                                \
        return REAL(real)(file, arguments, ENVIRONMENT_FOR(launch));                               \
    }
WRAP_LIST(execl, execve, false, false)
WRAP_LIST(execlp, execvpe, true, false)
WRAP_LIST(execle, execve, false, true)

#define WRAP_SPAWN(name, searches_path)                                                            \
    WRAPPER(int, name,                                                                             \
            (pid_t * child, const char *file, const void *actions, const void *attributes,         \
             words arguments, words environment)) {                                                \
        struct lp_launch launch = PLAN(file, arguments, environment, searches_path, AT_FDCWD);     \
        int error =                                                                                \
            REAL(name)(child, file, actions, attributes, arguments, ENVIRONMENT_FOR(launch));      \
        if (!error) lp_launch_in_child(&launch, child ? *child : 0);                               \
        return error;                                                                              \
    }
WRAP_SPAWN(posix_spawn, false)
WRAP_SPAWN(posix_spawnp, true)

static LP_NOINLINE void launch_shell(const char *command) {
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    struct lp_launch launch = PLAN("/bin/sh", arguments, environ, false, AT_FDCWD);
    if (launch.reach.is_hidden) lp_reach_unlist();
    if (command) lp_launch_in_child(&launch, 0);
}

WRAPPER(int, system, (const char *command)) {
    launch_shell(command);
    uint64_t begin = lp_wait_begin(LP_CALL_system, 0);
    int status = REAL(system)(command);
    lp_wait_end(LP_CALL_system, 0, begin);
    return status;
}

WRAPPER(void *, popen, (const char *command, const char *mode)) {
    launch_shell(command);
    uint64_t begin = lp_wait_begin(LP_CALL_popen, 0);
    void *stream = REAL(popen)(command, mode);
    lp_wait_end(LP_CALL_popen, 0, begin);
    return stream;
}
