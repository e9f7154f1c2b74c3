/* A program started where the profiler's library cannot be read must not print the loader's
 * complaint. Takes "chroot FOLDER" or "setuid USER", then the program. Needs root. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc > 3);
    busy_lua(5);
    if (strcmp(argv[1], "chroot") == 0 ? chroot(argv[2]) : setuid(atoi(argv[2]))) return EXIT_SKIP;
    execv(argv[3], argv + 3);
    return 99;
}
