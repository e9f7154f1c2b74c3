/* unreached.h: finds the programs that ran without our library, and whether Lua ran in them.
 *
 * Perf events name each file of code that any process maps. Polling misses short processes, but the
 * library tells of each program that its process starts. What such a program starts in turn only
 * perf events show, so without them one that can start others leaves a doubt. A doubt is a blind
 * spot, as a Lua is.
 */
#ifndef LP_COLLECT_TRACKS_UNREACHED_H
#define LP_COLLECT_TRACKS_UNREACHED_H

#include "cli/collect/tracks/intake.h"
#include "cli/process/contents.h"

struct lp_unreached {
    struct lp_intake *intake;
    char *command; /* the first word of the recording's */
    struct lp_contents_cache files;
    LP_ARRAY(struct lp_awaited_launch) awaited;
    LP_ARRAY(char *) programs; /* the files of the first few processes, to explain a lack of Lua */
    struct lp_map asked;       /* the keys of the files in which the library has met a hidden Lua */
    bool has_lost_library;     /* some program was started without it, or without its pool */
    char *suspicion; /* a warning that holds if that is so, which we may learn only later */
    /* Causes that have a warning of their own: */
    bool excused, has_damage, has_no_pool;
    /* And those that a warning may suggest: */
    bool has_left_environment, has_inner_luaprof;
};

/* `payload` is a private copy of a LP_LONG_LAUNCH, followed by zeros. */
void lp_unreached_read_launch(struct lp_unreached *unreached, const struct lp_track *track,
                              uint64_t time, const void *payload);

/* A program that was started may yet be attached to, or find that it can join. This gives up those
 * that have ended. */
void lp_unreached_settle(struct lp_unreached *unreached, bool is_final);

/* Warns, if the track's program was not recorded. `is_over` says that the program is known to have
 * ended by `time`, and so cannot be on its way to our constructor. */
void lp_unreached_judge(struct lp_unreached *unreached, const struct lp_track *track, uint64_t time,
                        bool is_over);

/* A process has started a program that has our library. */
void lp_unreached_note_program(struct lp_unreached *unreached, pid_t pid);

/* Records why the command itself cannot be seen into, in place of more general warnings. */
void lp_unreached_excuse(struct lp_unreached *unreached, const char *warning);

/* At the end: warns of a Lua without symbols, or that there was none. */
void lp_unreached_finish(struct lp_unreached *unreached);

void lp_unreached_free(struct lp_unreached *unreached);

#endif
