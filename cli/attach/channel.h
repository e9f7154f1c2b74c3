/* channel.h: how a descriptor of another process behaves when a call on it has to wait. */
#ifndef LP_ATTACH_CHANNEL_H
#define LP_ATTACH_CHANNEL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct lp_channel {
    bool is_socket, is_file;
    bool is_generator;       /* /dev/zero, /dev/urandom and their kin, which never wait */
    bool is_blocking_stream; /* a pipe, a terminal or a socket without message boundaries */
    bool is_hidden;          /* the kernel would not tell us what follows, which is then 0 */
    uint64_t least_read;     /* the bytes that a read waits for: VMIN or SO_RCVLOWAT */
    uint64_t read_timeout, write_timeout; /* in nanoseconds; 0 for none */
};

struct lp_channel lp_channel_of(pid_t pid, pid_t tid, int fd);

#endif
