/* forking_thread.c: a Lua host with a thread that forks all the time, until the input ends. Prints
 * how often that thread fell asleep within one fork, at most. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

static atomic_bool is_over;
static long most_sleeps;

static long sleeps(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

static void *keep_forking(void *unused) {
    while (!is_over) {
        long before = sleeps();
        pid_t child = fork();
        if (!child) _exit(0);
        long during = sleeps() - before;
        if (during > most_sleeps) most_sleeps = during;
        CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    lua_State *state = new_lua();
    CHECK(pthread_create(&thread, NULL, keep_forking, NULL) == 0);
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    while (getchar() != EOF) continue;
    is_over = 1;
    pthread_join(thread, NULL);
    lua_close(state);
    printf("%ld\n", most_sleeps);
    return 0;
}
