/* flight.h: the flight recorder. It drops the old part of a recording, and saves the time around
 * stalls as recordings of their own.
 *
 * The recording is cut into short segments, and both jobs copy the latest of those into a new file.
 * One copy is under way at a time, and each step of it is short, so that no event is lost to it.
 */
#ifndef LP_RESULTS_FLIGHT_H
#define LP_RESULTS_FLIGHT_H

#include "cli/collect/loop.h"
#include "cli/io/output.h"
#include "cli/options/options.h"
#include "src/record/writer.h"

struct lp_flight;

/* `recorder` writes to `recording`, whose descriptor keeps its number when the file is replaced.
 * Saves are NAME-stall-N.luaprof and NAME-slow-N.luaprof. All arguments are lent until
 * lp_flight_free. */
struct lp_flight *lp_flight_new(const struct lp_options *options, const char *name,
                                struct lp_output *recording, struct lp_recorder *recorder);

/* After each tick of the collector. Complains of a failure, and goes on. */
void lp_flight_step(struct lp_flight *flight, struct lp_round *round);

/* Once the recorder is closed: saves what is left to save, and trims the recording. */
void lp_flight_finish(struct lp_flight *flight);

/* What was dropped, saved and not saved. */
void lp_flight_print(const struct lp_flight *flight, struct lp_screen screen, FILE *out);

void lp_flight_free(struct lp_flight *flight);

#endif
