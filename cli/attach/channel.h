/* channel.h: how a descriptor of another process behaves when a call on it has to wait. */
#ifndef LP_ATTACH_CHANNEL_H
#define LP_ATTACH_CHANNEL_H

#include <stdbool.h>
#include <sys/types.h>

struct lp_channel {
    bool is_socket;
    bool is_blocking_stream; /* a pipe, a terminal or a socket without message boundaries */
    bool has_read_timeout, has_write_timeout; /* false where the kernel lets no one else ask */
};

struct lp_channel lp_channel_of(pid_t pid, pid_t tid, int fd);

#endif
