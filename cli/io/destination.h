/* destination.h: a file that the user has named for a command to write. Every failure here ends
 * the command. */
#ifndef LP_CLI_DESTINATION_H
#define LP_CLI_DESTINATION_H

#include "cli/io/output.h"

enum lp_audience {
    LP_PRIVATE, /* it may hold paths, peers or source */
    LP_PUBLIC,  /* another user's step of a job may read it: it follows the umask, and a link */
};

/* A regular file appears whole or not at all. A stream is written in place. */
struct lp_destination {
    FILE *stream;
    const char *path;
    struct lp_output file; /* its path is NULL for a stream */
};

/* "-", or another name for it. `path` may be NULL. */
bool lp_is_standard_output(const char *path);

/* A descriptor, a pipe or a device. */
bool lp_is_stream(const char *path);

/* Before any workload runs: fails unless `path`, if it is not NULL, can be written as LP_PUBLIC and
 * is none of `others`, which ends in NULL. */
void lp_destination_try(const char *path, const char *const *others);

struct lp_destination lp_destination_open(const char *path, enum lp_audience audience);

/* Returns whether a file was written. */
bool lp_destination_close(struct lp_destination *destination);

/* Leaves an earlier file as it was. */
void lp_destination_discard(struct lp_destination *destination);

#endif
