/* internal.h: the collector's data, shared by the files of this folder.
 *
 * Work has two stages. Intake reads the pools and the kernel as things happen, and fills each
 * thread's queues. The merge follows LP_LAG behind, and turns the queues into events. A field
 * belongs to one stage, since the merge sees an earlier world than intake does.
 */
#ifndef LP_COLLECT_INTERNAL_H
#define LP_COLLECT_INTERNAL_H

#include "cli/collect/collector.h"
#include "cli/collect/shared/pools.h"
#include "cli/collect/queue/queue.h"
#include "cli/collect/queue/targets.h"
#include "cli/collect/tracks/unreached.h"
#include "cli/process/namer.h"
#include "cli/process/remote.h"
#include "src/lua/global.h"
#include "src/lua/running.h"
#include "src/record/writer.h"
#include "src/sched/ledger.h"

#define LP_TICK LP_MS
#define LP_LAG (60 * LP_MS)

/* A call is taken from the slot once it is this old. Shorter ones arrive as records. */
#define LP_ANNOUNCE_AFTER (5 * LP_MS)

#define LP_PREFETCHES 4096

struct lp_remote_runtime {
    struct lp_lua_layout layout; /* its family is LP_LUA_NONE if there is no such runtime */
    uint64_t loads_address;
    struct lp_jit_offsets jit;
    bool is_hooked;
};

/* A Lua's global state. */
struct lp_heap {
    uint64_t address;
    uint8_t runtime;
    uint64_t bytes, next_counter;
    uint64_t mark, looked_at;                 /* see lp_lua_collection_sign */
    uint64_t changed_after[LP_SIGNS_TO_FREE]; /* the looks before its last changes, oldest first */
    uint32_t surveyed;                        /* the coroutine at which the last survey stopped */
    bool has_census; /* it is closing, and has listed its coroutines itself */
};

/* A process, from a fork or an exec to the next exec or its end. */
struct lp_process_image {
    uint64_t token, parent_token;
    pid_t pid;
    unsigned references; /* from tracks, in either stage */
    /* intake */
    char name[17];
    char *folder; /* its working directory at first sight */
    struct lp_remote_runtime runtimes[LP_MAX_RUNTIMES];
    struct lp_map frames; /* a frame as read from outside, to a stack of that one frame */
    uint64_t loads;       /* the count for which `frames` holds */
    LP_ARRAY(struct lp_heap) heaps;
    struct lp_map heap_numbers; /* a global state's key to its place in `heaps` plus 1 */
    uint64_t surveyed_at;
    bool refuses_reading;
    bool is_outside; /* it has no library of ours */
    /* merge */
    struct lp_map coroutines; /* a lua_State's address to its handle */
    struct lp_map states;     /* a global state's key to the handle of one of its coroutines */
    uint64_t coroutine_count;
    uint64_t frame_mark;   /* the time of the last plus 1 */
    uint32_t frame_thread; /* that made it */
};

/* The reader's position in a thread's chunks, and its copy of the thread's cache. */
struct lp_stream {
    struct lp_shared_pool *pool;
    struct lp_slot *slot; /* NULL if the thread has none */
    uint32_t chunk, offset;
    uint32_t seal, links; /* the slot's when it was adopted; the chunks entered */
    uint64_t lost, gap_stamp;
    struct lp_described {
        uint32_t id : 28,
            type : 4; /* a text, function, stack or target; the record type that defined it */
    } * places;
    LP_ARRAY(struct lp_frame) frames; /* of the stack being described */
    struct lp_counted {
        uint64_t seen; /* the counter's value, as far as it has been recorded */
        uint32_t stack;
    } * counted; /* by place */
    uint64_t next_count;
    bool has_waited, has_exited; /* in this tick; ever */
};

enum { LP_QUEUE_THREAD, LP_QUEUE_KERNEL, LP_QUEUE_OBSERVED, LP_QUEUE_FOUND, LP_QUEUES };

/* A state that a thread has been running since before it was attached to. */
struct lp_found_link {
    uint64_t tagged;
    bool is_coroutine;
};

enum lp_source_of_cpu {
    LP_FROM_PERF,
    LP_FROM_PROC,
    LP_FROM_ITSELF /* a thread that is not ours to look at: only its own records tell */
};

