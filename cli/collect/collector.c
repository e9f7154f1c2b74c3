/* collector.c: the order of the work in a tick, and the start and end of a recording. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "cli/process/procfs.h"

#define MERGE_INTERVAL (8 * LP_MS)   /* each visits every queue */
#define MERGE_SLICE 32768            /* items between two looks at the pools */
#define MAX_QUEUED (6u << 20)        /* beyond this many items, events wait in the pools */
#define FLUSH_INTERVAL (250 * LP_MS) /* what a killed launcher can lose, besides the lag */

#define LONG_PAUSE (40 * LP_MS)

typedef struct lp_shared_pool *pool_maker(uint32_t count, const struct lp_timebase *timebase);

static bool add_pool(struct lp_collector *collector, pool_maker *make, uint32_t count) {
    struct lp_shared_pool *pool = make(count, &collector->timebase);
    if (!pool) return false;
    *LP_APPEND(collector->pools) = pool;
    size_t length = strlen(collector->pools_variable);
    snprintf(collector->pools_variable + length, sizeof collector->pools_variable - length,
             "%s%x:%x:%" PRIx64 ":%x", length ? "," : "", pool->holder, pool->id, pool->key, count);
    return true;
}

static bool add_large_pool(struct lp_collector *collector, pool_maker *make) {
    for (uint32_t count = LP_POOL_MAX_CHUNKS; count > LP_POOL_MIN_CHUNKS; count /= 2)
        if (add_pool(collector, make, count)) return true;
    return false;
}

struct lp_collector *lp_collector_alloc(void) {
    struct lp_collector *collector = lp_alloc(sizeof *collector);
    lp_timebase_init(&collector->timebase);
    collector->rate = LP_DEFAULT_RATE;
    return collector;
}

struct lp_collector *lp_collector_new(void) {
    struct lp_collector *collector = lp_collector_alloc();
    if (!add_large_pool(collector, lp_pool_create)) add_large_pool(collector, lp_pool_create_held);
    if (!add_pool(collector, lp_pool_create, LP_POOL_MIN_CHUNKS))
        add_pool(collector, lp_pool_create_held, LP_POOL_MIN_CHUNKS);
    return collector;
}

void lp_collector_set_rate(struct lp_collector *collector, unsigned rate) {
    collector->rate = rate;
}

void lp_collector_count_instructions(struct lp_collector *collector, bool counts) {
    collector->counts = counts;
    LP_EACH (pool, collector->pools) (*pool)->map.header->counts = counts;
}

void lp_collector_open_console(struct lp_collector *collector) {
    LP_EACH (pool, collector->pools) (*pool)->map.header->has_console = true;
}

const char *lp_collector_pools(const struct lp_collector *collector) {
    return collector->pools_variable;
}

int lp_collector_watch(struct lp_collector *collector, pid_t child,
                       enum lp_scheduler_choice choice) {
    collector->root = collector->scanned_pid = collector->latest_pid = child;
    if (choice != LP_CHOOSE_PROC) collector->perf = lp_perf_open(child);
    return choice == LP_CHOOSE_PERF && !collector->perf ? errno : 0;
}

void lp_collector_set_origin(struct lp_collector *collector, uint64_t monotonic) {
    struct utsname system = {.nodename = ""};
    uname(&system);
    collector->timebase.origin = monotonic;
    lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_BEGIN,
                                                .value = lp_clock_ns(CLOCK_REALTIME) -
                                                         (lp_monotonic() - monotonic),
                                                .text = system.nodename});
}

