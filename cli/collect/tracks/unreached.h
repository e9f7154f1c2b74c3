/* unreached.h: finds the programs that ran without our library, and whether Lua ran in them.
 *
 * Perf events name each file of code that any process maps. Polling misses short processes, but the
 * library tells of each program that its process starts. What such a program starts in turn only
 * perf events show, so without them one that can start others leaves a doubt. A doubt is a blind
 * spot, as a Lua is.
 */
#ifndef LP_COLLECT_TRACKS_UNREACHED_H
#define LP_COLLECT_TRACKS_UNREACHED_H

#include <sys/types.h>

#include "cli/process/contents.h"

struct lp_collector;
struct lp_track;

/* What a process has run since its last fork or exec. */
struct lp_unreached_program {
    uint64_t since;
    LP_ARRAY(char *) files; /* the program's own first */
    bool has_library;       /* the loader has mapped it */
};

struct lp_unreached {
    struct lp_contents_cache files;
    LP_ARRAY(struct lp_awaited_launch) awaited;
    bool has_lost_library; /* some program was started without it, or without its pool */
    char *suspicion;       /* a warning that holds if that is so, which we may learn only later */
};

/* `payload` is a private copy of a LP_LONG_LAUNCH, followed by zeros. */
void lp_unreached_read_launch(struct lp_collector *collector, const struct lp_track *track,
                              uint64_t time, const void *payload);

/* A program that was started may yet be attached to, or find that it can join. This gives up those
 * that have ended. */
void lp_unreached_settle(struct lp_collector *collector, bool is_final);

void lp_unreached_see_file(struct lp_track *track, const char *path);

/* Asks /proc for the program, after what may have been an exec. */
void lp_unreached_look(struct lp_track *track);

/* Warns, if the track's program was not recorded. `is_over` says that the program is known to have
 * ended by `time`, and so cannot be on its way to our constructor. */
void lp_unreached_judge(struct lp_collector *collector, const struct lp_track *track, uint64_t time,
                        bool is_over);

/* Forgets the program, and frees what was kept of it. */
void lp_unreached_restart(struct lp_track *track, uint64_t time);

void lp_unreached_free(struct lp_unreached *unreached);

#endif
