#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "src/wire/peer.h"
#include "tests/unit/unit.h"

/* A machine may have no IPv6, and has few addresses at best, so the linker sends getpeername
 * here. With an address set, that is the answer. */
static const struct sockaddr_in6 *pretended;

int __real_getpeername(int fd, struct sockaddr *address, socklen_t *length);
int __wrap_getpeername(int fd, struct sockaddr *address, socklen_t *length);

int __wrap_getpeername(int fd, struct sockaddr *address, socklen_t *length) {
    if (!pretended) return __real_getpeername(fd, address, length);
    memcpy(address, pretended, *length = sizeof *pretended);
    return 0;
}

static void expect_name(int fd, const char *expected) {
    char name[128] = "stale";
    lp_peer_name(fd, name, sizeof name);
    ck_assert_str_eq(name, expected);
}

/* Both a listener and its client are named by the listener's address. */
static void expect_both(int listener, const void *address, socklen_t length, const char *name) {
    int client = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    ck_assert_int_eq(connect(client, address, length), 0);
    expect_name(client, name);
    expect_name(listener, name);
    close(client);
    close(listener);
}

TEST(tcp_socket_is_named_by_address_and_port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    char name[32];
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, length), 0);
    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &length), 0);
    snprintf(name, sizeof name, "127.0.0.1:%u", ntohs(address.sin_port));
    lp_peer_name(listener, name + 24, 6);
    ck_assert_str_eq(name + 24, "127.0"); /* cut to fit */
    expect_both(listener, &address, length, name);
}

TEST(local_socket_is_named_by_its_path) {
    char folder[] = "/tmp/luaprof-unit-XXXXXX";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    expect_both(listener, &address, sizeof address, address.sun_path);
    unlink(address.sun_path);
    rmdir(folder);
}

TEST(abstract_socket_is_named_with_an_at_sign) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    char name[32];
    snprintf(name, sizeof name, "@luaprof-unit-%d", getpid());
    memcpy(address.sun_path + 1, name + 1, strlen(name));
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    expect_both(listener, &address, sizeof address, name);
}

TEST(other_descriptors_have_no_address) {
    int pair[2], ends[2];
    ck_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && pipe(ends) == 0);
    expect_name(pair[0], "unix socket");
    expect_name(ends[0], "");
    expect_name(-1, "");
}

static const char *const v6_addresses[] = {
    "::", "::1", "fe80::", "2001:db8::a", "1::2:0:0:3:400", "1:20:300:4000:a:b:c:d"};

TEST_EACH(ipv6_address_is_shortened, LP_COUNT(v6_addresses)) {
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = htons(65535)};
    char name[64];
    ck_assert_int_eq(inet_pton(AF_INET6, v6_addresses[_i], &address.sin6_addr), 1);
    snprintf(name, sizeof name, "[%s]:65535", v6_addresses[_i]);
    pretended = &address;
    expect_name(-1, name);
    pretended = NULL;
}
