/* renamed.c: waits on one descriptor, which becomes another file or gets another address in
 * between. It prints the name that each wait should have. */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <mntent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fd;

/* No event is asked for, so any file sleeps. A poll that is preempted may not, hence several. */
static void await(int opened, const char *name) {
    if (opened != fd) abort();
    for (int i = 0; i < 3; i++) poll(&(struct pollfd){fd, 0, 0}, 1, 5);
    puts(name);
}

static void await_socket(void) {
    struct sockaddr_in address = {0};
    char name[32];
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    snprintf(name, sizeof name, "%s:%d", inet_ntoa(address.sin_addr), ntohs(address.sin_port));
    await(fd, name);
}

int main(void) {
    int zero = open("/dev/zero", O_RDONLY);
    DIR *folder = opendir("/");
    await(fd = dirfd(folder), "/");
    closedir(folder);
    FILE *table = setmntent("/dev/full", "r");
    await(fileno(table), "/dev/full");
    endmntent(table);
    await(open("/dev/null", O_RDONLY), "/dev/null");
#ifdef SYS_dup2
    await((int)syscall(SYS_dup2, zero, fd), "/dev/zero");
#else
    await((int)syscall(SYS_dup3, zero, fd, 0), "/dev/zero");
#endif
    close(fd);
    if (socket(AF_INET, SOCK_DGRAM, 0) != fd) abort();
    await_socket();
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (bind(fd, (struct sockaddr *)&own, sizeof own)) abort();
    await_socket();
}
