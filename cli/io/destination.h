/* destination.h: where `view` and `export` write. Every failure here ends the command. */
#ifndef LP_CLI_DESTINATION_H
#define LP_CLI_DESTINATION_H

#include "cli/io/output.h"

/* A regular file appears whole or not at all. Anything else is written in place. */
struct lp_destination {
    FILE *stream;
    const char *path;
    struct lp_output file; /* its path is NULL unless it is a regular file */
};

/* Fails if `path` is the input that is open at `fd`. */
void lp_refuse_to_replace(const char *path, int fd);

/* NULL and "-" are standard output. */
struct lp_destination lp_destination_open(const char *path);

/* Returns whether a file was written. */
bool lp_destination_close(struct lp_destination *destination);

/* Leaves an earlier file as it was. */
void lp_destination_discard(struct lp_destination *destination);

#endif
