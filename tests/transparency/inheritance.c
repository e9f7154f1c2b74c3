/* The program starts with its own descriptors, environment, limits and heap, and keeps them. */
#include "common.h"
#include <malloc.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void print_environment(void) {
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", 11) != 0 && strncmp(*entry, "LUAPROF_", 8) != 0)
            puts(*entry);
}

static void print_settings(void) {
    struct rlimit limit;
    stack_t alternate;
    int subreaper, death_signal;
    for (int fd = 0; fd < 2048; fd++)
        if (fcntl(fd, F_GETFD) >= 0) printf("fd %d: flags %x\n", fd, fcntl(fd, F_GETFL));
    for (int resource = 0; getrlimit(resource, &limit) == 0; resource++)
        printf("limit %d: %zu %zu\n", resource, (size_t)limit.rlim_cur, (size_t)limit.rlim_max);
    CHECK(sigaltstack(NULL, &alternate) == 0 && prctl(PR_GET_CHILD_SUBREAPER, &subreaper) == 0 &&
          prctl(PR_GET_PDEATHSIG, &death_signal) == 0);
    printf("signal stack %d, subreaper %d, death signal %d\n", alternate.ss_flags, subreaper,
           death_signal);
    printf("dumpable %d, timer slack %d, personality %x, niceness %d, umask %o\n",
           prctl(PR_GET_DUMPABLE), prctl(PR_GET_TIMERSLACK), personality(0xffffffff),
           getpriority(PRIO_PROCESS, 0), umask(022));
}

int main(void) {
#if __GLIBC_MINOR__ + 0 >= 33
    printf("heap in use at start: %zu\n", mallinfo2().uordblks);
#endif
    print_environment();
    print_settings();
    busy_lua(10);
    usleep(3000);
    print_settings();
    return 0;
}
