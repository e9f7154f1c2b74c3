/* output.h: a file that takes its name only when it is wanted, so that an earlier file of that
 * name is never lost to a failure. It is private to its owner, since it holds paths and names. */
#ifndef LP_CLI_OUTPUT_H
#define LP_CLI_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

struct lp_output {
    char *path;
    char *temporary; /* a name to use on the way; NULL once committed */
    int fd;
    bool is_linked; /* under that name; where the system allows it has none, for a kill to leave */
};

/* Returns NULL, or why `path` cannot be written. */
const char *lp_output_open(struct lp_output *output, const char *path);

/* A stream on the file, for lp_output_commit to close. One at a time. */
FILE *lp_output_stream(const struct lp_output *output);

/* Closes `stream`, which may be NULL, and gives the file its name if all of it was written.
 * Returns 0 or an errno. The descriptor stays open. */
int lp_output_commit(struct lp_output *output, FILE *stream);

/* Whether the path leads to this file. After the commit, anyone may have removed or replaced it. */
bool lp_output_has_name(const struct lp_output *output);

/* Removes the file unless it was committed. */
void lp_output_close(struct lp_output *output);

/* A file without a name in $TMPDIR, or else /tmp, or else in memory. Returns -1 with errno. */
int lp_output_scratch(void);

#endif
