/* polling.c: follows threads through /proc, where perf events are refused. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "cli/process/procfs.h"

#define SLOWEST_POLL (LP_LAG * 2 / 3)
#define SLOWEST_STATUS (250 * LP_MS)
#define SCAN_INTERVAL (5 * LP_MS)
#define MAX_IDS_A_SCAN 256

uint64_t lp_poll_staleness(void) {
    struct timespec tick = {0, 10 * LP_MS};
    char tickless[8];
    lp_read_file(tickless, sizeof tickless, "/sys/devices/system/cpu/nohz_full");
    if (tickless[0] >= '0' && tickless[0] <= '9') return LP_SECOND + LP_SECOND / 10;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (uint64_t)tick.tv_nsec + LP_MS;
}

bool lp_read_task_file(const struct lp_track *track, int *fd, const char *name, char *out,
                       size_t size) {
    if (*fd < 0 && lp_has_proc()) {
        snprintf(out, size, "/proc/%d/task/%d/%s", track->pid, track->tid, name);
        *fd = open(out, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = *fd < 0 ? -1 : pread(*fd, out, size - 1, 0);
    out[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool read_schedstat(struct lp_collector *collector, struct lp_track *track,
                           struct lp_reading *reading) {
    char text[96], *at = text;
    if (!lp_read_task_file(track, &track->schedstat_fd, "schedstat", text, sizeof text))
        return false;
    reading->time = lp_time_now(&collector->timebase);
    reading->cpu_ns = strtoull(at, &at, 10);
    reading->delay_ns = strtoull(at, &at, 10);
    reading->slices = strtoull(at, &at, 10);
    return reading->cpu_ns || reading->slices;
}

static bool exists(const struct lp_track *track) {
    return syscall(SYS_tgkill, track->pid, track->tid, 0) == 0 || errno != ESRCH;
}

/* A thread that recorded its exit ended then. Otherwise it ended since it was last seen, and
 * stays for a tick, since it may have claimed a slot that has not been adopted. */
static void retire(struct lp_collector *collector, struct lp_track *track) {
    if (track->stream.slot) lp_stream_drain(collector, track);
    uint64_t seen = LP_MAX(track->ledger.active, track->ledger.checked);
    if (track->stream.has_exited) {
        lp_track_retire(collector, track, seen);
    } else {
        track->lived_until = LP_MAX(seen, collector->now);
        track->gone_at = lp_time_now(&collector->timebase);
    }
}

/* Returns the thread's state, or 0 if it cannot be read. Notices new names and execs. */
static char read_status(struct lp_collector *collector, struct lp_track *track) {
    char text[1024];
    struct lp_task_status status;
    if (!lp_read_task_file(track, &track->stat_fd, "stat", text, sizeof text) ||
        !lp_parse_task_status(text, &status))
        return 0;
    if (status.stack_start && track->stack_start && status.stack_start != track->stack_start)
        lp_track_exec(collector, track, collector->now);
    if (status.stack_start) track->stack_start = status.stack_start;
    lp_track_set_name(track, collector->now, status.name);
    track->next_status =
        collector->now +
        LP_MIN((collector->now - LP_MIN(track->born, collector->now)) / 4, SLOWEST_STATUS);
    return status.state;
}

/* The thread is in a call that is too young to announce; its record will tell more than /proc. */
static bool is_in_new_call(const struct lp_track *track) {
    uint64_t stamp = track->stream.slot ? track->stream.slot->call_stamp : 0;
    return stamp != track->call_stamp;
}

/* A thread that seems to run inside a call has mostly been woken, and waits for a CPU. */
static bool is_about_to_return(const struct lp_collector *collector, const struct lp_track *track,
                               const struct lp_reading *reading) {
    return track->call_stamp && !reading->asleep && !track->ledger.asleep &&
           lp_time_of_stamp(&collector->timebase, track->call_stamp) + SLOWEST_POLL > reading->time;
}

/* The ledger must know of every wait before a reading, or it takes the wait for CPU time. One may
 * have come and gone since the stream was drained, above all if we were preempted ourselves. */
static bool has_missed_wait(struct lp_collector *collector, struct lp_track *track) {
    if (is_in_new_call(track)) return true;
    if (!track->stream.slot) return false;
    track->stream.has_waited = false;
    lp_stream_drain(collector, track);
    return track->stream.has_waited || track->ledger.calls.count;
}

