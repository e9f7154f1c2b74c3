#include "cli/collect/collector.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/collect/parts.h"
#include "cli/collect/peek/found.h"
#include "cli/collect/peek/sleeps.h"
#include "cli/collect/peek/survey.h"
#include "cli/collect/peek/vms.h"
#include "cli/collect/shared/adopt.h"
#include "cli/collect/shared/stream.h"
#include "cli/collect/tracks/tracks.h"
#include "cli/native/hidden.h"
#include "cli/process/procfs.h"

#define MERGE_INTERVAL (8 * LP_MS)   /* each visits every queue */
#define MERGE_SLICE 32768            /* items between two looks at the pools */
#define MAX_QUEUED (6u << 20)        /* beyond this many items, events wait in the pools */
#define FLUSH_INTERVAL (250 * LP_MS) /* what a killed launcher can lose, besides the lag */

typedef struct lp_shared_pool *pool_maker(uint32_t count, const struct lp_timebase *timebase);

static bool add_pool(struct lp_collector *collector, pool_maker *make, uint32_t count) {
    struct lp_shared_pool *pool = make(count, &collector->intake.timebase);
    if (!pool) return false;
    *LP_APPEND(collector->shared.pools) = pool;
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

struct lp_collector *lp_collector_new(void) {
    struct lp_collector *collector = lp_collector_alloc();
    lp_timebase_init(&collector->intake.timebase);
    collector->sampler.rate = LP_DEFAULT_RATE;
    if (!add_large_pool(collector, lp_pool_create)) add_large_pool(collector, lp_pool_create_held);
    if (!add_pool(collector, lp_pool_create, LP_POOL_MIN_CHUNKS))
        add_pool(collector, lp_pool_create_held, LP_POOL_MIN_CHUNKS);
    return collector;
}

void lp_collector_set_rate(struct lp_collector *collector, unsigned rate) {
    collector->sampler.rate = rate;
}

void lp_collector_set_memory_rate(struct lp_collector *collector, uint32_t bytes) {
    collector->intake.memory_rate = bytes;
    LP_EACH (pool, collector->shared.pools) (*pool)->map.header->memory_rate = bytes;
}

void lp_collector_count_instructions(struct lp_collector *collector, bool counts) {
    collector->intake.counts = counts;
    LP_EACH (pool, collector->shared.pools) (*pool)->map.header->counts = counts;
}

void lp_collector_search_program(struct lp_collector *collector, const char *path) {
    char *real = realpath(path, NULL);
    const struct lp_hidden_file *hidden = lp_hidden_in(real, 0, real);
    LP_EACH (pool, collector->shared.pools)
        if (hidden->lua.api.family)
            lp_answers_post(&(*pool)->map.header->answers, hidden->key, &hidden->answer);
    free(real);
}

void lp_collector_open_console(struct lp_collector *collector) {
    LP_EACH (pool, collector->shared.pools) (*pool)->map.header->has_console = true;
}

const char *lp_collector_pools(const struct lp_collector *collector) {
    return collector->pools_variable;
}

int lp_collector_watch(struct lp_collector *collector, pid_t child,
                       enum lp_scheduler_choice choice) {
    collector->intake.root = collector->scan.scanned_pid = collector->scan.latest_pid = child;
    if (choice != LP_CHOOSE_PROC) lp_collector_use_perf(collector, lp_perf_open(child));
    if (collector->perf) lp_perf_capture(collector->perf, collector->sampler.rate);
    return choice == LP_CHOOSE_PERF && !collector->perf ? errno : 0;
}

static void warn_of_no_proc(struct lp_collector *collector) {
    lp_warn(&collector->intake,
            "/proc is not mounted for this pid namespace, so the files that calls wait "
            "for have no names, and sleeps outside the C library no cause.%s Mount /proc.",
            collector->perf ? ""
                            : " Without perf events too, time that a thread was preempted "
                              "may be shown as CPU time, and only the first process has "
                              "CPU stacks.");
}

void lp_collector_begin(struct lp_collector *collector, int fd, char *const *command,
                        pid_t helper) {
    const char *program = basename(command[0]);
    char schedstat[96];
    if (collector->sampler.rate) lp_sampler_begin();
    collector->merge = lp_merge_new(&collector->intake.lanes, fd, collector->intake.root);
    collector->intake.namer.names = collector->intake.lanes.names;
    collector->unreached.command = lp_copy(command[0]);
    collector->unreached.has_no_pool = collector->intake.root && !collector->shared.pools.count;
    collector->scan.helper = helper;
    collector->shared.pid_namespace = lp_pid_namespace(0);
    collector->intake.kernel_tick = lp_poll_staleness();
    lp_read_file(schedstat, sizeof schedstat, "/proc/%d/schedstat", collector->intake.root);
    lp_collector_set_origin(collector, lp_monotonic());
    for (size_t i = 0; command[i]; i++)
        lp_tell_fact(&collector->intake.lanes,
                     (struct lp_event){.kind = LP_EVENT_ARGUMENT, .value = i, .text = command[i]});
    lp_tell_fact(
        &collector->intake.lanes,
        (struct lp_event){.kind = LP_EVENT_SCHEDULER,
                          .value = collector->perf ? LP_SCHEDULER_PERF : LP_SCHEDULER_PROC});
    lp_tell_fact(&collector->intake.lanes,
                 (struct lp_event){.kind = LP_EVENT_SAMPLING, .value = collector->sampler.rate});
    lp_tell_fact(
        &collector->intake.lanes,
        (struct lp_event){.kind = LP_EVENT_MEMORY_RATE, .value = collector->intake.memory_rate});
    if (collector->intake.counts)
        lp_tell_fact(&collector->intake.lanes,
                     (struct lp_event){.kind = LP_EVENT_COUNTING, .text = ""});
    if (collector->intake.counts && !collector->intake.root)
        lp_warn_miscount(&collector->intake,
                         "code that was running at the attach is counted only from its "
                         "next resume or protected call; use `luaprof run`");
    if (!collector->intake.root) return;
    if (!lp_has_proc()) warn_of_no_proc(collector);
    struct lp_track *root = lp_track_new(&collector->intake, collector->intake.root,
                                         collector->intake.root, 0, collector->intake.usual_source);
    lp_ledger_start(&root->ledger, 0, strtoull(schedstat, NULL, 10));
    lp_track_set_name(root, 0, program);
}

struct lp_recorder *lp_collector_recorder(struct lp_collector *collector) {
    return lp_merge_recorder(collector->merge);
}

static void observe(struct lp_collector *collector, struct lp_track *track) {
    struct lp_intake *intake = &collector->intake;
    if (track->gone_at && track->gone_at < intake->now) {
        uint64_t seen = LP_MAX(track->ledger.active, track->lane.queues[LP_QUEUE_THREAD].latest);
        lp_track_retire(intake, track, LP_MAX(seen, track->lived_until));
    }
    lp_stream_shun_damage(track);
    if (track->retired || track->gone_at) return;
    lp_found_observe(&collector->peek, track);
    lp_sleeps_observe(&collector->peek, track);
    if (track->source == LP_FROM_PROC) lp_poll_track(&collector->shared, track);
    if (track->source != LP_FROM_ITSELF) return;
    lp_ledger_guess(&track->ledger);
    if (track->has_exited && !track->call.seen_stamp &&
        track->ledger.active + LP_LAG / 2 < intake->now)
        lp_track_retire(intake, track, track->ledger.active);
}

/* Slots come before the kernel's records, so that a thread is adopted before its exit is seen. */
static void take_in(struct lp_collector *collector) {
    struct lp_intake *intake = &collector->intake;
    lp_intake_advance(intake);
    lp_adopt_slots(&collector->shared);
    LP_EACH (track, intake->tracks) {
        (*track)->ledger.floor = LP_MAX((*track)->ledger.floor, intake->lanes.merged);
        lp_stream_take_in(*track);
    }
    if (collector->perf)
        lp_perf_read(collector->perf, intake, &collector->unreached);
    else
        lp_poll_new_tasks(intake, &collector->scan);
    LP_EACH (track, intake->tracks) observe(collector, *track);
    if (collector->sampler.rate && intake->now >= collector->next_visits)
        collector->next_visits = lp_visit_vms(&collector->peek);
    lp_unreached_settle(&collector->unreached, false);
}

static size_t queued_items(const struct lp_collector *collector) {
    size_t count = 0;
    LP_EACH (track, collector->intake.tracks)
        for (int i = 0; i < LP_QUEUES; i++)
            count += (*track)->lane.queues[i].tail - (*track)->lane.queues[i].head;
    return count;
}

static void record_changed_files(struct lp_collector *collector) {
    for (char *warning; (warning = lp_namer_next_warning(&collector->intake.namer)); free(warning))
        lp_warn(&collector->intake, "%s", warning);
}

/* Records a slice of what is due, and notes when to go on. */
static void merge(struct lp_collector *collector) {
    uint64_t lag = collector->is_crowded ? 0 : LP_LAG;
    uint64_t until = collector->intake.now > lag ? collector->intake.now - lag : 0;
    bool done = lp_merge_lanes(collector->merge, until, MERGE_SLICE);
    lp_tracks_sweep(&collector->intake);
    /* Then all that is queued claims to lie in the future. */
    if (collector->is_crowded && done) take_in(collector);
    if (done) collector->intake.lanes.merged = LP_MAX(collector->intake.lanes.merged, until);
    size_t queued = queued_items(collector);
    collector->intake.is_behind = queued > LP_BACKLOG;
    collector->is_crowded = queued > MAX_QUEUED;
    collector->next_merge =
        done && !collector->is_crowded ? collector->intake.now + MERGE_INTERVAL : 0;
    lp_merge_settle(collector->merge);
    if (done && collector->sampler.rate && collector->intake.now >= collector->next_survey)
        collector->next_survey = lp_survey(&collector->peek, lp_merge_suspects(collector->merge));
    if (collector->sampler.rate) lp_jit_look(&collector->jit, &collector->peek);
    record_changed_files(collector);
    if (collector->intake.lanes.merged >= collector->flushed + FLUSH_INTERVAL ||
        !collector->flushed) {
        lp_merge_flush(collector->merge);
        collector->flushed = LP_MAX(collector->intake.lanes.merged, 1);
    }
}

/* Returns when the next is due. */
static uint64_t tick(struct lp_collector *collector, uint64_t now) {
    struct lp_intake *intake = &collector->intake;
    if (lp_dozes_on(&collector->dozing, intake, collector->perf, now)) return now + LP_NAP;
    take_in(collector);
    uint64_t next_sample = lp_sample_threads(&collector->sampler);
    if (collector->perf) lp_perf_read_captures(collector->perf, &collector->sampler);
    if (lp_may_doze(&collector->dozing, intake)) return intake->now + LP_NAP;
    return next_sample < intake->now + 2 * LP_TICK ? next_sample : intake->now + LP_TICK;
}

uint64_t lp_collector_tick(struct lp_collector *collector) {
    uint64_t now = lp_time_now(&collector->intake.timebase);
    if (!collector->is_crowded && now >= collector->next_intake)
        collector->next_intake = tick(collector, now);
    if (collector->intake.now >= collector->next_merge) merge(collector);
    return collector->next_merge ? collector->intake.timebase.origin + collector->next_intake : 0;
}

void lp_collector_send_line(struct lp_collector *collector, const char *line) {
    char cut[LP_CONSOLE_LINE] = "";
    snprintf(cut, sizeof cut, "%s", line);
    LP_EACH (pool, collector->shared.pools) {
        struct lp_pool_header *header = (*pool)->map.header;
        uint32_t sent = (*pool)->lines_sent++;
        memcpy(header->lines[sent % LP_CONSOLE_LINES], cut, sizeof cut);
        header->line_seals[sent % LP_CONSOLE_LINES] = lp_line_seal(sent, cut);
        header->lines_sent = sent + 1;
    }
}

uint64_t lp_collector_present(const struct lp_collector *collector) {
    return collector->intake.lanes.merged;
}

bool lp_collector_has_contact(const struct lp_collector *collector) {
    /* A claim that no tick has seen yet is still in its pool. */
    bool claimed = false;
    LP_EACH (pool, collector->shared.pools) claimed |= (*pool)->map.header->slots_taken[0] != 0;
    return collector->shared.has_contact || collector->unreached.has_damage || claimed;
}

int lp_collector_error(const struct lp_collector *collector) {
    return lp_merge_error(collector->merge);
}

void lp_collector_warn(struct lp_collector *collector, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments);
    va_end(arguments);
    lp_warn(&collector->intake, "%s", text);
    free(text);
}

void lp_collector_warn_of_blind_spot(struct lp_collector *collector, const char *text) {
    lp_warn_blind_spot(&collector->intake, text);
}

void lp_collector_withdraw(struct lp_collector *collector, const char *warning) {
    lp_merge_withdraw(collector->merge, warning);
}

void lp_collector_excuse(struct lp_collector *collector, const char *warning) {
    lp_unreached_excuse(&collector->unreached, warning);
}

int lp_collector_finish(struct lp_collector *collector, const int *wait_status) {
    LP_EACH (track, collector->intake.tracks)
        (*track)->task.next_poll = (*track)->task.next_status = 0;
    take_in(collector);
    /* Now the slots and chunks of live threads can be freed. */
    LP_EACH (pool, collector->shared.pools) lp_pool_close(*pool);
    LP_EACH (track, collector->intake.tracks)
        lp_track_retire(&collector->intake, *track, collector->intake.now);
    lp_merge_lanes(collector->merge, UINT64_MAX, SIZE_MAX);
    lp_tracks_sweep(&collector->intake);
    record_changed_files(collector);
    lp_unreached_finish(&collector->unreached);
    int error = lp_merge_close(collector->merge, wait_status);
    lp_collector_free(collector);
    return error;
}
