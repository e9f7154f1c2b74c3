/* transfer.c CALL CHANNEL [busy][timed][control]: moves many bytes in one call, and says whether
 * that returned the "whole" or a "part". A child is the other end. It moves a little at the start
 * and at each line of input, and the rest when that ends; at "quit" it leaves. With "busy" it never
 * waits, and the call is made again and again. Whoever receives checks every byte. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define SIZE (2 << 20)
#define LITTLE 300001
#define PIECES 9

static char expected[SIZE], bytes[SIZE];
static const char *call, *mode;
static int receives;

static void require(int holds) {
    if (!holds) abort();
}

static void on_signal(int number) {
    (void)number;
}

static void connect_tcp(int ends[2]) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    for (const int *name = (const int[]){SO_SNDBUF, SO_RCVBUF, 0}; *name; name++) {
        setsockopt(listener, SOL_SOCKET, *name, &(int){1 << 17}, sizeof(int));
        setsockopt(ends[1], SOL_SOCKET, *name, &(int){1 << 17}, sizeof(int));
    }
    require(!bind(listener, (void *)&address, sizeof address) && !listen(listener, 1) &&
            !getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) &&
            !connect(ends[1], (void *)&address, sizeof address));
    ends[0] = accept(listener, NULL, NULL);
}

static void open_terminal(int ends[2]) {
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    require(!unlockpt(ends[0]));
    ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
    require(!tcgetattr(ends[1], &modes));
    cfmakeraw(&modes);
    require(!tcsetattr(ends[1], TCSANOW, &modes));
}

static size_t move_up_to(int fd, size_t at, size_t end) {
    while (at < end) {
        ssize_t size = receives ? write(fd, expected + at, end - at) : read(fd, bytes, end - at);
        if (size <= 0) exit(0);
        require(receives || !memcmp(bytes, expected + at, (size_t)size));
        at += (size_t)size;
    }
    return at;
}

static _Noreturn void be_other_end(int fd) {
    char line[16];
    size_t at = 0;
    signal(SIGPIPE, SIG_IGN);
    do {
        if (at && !strcmp(line, "quit\n")) exit(0);
        at = move_up_to(fd, at, at + LITTLE);
        puts("ok");
        fflush(stdout);
    } while (!strstr(mode, "busy") && fgets(line, sizeof line, stdin));
    for (;; at = 0) move_up_to(fd, at, SIZE);
}

static ssize_t transfer(int fd, int file) {
    struct iovec pieces[PIECES + 1] = {{0}}; /* the last is empty */
    char control[64];
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = PIECES + 1};
    for (size_t i = 0, at = 0; i < PIECES; at += pieces[i++].iov_len)
        pieces[i] = (struct iovec){bytes + at, (SIZE - at) / (PIECES - i)};
    if (strstr(mode, "control")) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    if (!strcmp(call, "write")) return write(fd, bytes, SIZE);
    if (!strcmp(call, "writev")) return writev(fd, pieces, PIECES + 1);
    if (!strcmp(call, "send")) return send(fd, bytes, SIZE, 0);
    if (!strcmp(call, "sendmsg")) return sendmsg(fd, &message, 0);
    if (!strcmp(call, "sendfile")) return sendfile(fd, file, &(off_t){0}, SIZE);
    memset(bytes, 0, SIZE);
    if (!strcmp(call, "recv")) return recv(fd, bytes, SIZE, MSG_WAITALL);
    return recvmsg(fd, &message, MSG_WAITALL);
}

int main(int count, char **arguments) {
    int ends[2], file = memfd_create("bytes", 0), status;
    ssize_t size;
    call = arguments[1];
    mode = count > 3 ? arguments[3] : "";
    receives = !strncmp(call, "recv", 4);
    for (unsigned i = 0; i < SIZE; i++) bytes[i] = expected[i] = (char)(i * 2654435761U >> 24);
    require(write(file, bytes, SIZE) == SIZE);
    if (!strcmp(arguments[2], "pipe")) require(!pipe(ends));
    if (!strcmp(arguments[2], "unix")) require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (!strcmp(arguments[2], "tcp")) connect_tcp(ends);
    if (!strcmp(arguments[2], "terminal")) open_terminal(ends);
    if (strstr(mode, "timed"))
        setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){1000, 0},
                   sizeof(struct timeval));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    pid_t child = fork();
    close(ends[!child]);
    if (!child) be_other_end(ends[0]);
    do {
        size = transfer(ends[1], file);
        require(size > 0 && !memcmp(bytes, expected, (size_t)size));
    } while (size == SIZE && strstr(mode, "busy") &&
             !poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0));
    puts(size == SIZE ? "whole" : "part");
    fflush(stdout);
    close(ends[1]);
    return wait(&status) != child || status;
}
