/* results.h: the two files of a recording session, and the summary that follows them.
 *
 * NAME.json is either missing or made from the NAME.luaprof beside it, even if luaprof is killed or
 * another run takes the same name.
 */
#ifndef LP_RESULTS_RESULTS_H
#define LP_RESULTS_RESULTS_H

#include "cli/collect/loop.h"
#include "cli/io/output.h"
#include "cli/options/options.h"

struct lp_results {
    struct lp_output recording;
    char *name, *statemap_path;   /* NULL if no files are to be left */
    struct lp_flight *flight;     /* NULL unless the options ask for it */
    const struct lp_model *model; /* the collector's, while that lasts */
    size_t most_coroutines;       /* alive at once */
    bool is_kept, has_failed;
};

/* Opens the recording. Complains and returns false if either file cannot be written, or would
 * replace a file that luaprof did not make. */
bool lp_results_open(struct lp_results *results, const struct lp_options *options,
                     const char *program, pid_t pid);

/* In place of lp_results_open, for a command that leaves no files: records into the unnamed file
 * that is open at `fd`. */
void lp_results_borrow(struct lp_results *results, int fd);

/* The path of the recording that lp_results_open makes, for the caller to free. */
char *lp_results_path(const struct lp_options *options, const char *program, pid_t pid);

/* Just after lp_collector_begin. Adds the chore that runs the flight recorder. */
void lp_results_begin(struct lp_results *results, const struct lp_options *options,
                      struct lp_collector *collector, struct lp_tick_loop *loop);

/* Gives the recording its name, and so replaces an earlier one. Only the first call tries, and
 * complains if it cannot. */
bool lp_results_keep(struct lp_results *results);

/* After lp_tick_loop_finish, with its error. Of a recording that was kept, it writes the statemap
 * and prints the summary. Complains of a failure, and closes the results. Returns whether
 * the recording is where it was asked for. */
bool lp_results_finish(struct lp_results *results, const struct lp_options *options, int error);

void lp_results_close(struct lp_results *results);

#endif