static uint64_t status_count(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/* The status is long, and not needed for a thread that has not been off its CPU. */
static bool read_switches(struct lp_track *track, struct lp_reading *reading) {
    static char text[1 << 14];
    reading->sleeps = track->ledger.sleeps;
    reading->preemptions = track->ledger.preemptions;
    if (reading->slices == track->ledger.slices) return true;
    if (!lp_read_task_file(track, &track->status_fd, "status", text, sizeof text)) return false;
    reading->sleeps = status_count(text, "\nvoluntary_ctxt_switches:");
    reading->preemptions = status_count(text, "\nnonvoluntary_ctxt_switches:");
    reading->asleep = !strstr(text, "\nState:\tR");
    return reading->sleeps || reading->preemptions;
}

/* The stream is drained last, so that the ledger has every call that the counts take in. */
static void judge_calls(struct lp_collector *collector, struct lp_track *track) {
    struct lp_reading reading = {0};
    uint64_t begin = lp_time_now(&collector->timebase);
    if (!read_schedstat(collector, track, &reading) || !read_switches(track, &reading)) {
        lp_ledger_guess(&track->ledger);
        return;
    }
    uint64_t stamp = track->stream.slot ? track->stream.slot->call_stamp : 0;
    if (track->stream.slot) lp_stream_drain(collector, track);
    reading.time = begin;
    lp_ledger_judge(&track->ledger, reading,
                    stamp ? lp_time_of_stamp(&collector->timebase, stamp) : 0);
}

static void warn_of_no_schedstat(struct lp_collector *collector) {
    lp_collector_warn(collector,
                      "This kernel has no schedstat in /proc, so time that a thread was preempted "
                      "may be shown as CPU time. Use --scheduler perf if allowed.");
}

/* One that still waits for it when the ledger can wait no longer, and has hardly run since the call
 * began, is in that call as far as the program can tell. */
static bool is_held_in_call(const struct lp_track *track, const struct lp_reading *reading) {
    const struct lp_ledger *ledger = &track->ledger;
    if (!track->call_stamp || ledger->asleep || reading->time < ledger->active + SLOWEST_POLL)
        return false;
    int64_t missing =
        ledger->cpu_ns + (int64_t)(reading->time - ledger->checked) - (int64_t)reading->cpu_ns;
    return missing > (int64_t)(reading->time - ledger->active) * 3 / 4;
}

static void apply_reading(struct lp_collector *collector, struct lp_track *track,
                          struct lp_reading reading) {
    uint64_t now = collector->now, known = track->ledger.active;
    if (is_about_to_return(collector, track, &reading) || has_missed_wait(collector, track)) return;
    /* The events just drained may be later than the reading, though only by a moment. */
    if (track->ledger.active > LP_MAX(known, reading.time)) {
        if (reading.asleep || track->ledger.active > reading.time + LP_TICK / 4) return;
        reading.time = track->ledger.active;
    }
    reading.asleep |= is_held_in_call(track, &reading);
    reading.in_call = track->call_stamp != 0;
    track->polled_cpu_ns = reading.cpu_ns;
    lp_ledger_reading(&track->ledger, reading);
    if (track->ledger.asleep && !track->stream.has_exited && now > track->cpu_since)
        track->next_poll = now + LP_MIN((now - track->cpu_since) / 16, SLOWEST_POLL);
}

void lp_poll_track(struct lp_collector *collector, struct lp_track *track) {
    uint64_t now = collector->now;
    if (track->ledger.calls.count) judge_calls(collector, track);
    if (now < track->next_poll || (is_in_new_call(track) && now < track->next_status)) return;
    struct lp_reading reading = {0};
    bool has_reading = read_schedstat(collector, track, &reading);
    /* Nothing befalls a sleeping thread without its running. */
    if (has_reading && track->ledger.asleep && reading.cpu_ns == track->polled_cpu_ns &&
        reading.slices == track->ledger.slices && now < track->next_status) {
        reading.asleep = true;
        apply_reading(collector, track, reading);
        return;
    }
    char state = 'R';
    if (!has_reading || reading.cpu_ns == track->polled_cpu_ns || track->call_stamp ||
        track->ledger.asleep || now >= track->next_status)
        state = read_status(collector, track);
    if (state == 'Z' || state == 'X' || (!state && !exists(track))) {
        retire(collector, track);
        return;
    }
    if (!has_reading && state && track->born + LP_LAG < now && reading.time == 0 && exists(track))
        warn_of_no_schedstat(collector);
    reading.asleep = state && state != 'R';
    if (reading.asleep && has_reading) has_reading = read_schedstat(collector, track, &reading);
    if (has_reading) apply_reading(collector, track, reading);
}

static void consider(struct lp_collector *collector, pid_t tid) {
    if (tid == collector->helper || lp_track_find(collector, tid)) return;
    pid_t pid = (pid_t)lp_status_field(tid, "Tgid");
    struct lp_task_status status;
    if (pid <= 0 || lp_kinship_of(pid, tid, &collector->roots) != LP_DESCENDANT ||
        !lp_task_status(pid, tid, &status) || lp_task_is_dead(&status))
        return;
    LP_EACH (other, collector->tracks) /* retired early, and not yet gone */
        if ((*other)->tid == tid) return;
    lp_track_new(collector, pid, tid, collector->scan_times[0], LP_FROM_PROC);
}

/* Threads that load the library announce themselves. This finds the others, by trying the ids
 * that the kernel has given out. It stays one scan behind, so that they have appeared in /proc. */
void lp_poll_new_tasks(struct lp_collector *collector) {
    if (collector->now < collector->scan_times[1] + SCAN_INTERVAL) return;
    pid_t from = collector->scanned_pid, to = collector->latest_pid;
    if (to < from) from = 0; /* the ids wrapped */
    for (pid_t id = LP_MAX(from, to - MAX_IDS_A_SCAN) + 1; id <= to; id++) consider(collector, id);
    collector->scanned_pid = to;
    collector->latest_pid = lp_latest_pid();
    collector->scan_times[0] = collector->scan_times[1];
    collector->scan_times[1] = collector->now;
}