/* One thread. */
struct lp_track {
    struct lp_ledger ledger;
    struct lp_queue queues[LP_QUEUES];
    pid_t pid, tid;
    /* intake */
    struct lp_stream stream;
    struct lp_process_image *image;
    struct lp_unreached_program unreached; /* while it has no image */
    enum lp_source_of_cpu source;
    enum lp_cpu cpu;
    uint64_t born, cpu_since;
    uint64_t entered;            /* its image */
    uint64_t gone_at;            /* when it was found to have ended; 0 if it was not */
    uint64_t lived_until;        /* the earliest end that it is then given */
    uint64_t seen_call_stamp;    /* in the slot, just before the stream was drained */
    uint64_t call_stamp;         /* of the call that was announced from the slot */
    size_t call_position;        /* its item */
    uint64_t stop_check;         /* stands for the sleep that was last checked for a stop */
    bool is_stopped, has_exited; /* the second by running its exit handlers */
    bool in_unwrapped_call, sleep_examined, may_read, retired;
    char name[17];
    int schedstat_fd, stat_fd, status_fd;
    uint64_t next_poll, next_status, stack_start, polled_cpu_ns;
    uint64_t sampled_at;
    LP_ARRAY(struct lp_found_link) found; /* outermost first */
    uint64_t next_found_look;
    /* merge */
    struct lp_process_image *merging_image;
    uint64_t coroutine_count;        /* of the image before */
    uint32_t handle, last_coroutine; /* the second is the handle of the one that it ran last */
    enum lp_cpu merging_cpu;
    bool ended, is_named; /* by the program, which outranks the kernel */
};

/* A coroutine that has a handle. Those of one global state form a list. */
struct lp_known_coroutine {
    uint64_t address;
    uint32_t global, previous, next;
    bool exists;      /* the census has listed it */
    bool is_unhooked; /* it was found by an attachment, and no hook has seen it since */
};

/* What the collector knows of an open zone besides the model. */
struct lp_open_zone {
    uint64_t stamp;        /* short */
    uint32_t stack, guard; /* where it began, and the frame there that a pcall called; or 0 */
    uint32_t too_deep;     /* zones within it that are not recorded */
    uint8_t kind, samples_outside;
};

/* What a survey found, to be recorded when the merge reaches the time of the look. */
struct lp_verdict {
    uint64_t time, image_token;
    uint64_t ordinal, since; /* the coroutine, and the suspension that it was in */
    uint32_t handle;
    bool exists;
};

struct lp_collector {
    struct lp_timebase timebase;
    LP_ARRAY(struct lp_shared_pool *) pools;
    char pools_variable[128];
    struct lp_recorder *recorder;
    struct lp_names *names;
    struct lp_targets targets;
    /* intake */
    uint64_t now, next_intake, next_sample, random;
    struct lp_gap pause;        /* the last long one between two ticks */
    unsigned rounds_to_measure; /* of sampling, after one that was slow */
    unsigned rate;
    pid_t root, helper;  /* of `run` */
    struct lp_map roots; /* the processes attached to, each with its lp_source_of_cpu plus 1 */
    uint64_t pid_namespace, kernel_tick;
    struct lp_perf *perf; /* NULL without perf events */
    LP_ARRAY(struct lp_track *) tracks;
    struct lp_map track_of_tid; /* to its index in `tracks` plus 1; without those retired */
    LP_ARRAY(struct lp_process_image *) images;
    struct lp_unreached unreached;
    struct lp_namer namer;
    struct lp_remote remote;
    struct lp_prefetch prefetches[LP_PREFETCHES]; /* by a hash of the lua_State's address */
    pid_t scanned_pid, latest_pid;
    uint64_t scan_times[2];    /* when each of those was the latest */
    LP_ARRAY(char *) programs; /* the files of the first few processes, to explain a lack of Lua */
    uint64_t lost, late;       /* not yet recorded */
    struct lp_map labels;      /* by the hash of their text */
    bool has_contact, excused, has_left_environment, has_damage, has_inner_luaprof, counts;
    /* merge */
    uint64_t merged, flushed; /* all up to these times is recorded, and is in the file */
    LP_ARRAY(struct lp_known_coroutine) coroutines;
    LP_ARRAY(uint32_t) free_coroutines, free_threads;
    uint32_t thread_count;
    LP_ARRAY(struct lp_verdict) verdicts;
    uint64_t next_merge, next_survey; /* the first is 0 while the merge is behind */
    bool is_crowded;
    LP_ARRAY(struct lp_open_zone) zones; /* by the model's number */
    unsigned misuses;                    /* a bit for each that was warned of */
};

/* collector.c */
struct lp_collector *lp_collector_alloc(void);
void lp_collector_set_origin(struct lp_collector *collector,
                             uint64_t monotonic); /* before any tick */

