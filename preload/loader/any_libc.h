/* any_libc.h: a loader refuses to start a program if our library asks for a symbol, or a version of
 * one, that its C library lacks. So the library's own calls of functions that have recent versions
 * in glibc, or other names in musl, end in any_libc.c, which finds each by its name alone. Tests
 * check what we still ask for against old glibcs and musl. */
#ifndef LP_PRELOAD_LOADER_ANY_LIBC_H
#define LP_PRELOAD_LOADER_ANY_LIBC_H

struct stat;

/* fstat, by the system call that this glibc's loader uses, if it has the function. */
int lp_fstat(int fd, struct stat *info);

#endif
