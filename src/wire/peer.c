#include "src/wire/peer.h"

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "src/wire/text.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static void append_v4(char *out, size_t size, const uint8_t *bytes) {
    for (int i = 0; i < 4; i++) {
        if (i) lp_append(out, size, ".");
        lp_append_number(out, size, bytes[i]);
    }
}

static void append_hex(char *out, size_t size, unsigned group) {
    for (int shift = 12; shift >= 0; shift -= 4)
        if (group >> shift || shift == 0)
            lp_append_part(out, size, &"0123456789abcdef"[group >> shift & 15], 1);
}

/* The first run of zero groups becomes "::". */
static void append_v6(char *out, size_t size, const uint8_t *bytes) {
    enum { BEFORE, WITHIN, AFTER } run = BEFORE;
    lp_append(out, size, "[");
    for (size_t i = 0; i < 16; i += 2) {
        unsigned group = (unsigned)bytes[i] << 8 | bytes[i + 1];
        if (group == 0 && run != AFTER) {
            if (run == BEFORE) lp_append(out, size, "::");
            run = WITHIN;
            continue;
        }
        if (run == WITHIN)
            run = AFTER;
        else if (i)
            lp_append(out, size, ":");
        append_hex(out, size, group);
    }
    lp_append(out, size, "]");
}

static void append_port(char *out, size_t size, in_port_t port) {
    lp_append(out, size, ":");
    lp_append_number(out, size, be16toh(port));
}

static void append_local(char *out, size_t size, const struct sockaddr_un *address) {
    const char *path = address->sun_path;
    bool abstract = !path[0] && path[1];
    if (abstract) lp_append(out, size, "@");
    lp_append_part(out, size, path + abstract, sizeof address->sun_path - 1);
    if (!out[0]) lp_append(out, size, "unix socket");
}

void lp_address_name(const void *storage, char *out, size_t size) {
    union address address;
    memcpy(&address, storage, sizeof address);
    out[0] = '\0';
    if (address.any.sa_family == AF_INET) {
        append_v4(out, size, (const uint8_t *)&address.v4.sin_addr);
        append_port(out, size, address.v4.sin_port);
    } else if (address.any.sa_family == AF_INET6) {
        append_v6(out, size, address.v6.sin6_addr.s6_addr);
        append_port(out, size, address.v6.sin6_port);
    } else if (address.any.sa_family == AF_UNIX) {
        append_local(out, size, &address.local);
    }
}

void lp_peer_name(int fd, char *out, size_t size) {
    union address address;
    socklen_t length = sizeof address;
    memset(&address, 0, sizeof address);
    if (getpeername(fd, &address.any, &length) != 0 && errno == ENOTCONN)
        getsockname(fd, &address.any, &length);
    lp_address_name(&address, out, size);
}
