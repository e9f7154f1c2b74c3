#include "cli/collect/kernel/polling.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/collect/shared/adopt.h"
#include "cli/collect/shared/stream.h"
#include "cli/collect/tracks/tracks.h"
#include "cli/process/procfs.h"

#define SLOWEST_POLL (LP_LAG * 2 / 3)
#define SLOWEST_STATUS (250 * LP_MS)
#define SCAN_INTERVAL (5 * LP_MS)
#define MAX_IDS_A_SCAN 256
#define CROWD 64 /* threads */

uint64_t lp_poll_staleness(void) {
    struct timespec tick = {0, 10 * LP_MS};
    char tickless[8];
    lp_read_file(tickless, sizeof tickless, "/sys/devices/system/cpu/nohz_full");
    if (tickless[0] >= '0' && tickless[0] <= '9') return LP_SECOND + LP_SECOND / 10;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (uint64_t)tick.tv_nsec + LP_MS;
}

static bool read_schedstat(struct lp_intake *intake, struct lp_track *track,
                           struct lp_reading *reading) {
    uint64_t began = lp_time_now(&intake->timebase);
    if (!lp_track_read_schedstat(track, reading)) return false;
    reading->time = lp_time_now(&intake->timebase);
    reading->took = reading->time - began;
    return reading->cpu_ns || reading->slices;
}

static bool exists(const struct lp_track *track) {
    return syscall(SYS_tgkill, track->pid, track->tid, 0) == 0 || errno != ESRCH;
}

/* A thread that recorded its exit ended then. Otherwise it ended since it was last seen, and
 * stays for a tick, since it may have claimed a slot that has not been adopted. */
static void retire(struct lp_intake *intake, struct lp_track *track) {
    lp_stream_drain(track);
    uint64_t seen = LP_MAX(track->ledger.active, track->ledger.checked);
    if (track->has_exited) {
        lp_track_retire(intake, track, seen);
    } else {
        track->lived_until = LP_MAX(seen, intake->now);
        track->gone_at = lp_time_now(&intake->timebase);
    }
}

/* How many times longer than usual the polls of a thread may lie apart. One that sleeps in a known
 * call tells of its waking itself, so only its stop or its death is then noticed later. */
static uint64_t patience_with(const struct lp_intake *intake, const struct lp_track *track) {
    return track->call.stamp && track->tid != track->pid ? 1 + intake->tracks.count / CROWD : 1;
}

/* Returns the thread's state, or 0 if it cannot be read. Notices new names and execs. */
static char read_status(struct lp_intake *intake, struct lp_track *track) {
    char text[1024];
    struct lp_task_status status;
    if (!lp_track_read_file(track, &track->task.stat_fd, "stat", text, sizeof text) ||
        !lp_parse_task_status(text, &status))
        return 0;
    if (status.stack_start && track->task.stack_start &&
        status.stack_start != track->task.stack_start)
        lp_track_exec(intake, track, intake->now);
    if (status.stack_start) track->task.stack_start = status.stack_start;
    lp_track_set_name(track, intake->now, status.name);
    track->task.next_status =
        intake->now + LP_MIN((intake->now - LP_MIN(track->born, intake->now)) / 4,
                             SLOWEST_STATUS * patience_with(intake, track));
    return status.state;
}

/* The thread is in a call that is too young to announce; its record will tell more than /proc. */
static bool is_in_new_call(const struct lp_track *track) {
    uint64_t stamp = track->slot ? track->slot->call_stamp : 0;
    return stamp != track->call.stamp;
}

/* A thread that seems to run inside a call has mostly been woken, and waits for a CPU. */
static bool is_about_to_return(const struct lp_intake *intake, const struct lp_track *track,
                               const struct lp_reading *reading) {
    return track->call.stamp && !reading->asleep && !track->ledger.asleep &&
           lp_time_of_stamp(&intake->timebase, track->call.stamp) + SLOWEST_POLL > reading->time;
}

/* The ledger must know of every wait before a reading, or it takes the wait for CPU time. One may
 * have come and gone since the stream was drained, above all if we were preempted ourselves. */
static bool has_missed_wait(const struct lp_shared *shared, struct lp_track *track) {
    if (is_in_new_call(track)) return true;
    if (!track->slot) return lp_awaits_adoption(shared, track->tid);
    track->call.has_ended = false;
    lp_stream_drain(track);
    return track->call.has_ended || track->ledger.calls.count;
}

/* The status is long, and not needed for a thread that has not been off its CPU. */
static bool read_switches(struct lp_track *track, struct lp_reading *reading) {
    reading->sleeps = track->ledger.sleeps;
    reading->preemptions = track->ledger.preemptions;
    return reading->slices == track->ledger.slices || lp_track_read_switches(track, reading);
}

/* The stream is drained last, so that the ledger has every call that the counts take in. */
static void judge_calls(struct lp_intake *intake, struct lp_track *track) {
    struct lp_reading reading = {0};
    uint64_t begin = lp_time_now(&intake->timebase);
    if (!read_schedstat(intake, track, &reading) || !read_switches(track, &reading)) {
        lp_ledger_guess(&track->ledger);
        return;
    }
    uint64_t stamp = track->slot ? track->slot->call_stamp : 0;
    lp_stream_drain(track);
    reading.time = begin;
    lp_ledger_judge(&track->ledger, reading,
                    stamp ? lp_time_of_stamp(&intake->timebase, stamp) : 0);
}