/* tracks.c: the lives of threads and processes. */
enum lp_source_of_cpu lp_source_for(const struct lp_collector *collector, pid_t pid);
void lp_track_enter_image(struct lp_track *track, struct lp_process_image *image, uint64_t time);
void lp_track_leave_image(struct lp_collector *collector, struct lp_track *track, uint64_t time);
struct lp_track *lp_track_find(const struct lp_collector *collector, pid_t tid);
struct lp_track *lp_track_new(struct lp_collector *collector, pid_t pid, pid_t tid, uint64_t born,
                              enum lp_source_of_cpu source);
void lp_track_set_cpu(struct lp_track *track, uint64_t time, enum lp_cpu cpu);
void lp_track_set_name(struct lp_track *track, uint64_t time, const char *name);
void lp_track_end_siblings(struct lp_collector *collector, const struct lp_track *track,
                           uint64_t time);
void lp_track_exec(struct lp_collector *collector, struct lp_track *track, uint64_t time);
void lp_track_retire(struct lp_collector *collector, struct lp_track *track, uint64_t time);
void lp_tracks_sweep(struct lp_collector *collector);

/* adopt.c: finds the slots that threads have claimed. */
void lp_adopt_slots(struct lp_collector *collector);
struct lp_process_image *lp_image_find(const struct lp_collector *collector, uint64_t token);
struct lp_process_image *lp_image_new(struct lp_collector *collector,
                                      const struct lp_identity *identity,
                                      const struct lp_track *track);
void lp_image_free(struct lp_collector *collector, struct lp_process_image *image);

/* damage.c: gives up a pool that the program has written over. */
void lp_pool_condemn(struct lp_collector *collector, struct lp_shared_pool *pool);
void lp_audit_pool(struct lp_collector *collector, struct lp_shared_pool *pool);
bool lp_is_slot_sound(const struct lp_collector *collector, const struct lp_stream *stream);
bool lp_is_possible_loss(const struct lp_collector *collector, uint64_t known, uint64_t stated);
/* Takes its slot from a track in such a pool. Not within a drain. */
void lp_track_shun_damage(struct lp_collector *collector, struct lp_track *track);

/* stream.c: reads a thread's records. */
void lp_stream_drain(struct lp_collector *collector, struct lp_track *track);
void lp_stream_close(struct lp_collector *collector, struct lp_stream *stream);

/* descriptions.c: the long records that are not events. */
void lp_read_description(struct lp_collector *collector, struct lp_track *track, unsigned type,
                         const void *payload);

/* The id that a record of `type` put at a place, or 0. */
static inline uint32_t lp_stream_id(const struct lp_stream *stream, uint64_t place, unsigned type) {
    bool known = place < LP_CACHE_PLACES && stream->places && stream->places[place].type == type;
    return known ? stream->places[place].id : 0;
}

/* marks.c: what the program says of itself, in either stage. The payload is a private copy. */
enum lp_misuse { LP_STRAY_END, LP_TOO_DEEP, LP_TOO_MANY_LABELS, LP_NOT_A_NUMBER };
void lp_warn_misuse(struct lp_collector *collector, enum lp_misuse misuse, uint32_t label);
uint32_t lp_label_of(struct lp_collector *collector, const char *text);
void lp_read_annotation(struct lp_collector *collector, struct lp_track *track, uint64_t time,
                        unsigned type, const void *payload, size_t size);
void lp_merge_annotation(struct lp_collector *collector, struct lp_track *track,
                         const struct lp_item *item);

/* Drops the frame that a thread has begun, since marks may be lost in its gap. */
void lp_game_frame_abandon(const struct lp_track *track);

/* zones.c: matches the ends of zones with their beginnings. */
void lp_merge_zone_item(struct lp_collector *collector, struct lp_track *track,
                        const struct lp_item *item);
/* Before a yield or a sample is recorded, whose stack may show that an error has ended zones. */
void lp_zones_see(struct lp_collector *collector, struct lp_track *track,
                  const struct lp_item *item);
/* The thread's program has been replaced, or has ended. */
void lp_zones_abandon(struct lp_collector *collector, struct lp_track *track, uint64_t time);

/* counts.c: counted instructions. The second drains the stream too. */
void lp_counts_assign(struct lp_collector *collector, struct lp_stream *stream, uint32_t place,
                      uint64_t from, uint32_t stack);
void lp_counts_read(struct lp_collector *collector, struct lp_track *track);

/* waits.c: names the calls that threads sleep in. */
void lp_waits_record(struct lp_collector *collector, struct lp_track *track,
                     const struct lp_long_wait *wait, uint64_t end);
void lp_waits_observe(struct lp_collector *collector, struct lp_track *track);

/* outside.c: reads a Lua stack from outside. */
struct lp_outside {
    enum { LP_UNREADABLE, LP_NOT_IN_LUA, LP_TORN, LP_IN_LUA } result;
    uint32_t stack;
    bool estimated;
    uint64_t state, time; /* whose stack it is, and when it was read */
};

