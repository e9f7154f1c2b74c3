/* old_glibc.h: a loader refuses to start a program if our library asks for a symbol version that
 * its glibc lacks. So the library's own calls of functions with recent versions end in
 * old_glibc.c, which finds each by its name alone. A test keeps the versions that remain old
 * enough. */
#ifndef LP_PRELOAD_LOADER_OLD_GLIBC_H
#define LP_PRELOAD_LOADER_OLD_GLIBC_H

struct stat;

/* fstat, by the system call that this glibc's loader uses, if it has the function. */
int lp_fstat(int fd, struct stat *info);

#endif
