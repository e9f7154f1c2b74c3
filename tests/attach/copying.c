/* copying.c CALL [DEVICE]: makes a large call that never waits, again and again until its input
 * ends, and says whether each returned the "whole" or one a "part". */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define SIZE (1 << 20)

static char bytes[SIZE];

static ssize_t copy(const char *call, int from, int to) {
    struct iovec halves[] = {{bytes, SIZE / 2}, {bytes + SIZE / 2, SIZE / 2}};
    if (!strcmp(call, "read")) return read(from, bytes, SIZE);
    if (!strcmp(call, "pread")) return pread(from, bytes, SIZE, 0);
    if (!strcmp(call, "readv")) return readv(from, halves, 2);
    if (!strcmp(call, "getrandom")) return syscall(SYS_getrandom, bytes, SIZE, 0);
    lseek(to, 0, SEEK_SET);
    if (!strcmp(call, "sendfile")) return sendfile(to, from, &(off_t){0}, SIZE);
    return copy_file_range(from, &(off_t){0}, to, NULL, SIZE, 0);
}

int main(int count, char **arguments) {
    int from = count > 2 ? open(arguments[2], O_RDONLY) : memfd_create("from", 0);
    int to = memfd_create("to", 0);
    ssize_t size;
    if (count == 2 && write(from, bytes, SIZE) != SIZE) return 1;
    puts("ok");
    fflush(stdout);
    do {
        size = copy(arguments[1], from, to);
    } while (size == SIZE && !poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0));
    puts(size == SIZE ? "whole" : "part");
}
