/* peer.h: how both sides spell the other end of a socket. Safe in the target. */
#ifndef LP_WIRE_PEER_H
#define LP_WIRE_PEER_H

#include <stddef.h>

/* Writes "127.0.0.1:80", "[::1]:80", a socket's path, or for a socket without a peer its own
 * address. Leaves `out` empty if `fd` is not a socket. May change errno. */
void lp_peer_name(int fd, char *out, size_t size);

/* The same for an address, in a zero-padded struct sockaddr_storage. */
void lp_address_name(const void *storage, char *out, size_t size);

#endif
