/* any_libc.h: the library's own calls of functions that an old glibc lacks, or that musl has under
 * another name, end in any_libc.c, which looks for each. Tests check that old glibcs and musl have
 * all that we ask the loader for. */
#ifndef LP_PRELOAD_LOADER_ANY_LIBC_H
#define LP_PRELOAD_LOADER_ANY_LIBC_H

struct stat;

/* fstat, by the system call that this glibc's loader uses, if it has the function. */
int lp_fstat(int fd, struct stat *info);

#endif