void lp_collector_begin(struct lp_collector *collector, int fd, char *const *command,
                        pid_t helper) {
    const char *program = basename(command[0]);
    char schedstat[96];
    if (collector->rate) lp_sampler_begin();
    collector->recorder = lp_recorder_new(fd);
    collector->namer.names = collector->names = &lp_recorder_model(collector->recorder)->names;
    collector->helper = helper;
    collector->pid_namespace = lp_pid_namespace(0);
    collector->kernel_tick = lp_poll_staleness();
    lp_read_file(schedstat, sizeof schedstat, "/proc/%d/schedstat", collector->root);
    lp_collector_set_origin(collector, lp_monotonic());
    for (size_t i = 0; command[i]; i++)
        lp_record_fact(collector, (struct lp_event){
                                      .kind = LP_EVENT_ARGUMENT, .value = i, .text = command[i]});
    lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_SCHEDULER,
                                                .value = collector->perf ? LP_SCHEDULER_PERF
                                                                         : LP_SCHEDULER_PROC});
    lp_record_fact(collector,
                   (struct lp_event){.kind = LP_EVENT_SAMPLING, .value = collector->rate});
    if (collector->counts)
        lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_COUNTING, .text = ""});
    if (collector->counts && !collector->root)
        lp_warn_miscount(collector, "code that was running at the attach is counted only from its "
                                    "next resume or protected call; use `luaprof run`");
    if (!collector->root) return;
    if (!lp_has_proc()) lp_warn_no_proc(collector);
    struct lp_track *root = lp_track_new(collector, collector->root, collector->root, 0,
                                         collector->perf ? LP_FROM_PERF : LP_FROM_PROC);
    lp_ledger_start(&root->ledger, 0, strtoull(schedstat, NULL, 10));
    lp_track_set_name(root, 0, program);
}

struct lp_recorder *lp_collector_recorder(struct lp_collector *collector) {
    return collector->recorder;
}

static void observe(struct lp_collector *collector, struct lp_track *track) {
    if (track->gone_at && track->gone_at < collector->now) {
        uint64_t seen = LP_MAX(track->ledger.active, track->queues[LP_QUEUE_THREAD].latest);
        lp_track_retire(collector, track, LP_MAX(seen, track->lived_until));
    }
    lp_track_shun_damage(collector, track);
    if (track->retired || track->gone_at) return;
    lp_found_observe(collector, track);
    lp_waits_observe(collector, track);
    if (track->source == LP_FROM_PROC) lp_poll_track(collector, track);
    if (track->source == LP_FROM_ITSELF) lp_ledger_guess(&track->ledger);
    if (track->source == LP_FROM_ITSELF && track->stream.has_exited && !track->seen_call_stamp &&
        track->ledger.active + LP_LAG / 2 < collector->now)
        lp_track_retire(collector, track, track->ledger.active);
}

/* It still sleeps in the call that was announced, and so has written nothing. */
static bool is_dormant(const struct lp_track *track) {
    return track->call_stamp && track->seen_call_stamp == track->call_stamp &&
           track->cpu == LP_CPU_ASLEEP && !track->stream.counted;
}

/* Slots come before the kernel's records, so that a thread is adopted before its exit is seen. */
static void take_in(struct lp_collector *collector) {
    uint64_t last = collector->now;
    collector->now = lp_timebase_update(&collector->timebase);
    if (collector->now - last > LONG_PAUSE)
        collector->pause = (struct lp_gap){last, collector->now};
    lp_adopt_slots(collector);
    LP_EACH (each, collector->tracks) {
        struct lp_track *track = *each;
        track->ledger.floor = LP_MAX(track->ledger.floor, collector->merged);
        track->stream.has_waited = false;
        track->seen_call_stamp = track->stream.slot ? track->stream.slot->call_stamp : 0;
        if (!track->stream.slot || is_dormant(track)) continue;
        if (collector->counts && collector->now >= track->stream.next_count)
            lp_counts_read(collector, track);
        else
            lp_stream_drain(collector, track);
    }
    if (collector->perf)
        lp_perf_read(collector);
    else
        lp_poll_new_tasks(collector);
    LP_EACH (track, collector->tracks) observe(collector, *track);
    lp_unreached_settle(collector, false);
}

static size_t queued_items(const struct lp_collector *collector) {
    size_t count = 0;
    LP_EACH (track, collector->tracks)
        for (int i = 0; i < LP_QUEUES; i++)
            count += (*track)->queues[i].tail - (*track)->queues[i].head;
    return count;
}

static void record_losses(struct lp_collector *collector) {
    if (!collector->lost && !collector->late) return;
    lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_LOST,
                                                .value = collector->lost,
                                                .extra = collector->late});
    collector->lost = collector->late = 0;
}

static void record_changed_files(struct lp_collector *collector) {
    for (char *warning; (warning = lp_namer_next_warning(&collector->namer)); free(warning))
        lp_collector_warn(collector, "%s", warning);
}

