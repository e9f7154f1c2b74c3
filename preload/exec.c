/* exec.c: the wrappers of the calls that start a program. Inside the C library they do not pass
 * through each other, so each has its own. */
#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "preload/launch.h"
#include "preload/reach.h"
#include "preload/wait.h"

/* The headers promise that no pointer is NULL, and programs do not always keep to that. */
#define WRAPPER(result, name, parameters)                                                          \
    LP_EXPORT result wrap_##name parameters __asm__(#name);                                        \
    result wrap_##name parameters

#define REAL(name) LP_REAL_AS(wrap_##name, #name)

typedef char *const *words;

WRAPPER(int, execve, (const char *path, words arguments, words environment)) {
    lp_launch_by_exec((struct lp_launch){path, arguments, environment, false, AT_FDCWD});
    if (environment && lp_has_left_environment())
        return lp_execute_without_us(path, arguments, environment);
    return REAL(execve)(path, arguments, environment);
}

WRAPPER(int, execv, (const char *path, words arguments)) {
    lp_launch_by_exec((struct lp_launch){path, arguments, environ, false, AT_FDCWD});
    return REAL(execv)(path, arguments);
}

WRAPPER(int, execvp, (const char *file, words arguments)) {
    lp_launch_by_exec((struct lp_launch){file, arguments, environ, true, AT_FDCWD});
    return REAL(execvp)(file, arguments);
}

WRAPPER(int, execvpe, (const char *file, words arguments, words environment)) {
    lp_launch_by_exec((struct lp_launch){file, arguments, environment, true, AT_FDCWD});
    return REAL(execvpe)(file, arguments, environment);
}

WRAPPER(int, fexecve, (int fd, words arguments, words environment)) {
    lp_launch_by_exec((struct lp_launch){"", arguments, environment, false, fd});
    return REAL(fexecve)(fd, arguments, environment);
}

WRAPPER(int, execveat,
        (int folder, const char *path, words arguments, words environment, int how)) {
    lp_launch_by_exec((struct lp_launch){path, arguments, environment, false, folder});
    return REAL(execveat)(folder, path, arguments, environment, how);
}

/* As in the C library, `first` may be NULL with more to follow, and the array is on the stack. */
static int execute_list(const char *file, const char *first, va_list rest, bool searches_path,
                        bool has_environment) {
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    while (va_arg(counted, char *)) count++;
    va_end(counted);
    char **arguments = (char **)alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);
    words environment = has_environment ? va_arg(rest, words) : environ;
    lp_launch_by_exec((struct lp_launch){file, arguments, environment, searches_path, AT_FDCWD});
    return (searches_path ? REAL(execvpe) : REAL(execve))(file, arguments, environment);
}

#define WRAP_LIST(name, searches_path, has_environment)                                            \
    WRAPPER(int, name, (const char *file, const char *first, ...)) {                               \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = execute_list(file, first, rest, searches_path, has_environment);              \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
WRAP_LIST(execl, false, false)
WRAP_LIST(execlp, true, false)
WRAP_LIST(execle, false, true)

#define WRAP_SPAWN(name, searches_path)                                                            \
    WRAPPER(int, name,                                                                             \
            (pid_t * child, const char *file, const void *actions, const void *attributes,         \
             words arguments, words environment)) {                                                \
        int error = REAL(name)(child, file, actions, attributes, arguments, environment);          \
        struct lp_launch launch = {file, arguments, environment, searches_path, AT_FDCWD};         \
        if (!error) lp_launch_in_child(launch, child ? *child : 0);                                \
        return error;                                                                              \
    }
WRAP_SPAWN(posix_spawn, false)
WRAP_SPAWN(posix_spawnp, true)

static void launch_shell(const char *command) {
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    if (command)
        lp_launch_in_child((struct lp_launch){"/bin/sh", arguments, environ, false, AT_FDCWD}, 0);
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
