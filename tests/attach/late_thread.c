/* late_thread.c: a Lua host with a thread that holds malloc's lock, and cannot be stopped until the
 * main thread is traced and waits for that lock. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

static int main_call;

static int await_main(void *unused) {
    char text[16] = "";
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    for (; strtol(text, NULL, 10) != SYS_futex; usleep(1000))
        if (pread(main_call, text, sizeof text - 1, 0) <= 0) return 1;
    return 0;
}

/* A thread takes no stop while it waits for a child that shares its memory. */
static ssize_t hold_once(void *unused, const char *text, size_t size) {
    static _Alignas(16) char stack[1 << 16];
    static pid_t child;
    int status;
    (void)unused, (void)text;
    if (child) return (ssize_t)size;
    child = clone(await_main, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    return (ssize_t)size;
}

/* glibc prints these with the main arena locked. */
static void *print_statistics(void *unused) {
    malloc_stats();
    return unused;
}

int main(void) {
    pthread_t thread;
    char byte;
    lua_State *state = new_lua();
    main_call = open("/proc/thread-self/syscall", O_RDONLY);
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = hold_once});
    CHECK(main_call >= 0 && stderr && setvbuf(stderr, NULL, _IONBF, 0) == 0);
    CHECK(pthread_create(&thread, NULL, print_statistics, NULL) == 0);
    while (read(STDIN_FILENO, &byte, 1) > 0) continue;
    pthread_join(thread, NULL);
    lua_close(state);
    return 0;
}
