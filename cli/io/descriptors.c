#include "cli/io/descriptors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "src/wire/kernel.h"

void lp_reserve_standard_descriptors(void) {
    int fd;
    while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO) {
    }
    if (fd >= 0) close(fd);
}

void lp_raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* Before Linux 5.9, or under a filter, each number that the table has room for is tried. */
void lp_close_from(int first) {
    if (syscall(SYS_close_range, first, ~0u, 0) == 0) return;
    char status[1024] = "";
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    const char *line = read(file, status, sizeof status - 1) > 0 ? strstr(status, "FDSize:") : NULL;
    long end = line ? strtol(line + strlen("FDSize:"), NULL, 10) : sysconf(_SC_OPEN_MAX);
    close(file);
    for (int fd = first; fd < end; fd++) close(fd);
}