/* Records a slice of what is due, and notes when to go on. */
static void merge(struct lp_collector *collector) {
    uint64_t lag = collector->is_crowded ? 0 : LP_LAG;
    uint64_t until = collector->now > lag ? collector->now - lag : 0;
    bool done = lp_merge(collector, until, MERGE_SLICE);
    /* Then all that is queued claims to lie in the future. */
    if (collector->is_crowded && done) take_in(collector);
    if (done) collector->merged = LP_MAX(collector->merged, until);
    collector->is_crowded = queued_items(collector) > MAX_QUEUED;
    collector->next_merge = done && !collector->is_crowded ? collector->now + MERGE_INTERVAL : 0;
    lp_apply_verdicts(collector);
    if (done) lp_survey(collector);
    record_losses(collector);
    record_changed_files(collector);
    if (collector->merged >= collector->flushed + FLUSH_INTERVAL || !collector->flushed) {
        lp_recorder_flush(collector->recorder, collector->merged);
        collector->flushed = LP_MAX(collector->merged, 1);
    }
}

uint64_t lp_collector_tick(struct lp_collector *collector) {
    if (!collector->is_crowded && lp_time_now(&collector->timebase) >= collector->next_intake) {
        take_in(collector);
        uint64_t next_sample = lp_sample_threads(collector);
        collector->next_intake =
            next_sample < collector->now + 2 * LP_TICK ? next_sample : collector->now + LP_TICK;
    }
    if (collector->now >= collector->next_merge) merge(collector);
    return collector->next_merge ? collector->timebase.origin + collector->next_intake : 0;
}

void lp_collector_send_line(struct lp_collector *collector, const char *line) {
    char cut[LP_CONSOLE_LINE] = "";
    snprintf(cut, sizeof cut, "%s", line);
    LP_EACH (pool, collector->pools) {
        struct lp_pool_header *header = (*pool)->map.header;
        uint32_t sent = (*pool)->lines_sent++;
        memcpy(header->lines[sent % LP_CONSOLE_LINES], cut, sizeof cut);
        header->line_seals[sent % LP_CONSOLE_LINES] = lp_line_seal(sent, cut);
        header->lines_sent = sent + 1;
    }
}

uint64_t lp_collector_present(const struct lp_collector *collector) {
    return collector->merged;
}

bool lp_collector_has_contact(const struct lp_collector *collector) {
    /* A claim that no tick has seen yet is still in its pool. */
    bool claimed = false;
    LP_EACH (pool, collector->pools) claimed |= (*pool)->map.header->slots_taken[0] != 0;
    return collector->has_contact || collector->has_damage || claimed;
}

int lp_collector_error(const struct lp_collector *collector) {
    return lp_recorder_error(collector->recorder);
}

static void release(struct lp_collector *collector) {
    LP_EACH (pool, collector->pools) lp_pool_destroy(*pool);
    free(collector->pools.items);
    lp_map_free(&collector->roots);
    if (collector->perf) lp_perf_close(collector->perf);
    LP_EACH (path, collector->programs) free(*path);
    lp_unreached_free(&collector->unreached);
    lp_targets_free(&collector->targets);
    lp_namer_free(&collector->namer);
    lp_map_free(&collector->track_of_tid);
    free(collector->programs.items);
    free(collector->tracks.items);
    free(collector->images.items);
    free(collector->coroutines.items);
    free(collector->free_coroutines.items);
    free(collector->free_threads.items);
    free(collector->verdicts.items);
    free(collector->zones.items);
    lp_map_free(&collector->labels);
    free(collector);
}

int lp_collector_finish(struct lp_collector *collector, const int *wait_status) {
    LP_EACH (track, collector->tracks) (*track)->next_poll = (*track)->next_status = 0;
    take_in(collector);
    /* Now the slots and chunks of live threads can be freed. */
    LP_EACH (pool, collector->pools) lp_pool_close(*pool);
    LP_EACH (track, collector->tracks) lp_track_retire(collector, *track, collector->now);
    lp_merge(collector, UINT64_MAX, SIZE_MAX);
    record_losses(collector);
    record_changed_files(collector);
    lp_warn_at_end(collector);
    struct lp_event end = {collector->merged, LP_EVENT_END,
                           .value = wait_status ? (uint64_t)*wait_status + 1 : 0};
    int error = lp_recorder_close(collector->recorder, &end);
    release(collector);
    return error;
}