struct lp_outside lp_outside_look(struct lp_collector *collector, struct lp_track *track);

/* The stack, or 0. */
static inline uint32_t lp_outside_stack(struct lp_collector *collector, struct lp_track *track) {
    return lp_outside_look(collector, track).stack;
}

/* found.c: what a process had before it was attached to. The last gives the tagged state that the
 * thread runs where its slot names none, or 0. */
struct lp_arrival;
void lp_found_record(struct lp_collector *collector, struct lp_process_image *image,
                     const struct lp_arrival *arrival, uint64_t time);
void lp_found_observe(struct lp_collector *collector, struct lp_track *track);
uint64_t lp_found_state(struct lp_collector *collector, struct lp_track *track);

/* sampler.c: CPU samples. The second takes those that are due, and returns when the next are. */
void lp_sampler_begin(void);
uint64_t lp_sample_threads(struct lp_collector *collector);

/* heaps.c: the size of each heap, and the collections in it. */
struct lp_heap *lp_heap_find(const struct lp_process_image *image, uint32_t key);
struct lp_heap *lp_heap_add(struct lp_process_image *image, uint64_t tagged_state, uint64_t global);
void lp_heap_look(struct lp_collector *collector, struct lp_track *track, struct lp_heap *heap);

/* survey.c: finds out which suspended coroutines still exist. */
void lp_survey(struct lp_collector *collector);
void lp_apply_verdicts(struct lp_collector *collector);

/* perf.c: the kernel's context-switch events. */
struct lp_perf *lp_perf_open(pid_t pid);                  /* NULL, with errno, if refused */
bool lp_perf_add_thread(struct lp_perf *perf, pid_t tid); /* one that is running; sets errno */
size_t lp_perf_checkpoint(struct lp_perf *perf);
void lp_perf_undo(struct lp_perf *perf, size_t mark); /* drops the threads added since */
void lp_perf_read(struct lp_collector *collector);
void lp_perf_close(struct lp_perf *perf);

/* polling.c: the same knowledge from /proc. */
void lp_poll_track(struct lp_collector *collector, struct lp_track *track);
void lp_poll_new_tasks(struct lp_collector *collector);
uint64_t lp_poll_staleness(void);

/* Keeps the file open at `fd`, so that it never comes to describe another thread with the same id.
 */
bool lp_read_task_file(const struct lp_track *track, int *fd, const char *name, char *out,
                       size_t size);

/* merge.c: records the queues up to `until`, or `most` items of them. Returns whether all. */
bool lp_merge(struct lp_collector *collector, uint64_t until, size_t most);

/* coroutines.c: gives each coroutine its identity. `handle` is of the one that has been at the
 * item's address in the track's image, or 0. */
void lp_merge_coroutine_item(struct lp_collector *collector, struct lp_track *track,
                             const struct lp_item *item, uint32_t handle);

/* The item is a yield, or else a resume. */
static inline void lp_merge_known_switch(struct lp_collector *collector,
                                         const struct lp_track *track, const struct lp_item *item,
                                         uint32_t handle) {
    collector->coroutines.items[handle].is_unhooked = false;
    if (item->kind == LP_ITEM_YIELD)
        lp_recorder_yield(collector->recorder, item->time, handle, item->stack);
    else
        lp_recorder_resume(collector->recorder, item->time, track->handle, handle);
}
/* The suspended coroutine has been collected, or not. */
void lp_coroutine_exists(struct lp_collector *collector, struct lp_process_image *image,
                         uint32_t handle, bool exists);
void lp_end_coroutines(struct lp_collector *collector, struct lp_process_image *image,
                       uint64_t time);

/* warnings.c: says what could not be seen. */
void lp_warn_notice(struct lp_collector *collector, const struct lp_process_image *image,
                    enum lp_notice notice);
void lp_warn_blind_spot(struct lp_collector *collector, const char *text);
void lp_warn_miscount(struct lp_collector *collector, const char *reason);
void lp_warn_damage(struct lp_collector *collector);
void lp_warn_no_proc(struct lp_collector *collector);
void lp_note_program(struct lp_collector *collector, pid_t pid);
void lp_note_path(struct lp_collector *collector, const char *path);
void lp_warn_at_end(struct lp_collector *collector);

/* Records an event that belongs to no thread, at the time that the merge has reached. */
static inline void lp_record_fact(struct lp_collector *collector, struct lp_event event) {
    event.time = collector->merged;
    lp_recorder_put(collector->recorder, &event);
}

#endif
