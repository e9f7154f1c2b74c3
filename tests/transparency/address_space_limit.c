/* Under a 48 MiB RLIMIT_AS, set before start-up and kept across exec, the
 * profiler's mappings must leave the program its memory or be done without. */
#include "common.h"
#include <sys/mman.h>
#include <sys/resource.h>

#define MIB (1L << 20)

static void *reserve(size_t size) {
    return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv) {
    if (argc == 1) {
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){48 * MIB, 48 * MIB}) == 0);
        execl("/proc/self/exe", argv[0], "limited", (char *)NULL);
        return 99;
    }
    busy_lua(30);
    printf("32 MiB fits: %s\n", yes_no(reserve(32 * MIB) != MAP_FAILED));
    printf("32 MiB more fits: %s\n", yes_no(reserve(32 * MIB) != MAP_FAILED));
    while (reserve(4096) != MAP_FAILED) {
    }
    printf("wait with no address space left: %d\n", poll(NULL, 0, 5));
    return 0;
}
