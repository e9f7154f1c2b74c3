/* path.h: what a path on the command line stands for. */
#ifndef LP_CLI_PATH_H
#define LP_CLI_PATH_H

/* One spelling for each file, whether it exists yet or not. For the caller to free. */
char *lp_path_resolve(const char *path);

/* The descriptor that it names, as /dev/stdout, /dev/fd/3 or a link to one does; else -1. "-" names
 * `standard`. */
int lp_path_descriptor(const char *path, int standard);

/* As open(2), with O_RDONLY or O_WRONLY. But an inherited descriptor is copied: to open it again
 * would lose its position, and fails for a socket or for another user's pipe. */
int lp_path_open(const char *path, int flags);

#endif
