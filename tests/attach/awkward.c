/* awkward.c: waits for the end of its input in the situation that its argument names, and then
 * checks what an attach might have changed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define LARGE (4 << 20) /* more than a pipe holds, even with pages of 64 KB */
#define FIBER_STACK 4096

static char bytes[LARGE];
static int ends[2];

static void await_end(void) {
    char byte;
    if (write(STDOUT_FILENO, "ok\n", 3) != 3 || read(STDIN_FILENO, &byte, 1) != 0) _exit(1);
}

static _Noreturn void conclude(int is_right) {
    puts(is_right ? "right" : "wrong");
    exit(0);
}

static void *write_all_at_once(void *unused) {
    return write(ends[1], bytes, LARGE) == LARGE && close(ends[1]) == 0 ? bytes : unused;
}

static int transfer(void) {
    static char sink[LARGE];
    pthread_t writer;
    void *result = NULL;
    if (pipe(ends) != 0 || pthread_create(&writer, NULL, write_all_at_once, NULL) != 0) return 0;
    await_end();
    for (ssize_t left = LARGE, got = 1; left && got > 0; left -= got)
        if (pthread_tryjoin_np(writer, &result) == 0 || (got = read(ends[0], sink, LARGE)) <= 0)
            return result != NULL;
    return pthread_join(writer, &result) == 0 && result;
}

static void *outlive_main(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    await_end();
    conclude(1);
}

/* Its stack is the top of an area that must otherwise stay zero. */
static int fiber(void) {
    char area[16 * FIBER_STACK] = {0};
    ucontext_t own, other;
    size_t below = sizeof area - (size_t)2 * FIBER_STACK;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = area + sizeof area - FIBER_STACK, .ss_size = FIBER_STACK};
    other.uc_link = &own;
    makecontext(&other, await_end, 0);
    swapcontext(&own, &other);
    return memcmp(area, bytes, below) == 0;
}

static long locked_kb(void) {
    char line[256];
    long size = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmLck:", 6) == 0) size = strtol(line + 6, NULL, 10);
    return status && fclose(status) == 0 ? size : -1;
}

int main(int count, char **arguments) {
    static pthread_t self, other;
    const char *mode = arguments[count - 1];
    if (!strcmp(mode, "transfer")) conclude(transfer());
    if (!strcmp(mode, "fiber")) conclude(fiber());
    if (!strcmp(mode, "main_ends")) {
        self = pthread_self();
        pthread_create(&other, NULL, outlive_main, &self);
        pthread_exit(NULL);
    }
    if (!strcmp(mode, "locked")) mlockall(MCL_FUTURE);
    void *missing = dlopen("/no/such/plug-in.so", RTLD_NOW);
    await_end();
    const char *error = dlerror();
    conclude(!missing && error && strstr(error, "plug-in.so") && locked_kb() < 8192);
}
