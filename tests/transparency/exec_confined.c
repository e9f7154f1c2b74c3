/* A program started where the profiler's library cannot be read must not print the loader's
 * complaint, even with an environment that was copied before. Takes "chroot FOLDER" or
 * "setuid USER", then the program. Needs root. */
#include "common.h"

int main(int argc, char **argv) {
    static char *copy[4096];
    CHECK(argc > 3);
    for (size_t i = 0; environ[i] && i + 1 < COUNT(copy); i++) copy[i] = strdup(environ[i]);
    busy_lua(5);
    if (strcmp(argv[1], "chroot") == 0 ? chroot(argv[2]) : setuid(atoi(argv[2]))) return EXIT_SKIP;
    pid_t child = fork();
    if (child == 0) execve(argv[3], argv + 3, copy);
    CHECK(child > 0 && reap(child) == 0);
    execv(argv[3], argv + 3);
    return 99;
}