static void warn_of_no_schedstat(struct lp_intake *intake) {
    lp_warn(intake, "This kernel has no schedstat in /proc, so time that a thread was preempted "
                    "may be shown as CPU time. Use --scheduler perf if allowed.");
}

/* One that still waits for it when the ledger can wait no longer, and has hardly run since the call
 * began, is in that call as far as the program can tell. */
static bool is_held_in_call(const struct lp_track *track, const struct lp_reading *reading) {
    const struct lp_ledger *ledger = &track->ledger;
    if (!track->call.stamp || ledger->asleep || reading->time < ledger->active + SLOWEST_POLL)
        return false;
    int64_t missing =
        ledger->cpu_ns + (int64_t)(reading->time - ledger->checked) - (int64_t)reading->cpu_ns;
    return missing > (int64_t)(reading->time - ledger->active) * 3 / 4;
}

static void apply_reading(const struct lp_shared *shared, struct lp_track *track,
                          struct lp_reading reading) {
    const struct lp_intake *intake = shared->intake;
    uint64_t now = intake->now, known = track->ledger.active;
    if (is_about_to_return(intake, track, &reading) || has_missed_wait(shared, track)) return;
    /* The events just drained may be later than the reading, though only by a moment. */
    if (track->ledger.active > LP_MAX(known, reading.time)) {
        if (reading.asleep || track->ledger.active > reading.time + LP_TICK / 4) return;
        reading.took += track->ledger.active - reading.time;
        reading.time = track->ledger.active;
    }
    reading.asleep |= is_held_in_call(track, &reading);
    reading.in_call = track->call.stamp != 0;
    track->task.cpu_ns = reading.cpu_ns;
    lp_ledger_reading(&track->ledger, reading);
    uint64_t patience = patience_with(intake, track);
    if (track->ledger.asleep && !track->has_exited && now > track->cpu_since)
        track->task.next_poll =
            now + LP_MIN((now - track->cpu_since) / 16 * patience, SLOWEST_POLL * patience);
}

void lp_poll_track(const struct lp_shared *shared, struct lp_track *track) {
    struct lp_intake *intake = shared->intake;
    uint64_t now = intake->now;
    if (track->ledger.calls.count) judge_calls(intake, track);
    if (now < track->task.next_poll || (is_in_new_call(track) && now < track->task.next_status))
        return;
    struct lp_reading reading = {0};
    bool has_reading = read_schedstat(intake, track, &reading);
    /* Nothing befalls a sleeping thread without its running. */
    if (has_reading && track->ledger.asleep && reading.cpu_ns == track->task.cpu_ns &&
        reading.slices == track->ledger.slices && now < track->task.next_status) {
        reading.asleep = true;
        apply_reading(shared, track, reading);
        return;
    }
    char state = 'R';
    if (!has_reading || reading.cpu_ns == track->task.cpu_ns || track->call.stamp ||
        track->ledger.asleep || now >= track->task.next_status)
        state = read_status(intake, track);
    if (state == 'Z' || state == 'X' || (!state && !exists(track))) {
        retire(intake, track);
        return;
    }
    if (!has_reading && state && track->born + LP_LAG < now && reading.time == 0 && exists(track))
        warn_of_no_schedstat(intake);
    reading.asleep = state && state != 'R';
    if (reading.asleep && has_reading) has_reading = read_schedstat(intake, track, &reading);
    if (has_reading) apply_reading(shared, track, reading);
}

static void consider(struct lp_intake *intake, struct lp_task_scan *scan, pid_t tid) {
    if (tid == scan->helper || lp_track_find(intake, tid)) return;
    pid_t pid = (pid_t)lp_status_field(tid, "Tgid");
    struct lp_task_status status;
    if (pid <= 0 || lp_is_left_out(intake, pid) ||
        lp_kinship_of(pid, tid, &intake->roots) != LP_DESCENDANT ||
        !lp_task_status(pid, tid, &status) || lp_task_is_dead(&status))
        return;
    LP_EACH (other, intake->tracks) /* retired early, and not yet gone */
        if ((*other)->tid == tid) return;
    lp_track_new(intake, pid, tid, scan->times[0], LP_FROM_PROC);
}

/* Threads that load the library announce themselves. This finds the others, by trying the ids
 * that the kernel has given out. It stays one scan behind, so that they have appeared in /proc. */
void lp_poll_new_tasks(struct lp_intake *intake, struct lp_task_scan *scan) {
    if (intake->now < scan->times[1] + SCAN_INTERVAL) return;
    pid_t from = scan->scanned_pid, to = scan->latest_pid;
    if (to < from) from = 0; /* the ids wrapped */
    for (pid_t id = LP_MAX(from, to - MAX_IDS_A_SCAN) + 1; id <= to; id++)
        consider(intake, scan, id);
    scan->scanned_pid = to;
    scan->latest_pid = lp_latest_pid();
    scan->times[0] = scan->times[1];
    scan->times[1] = intake->now;
}
