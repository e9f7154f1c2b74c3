/* A wrapper around syscall() must forward all six arguments and the full
 * 64-bit result, for futex and for every other call. */
#include "common.h"
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static void report(const char *name, long result) {
    printf("%s: %s\n", name, result < 0 ? strerror(errno) : "ok");
}

int main(void) {
    int word = 0;
    busy_lua(10);
    struct timespec deadline = ms_from_now(CLOCK_MONOTONIC, 30);
    report("stale value", syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0));
    report("empty bitset",
           syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, NULL, 0));
    report("full bitset", syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, NULL,
                                  FUTEX_BITSET_MATCH_ANY));

    char *page = (char *)syscall(SYS_mmap, NULL, 4096L, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    CHECK(page != MAP_FAILED);
    puts(memcpy(page, "mapped", sizeof "mapped"));
    return 0;
}
