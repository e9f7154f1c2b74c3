#include "cli/live/board.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static struct msghdr message_of(struct iovec *text, union control *control) {
    return (struct msghdr){.msg_iov = text,
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof *control};
}

bool lp_board_send_file(int channel, const char *path, int fd) {
    union control control = {.room = ""};
    struct iovec text = {(void *)path, strlen(path)};
    struct msghdr message = message_of(&text, &control);
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

int lp_board_receive_file(int channel, char *path) {
    union control control;
    struct iovec text = {path, PATH_MAX - 1};
    struct msghdr message = message_of(&text, &control);
    int fd;
    ssize_t size = recvmsg(channel, &message, 0);
    if (size <= 0 || message.msg_controllen < CMSG_LEN(sizeof fd)) return -1;
    path[size] = '\0';
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

bool lp_board_read_line(const struct lp_board *board, uint64_t number, struct lp_board_line *line) {
    *line = board->log[number % LP_BOARD_LOG_LINES];
    atomic_thread_fence(memory_order_acquire);
    return board->logged - number < LP_BOARD_LOG_LINES;
}
