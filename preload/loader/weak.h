/* weak.h: comes before each source file of the library.
 *
 * Every program that the profiled one starts inherits LD_PRELOAD, and its loader refuses to start
 * it if we name a library or a symbol that it lacks. So we name no library, and ask for each symbol
 * weakly. This lists them, with those that a compiler may call by itself. */
#ifndef LP_PRELOAD_LOADER_WEAK_H
#define LP_PRELOAD_LOADER_WEAK_H

__asm__(".weak __errno_location, __stack_chk_fail, _exit, dirfd, dl_iterate_phdr, environ, getenv\n"
        ".weak getpagesize, getpeername, getpid, getrlimit, getsockname, madvise, mmap, mprotect\n"
        ".weak mremap, munlock, munmap, pthread_self, shmat, shmctl, stderr, stdin\n"
        ".weak bcmp, memchr, memcmp, memcpy, memmem, memmove, memset, stpcpy, strchr, strcmp\n"
        ".weak strcpy, strcspn, strlen, strncmp, strnlen, strspn, strstr");

#endif
