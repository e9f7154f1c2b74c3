/* tracks.h: the lives of threads and processes, whichever source tells of them. */
#ifndef LP_COLLECT_TRACKS_TRACKS_H
#define LP_COLLECT_TRACKS_TRACKS_H

#include "cli/collect/tracks/intake.h"

enum lp_source_of_cpu lp_source_for(const struct lp_intake *intake, pid_t pid);

struct lp_track *lp_track_find(const struct lp_intake *intake, pid_t tid);
struct lp_track *lp_track_new(struct lp_intake *intake, pid_t pid, pid_t tid, uint64_t born,
                              enum lp_source_of_cpu source);
void lp_track_leave_image(struct lp_intake *intake, struct lp_track *track, uint64_t time);
void lp_track_end_siblings(struct lp_intake *intake, const struct lp_track *track, uint64_t time);
void lp_track_exec(struct lp_intake *intake, struct lp_track *track, uint64_t time);
void lp_track_retire(struct lp_intake *intake, struct lp_track *track, uint64_t time);

struct lp_process_image *lp_image_find(const struct lp_intake *intake, uint64_t token);

/* The track must enter it before the next sweep. */
struct lp_process_image *lp_image_new(struct lp_intake *intake, const struct lp_identity *identity,
                                      const struct lp_track *track);

/* Frees the tracks and images that the merge has done with. */
void lp_tracks_sweep(struct lp_intake *intake);

#endif
