/* perf.c: births, deaths, names, mapped code and context switches from the kernel.
 *
 * A dummy software event on each CPU follows the command and all its descendants. It takes no
 * samples, needs no privilege at perf_event_paranoid 2, and leaves no descriptor in the target.
 */
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "cli/collect/kernel/rings.h"
#include "cli/process/procfs.h"

#define CPU_INTERVAL (100 * LP_MS)
#define AUDIT_INTERVAL (4 * LP_MS)
#define HIGHEST_KEPT_FD 256 /* so that many threads leave descriptors for the rest */
#define LARGEST_RECORD (PATH_MAX + 128)
#define MAPPING_FIELDS 32      /* the bytes of such a record before its path */
#define RECORD_FULL UINT32_MAX /* a type of our own */

struct record {
    uint64_t time;
    size_t order;
    struct perf_event_header header;
    int32_t pid, tid; /* the thread on the CPU */
    union {
        struct {
            int32_t pid, parent_pid, tid, parent_tid;
        } task;
        struct {
            int32_t pid, tid;
            char name[16];
        } comm;
        struct {
            uint64_t id, count;
        } lost;
        char *path; /* of a mapping; ours to free */
    } body;
};

/* Ends each record. */
struct trailer {
    int32_t pid, tid;
    uint64_t time;
};

struct lp_perf {
    struct lp_rings rings;
    uint64_t next_look_at_cpus;
    LP_ARRAY(struct record) records;
    LP_ARRAY(struct pollfd) added; /* the events of threads that were running already */
    struct lp_map earlier;         /* processes that were forked before an attach was done */
    bool blind; /* a ring was full by now, so the other rings tell only half of the story */
};

struct lp_perf *lp_perf_open(pid_t pid) {
    struct lp_rings rings;
    if (!lp_rings_open(&rings, pid)) return NULL;
    struct lp_perf *perf = lp_alloc(sizeof *perf);
    perf->rings = rings;
    return perf;
}

bool lp_perf_add_thread(struct lp_perf *perf, pid_t tid) {
    LP_EACH (ring, perf->rings.all) {
        int fd = lp_open_perf_event(tid, ring->cpu, false);
        if (fd < 0) return false;
        *LP_APPEND(perf->added) = (struct pollfd){.fd = fd};
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0) return false;
    }
    return true;
}

/* First drops the events whose thread has ended, with all its descendants. */
size_t lp_perf_checkpoint(struct lp_perf *perf) {
    if (poll(perf->added.items, perf->added.count, 0) <= 0) return perf->added.count;
    for (size_t i = perf->added.count; i--;) {
        if (!(perf->added.items[i].revents & POLLHUP)) continue;
        close(perf->added.items[i].fd);
        perf->added.items[i] = perf->added.items[--perf->added.count];
    }
    return perf->added.count;
}

void lp_perf_undo(struct lp_perf *perf, size_t mark) {
    while (perf->added.count > mark) close(perf->added.items[--perf->added.count].fd);
}

void lp_perf_close(struct lp_perf *perf) {
    lp_perf_undo(perf, 0);
    free(perf->added.items);
    lp_rings_close(&perf->rings);
    lp_map_free(&perf->earlier);
    free(perf->records.items);
    free(perf);
}

static void copy_out(const struct lp_ring *ring, uint64_t position, void *out, size_t size) {
    const char *data = (const char *)ring->page + ring->page->data_offset;
    size_t offset = position & (ring->size - 1), first = LP_MIN(size, ring->size - offset);
    memcpy(mempcpy(out, data + offset, first), data, size - first);
}

static char *copy_path(const struct lp_ring *ring, uint64_t body, size_t size) {
    char *path = lp_alloc(size);
    copy_out(ring, body + MAPPING_FIELDS, path, size - MAPPING_FIELDS);
    return path;
}

/* The kernel reports a loss with the next record that fits, which is late, or never. So the first
 * lost record is counted here, from the time of the last that was kept. */
static void note_full_ring(struct lp_collector *collector, uint64_t time) {
    struct record record = {time, collector->perf->records.count, .header.type = RECORD_FULL};
    *LP_APPEND(collector->perf->records) = record;
    collector->lost++;
}

/* Later records stay in the ring: one on another CPU that precedes them may not be visible yet. */
static void read_ring(struct lp_collector *collector, const struct lp_ring *ring) {
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t first = ring->page->data_tail, tail = first, latest = 0;
    while (tail < head) {
        struct record record = {.order = collector->perf->records.count};
        struct trailer trailer;
        copy_out(ring, tail, &record.header, sizeof record.header);
        size_t body = record.header.size - sizeof record.header - sizeof trailer;
        copy_out(ring, tail + record.header.size - sizeof trailer, &trailer, sizeof trailer);
        record.time = lp_time_of_monotonic(&collector->timebase,
                                           trailer.time + collector->perf->rings.clock_offset);
        if (record.time > collector->now) break;
        copy_out(ring, tail + sizeof record.header, &record.body, LP_MIN(body, sizeof record.body));
        if (record.header.type == PERF_RECORD_MMAP)
            record.body.path = copy_path(ring, tail + sizeof record.header, body);
        record.pid = trailer.pid;
        record.tid = trailer.tid;
        *LP_APPEND(collector->perf->records) = record;
        tail += record.header.size;
        latest = record.time;
    }
    __atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
    head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    if (latest && head - first > ring->size - LARGEST_RECORD) note_full_ring(collector, latest);
}

static void set_cpu(struct lp_track *track, uint64_t time, enum lp_cpu cpu) {
    lp_track_set_cpu(track, lp_ledger_switch(&track->ledger, time, cpu == LP_CPU_RUNNING), cpu);
}

static struct lp_track *track_of(struct lp_collector *collector, pid_t pid, pid_t tid,
                                 uint64_t time) {
    struct lp_track *track = lp_track_find(collector, tid);
    return track ? track : lp_track_new(collector, pid, tid, time, LP_FROM_PERF);
}

static bool is_earlier(const struct lp_collector *collector, pid_t pid) {
    return lp_map_get(&collector->perf->earlier, (uint64_t)pid) && !lp_track_find(collector, pid);
}

/* Events are opened some time before the attach, and one CPU after another. What starts meanwhile
 * may inherit only some, and is no more part of the recording than what started before. */
static bool precedes_attach(const struct lp_collector *collector, const struct lp_track *parent,
                            const struct record *record) {
    pid_t pid = record->body.task.parent_pid;
    if (lp_track_find(collector, record->body.task.tid)) return false;
    if (!lp_map_get(&collector->roots, (uint64_t)pid)) return is_earlier(collector, pid);
    return !collector->root && (!parent || record->time <= parent->born);
}

static void on_fork(struct lp_collector *collector, const struct record *record) {
    const struct lp_track *parent = lp_track_find(collector, record->body.task.parent_tid);
    struct lp_map *earlier = &collector->perf->earlier;
    if (precedes_attach(collector, parent, record)) {
        if (record->body.task.pid == record->body.task.tid)
            lp_map_put(earlier, (uint64_t)record->body.task.pid, 1);
        return;
    }
    lp_map_remove(earlier, (uint64_t)record->body.task.tid);
    struct lp_track *track =
        track_of(collector, record->body.task.pid, record->body.task.tid, record->time);
    track->born = LP_MIN(track->born, record->time); /* its slot may have been seen first */
    track->may_read |= !lp_has_proc() && track->pid == record->body.task.pid;
    set_cpu(track, record->time, collector->perf->blind ? LP_CPU_UNKNOWN : LP_CPU_PREEMPTED);
    if (parent && !track->name[0]) lp_track_set_name(track, record->time, parent->name);
}

static void on_comm(struct lp_collector *collector, const struct record *record) {
    if (is_earlier(collector, record->body.comm.pid)) return;
    struct lp_track *track =
        track_of(collector, record->body.comm.pid, record->body.comm.tid, record->time);
    bool is_exec = record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    if (is_exec && track->unreached.files.count)
        lp_unreached_judge(collector, track, record->time, true);
    if (is_exec && track->image && track->entered > record->time)
        lp_track_end_siblings(collector, track, record->time);
    else if (is_exec)
        lp_track_exec(collector, track, record->time);
    lp_track_set_name(track, record->time, record->body.comm.name);
}

/* The id may have passed on, to a new thread or to one that called exec, whose slot came first. */
static void on_end(struct lp_collector *collector, const struct record *record) {
    struct lp_track *track = lp_track_find(collector, record->body.task.tid);
    lp_map_remove(&collector->perf->earlier, (uint64_t)record->body.task.tid);
    if (!track) return;
    if (track->entered <= record->time) {
        lp_unreached_judge(collector, track, record->time, true);
        lp_track_retire(collector, track, record->time);
    } else if (lp_task_is_gone(track->pid, track->tid)) {
        track->gone_at = collector->now; /* in case this record was its own after all */
    }
}

static void on_mapping(struct lp_collector *collector, const struct record *record) {
    struct lp_track *leader = lp_track_find(collector, record->pid);
    if (leader) lp_unreached_see_file(leader, record->body.path);
    free(record->body.path);
}

/* A thread that has slept in a known call ever since was not one to switch. Any other may be. */
static void go_blind(struct lp_collector *collector, uint64_t time) {
    collector->perf->blind = true;
    LP_EACH (each, collector->tracks) {
        struct lp_track *track = *each;
        if (!track->retired && track->source == LP_FROM_PERF &&
            (!track->call_stamp || track->cpu != LP_CPU_ASLEEP))
            set_cpu(track, LP_MAX(time, track->born), LP_CPU_UNKNOWN);
    }
}

/* A thread's next switch may be long in coming, and its exit may be among the losses. */
static void recover(struct lp_collector *collector) {
    collector->perf->blind = false;
    LP_EACH (each, collector->tracks) {
        struct lp_track *track = *each;
        struct lp_task_status status;
        if (track->retired || track->source != LP_FROM_PERF) continue;
        if (lp_task_is_gone(track->pid, track->tid))
            track->gone_at = lp_time_now(&collector->timebase);
        else if (track->cpu == LP_CPU_UNKNOWN && lp_task_status(track->pid, track->tid, &status))
            set_cpu(track, collector->now, status.state == 'R' ? LP_CPU_RUNNING : LP_CPU_ASLEEP);
    }
}

/* In a virtual machine a thread can lose its CPU with no switch. Only its CPU time shows that. */
static void audit(struct lp_collector *collector, struct lp_track *track, uint64_t time) {
    char schedstat[96];
    lp_read_task_file(track, &track->schedstat_fd, "schedstat", schedstat, sizeof schedstat);
    if (track->schedstat_fd > HIGHEST_KEPT_FD) {
        close(track->schedstat_fd);
        track->schedstat_fd = -1;
    }
    uint64_t cpu_ns = strtoull(schedstat, NULL, 10);
    uint64_t now = lp_time_now(&collector->timebase);
    if (cpu_ns) lp_ledger_audit(&track->ledger, time, cpu_ns, now - LP_MIN(time, now));
}

/* A slice cannot be corrected once it is over, so one that the launcher missed is audited first. */
static void on_switch(struct lp_collector *collector, struct lp_track *track,
                      const struct record *record) {
    uint16_t misc = record->header.misc;
    if (track->cpu == LP_CPU_RUNNING && track->ledger.audited &&
        record->time > track->ledger.checked + 2 * LP_TICK)
        audit(collector, track, record->time);
    set_cpu(track, record->time,
            !(misc & PERF_RECORD_MISC_SWITCH_OUT)        ? LP_CPU_RUNNING
            : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? LP_CPU_PREEMPTED
                                                         : LP_CPU_ASLEEP);
}

static void apply(struct lp_collector *collector, const struct record *record) {
    struct lp_track *track = lp_track_find(collector, record->tid);
    switch (record->header.type) {
    case PERF_RECORD_FORK: on_fork(collector, record); break;
    case PERF_RECORD_COMM: on_comm(collector, record); break;
    case PERF_RECORD_MMAP: on_mapping(collector, record); break;
    case PERF_RECORD_LOST: collector->lost += record->body.lost.count - 1; break;
    case RECORD_FULL: go_blind(collector, record->time); break;
    case PERF_RECORD_EXIT: on_end(collector, record); break;
    case PERF_RECORD_SWITCH:
        if (track && track->source == LP_FROM_PERF && record->time >= track->born &&
            !collector->perf->blind)
            on_switch(collector, track, record);
        break;
    default: break;
    }
}

static int earliest_first(const void *left, const void *right) {
    const struct record *a = left, *b = right;
    return a->time != b->time ? LP_DESCENDING(b->time, a->time) : LP_DESCENDING(b->order, a->order);
}

/* One that shares the launcher's CPU is never seen running, only just preempted. */
static void audit_if_due(struct lp_collector *collector, struct lp_track *track) {
    bool has_run = track->cpu == LP_CPU_RUNNING || track->stream.has_waited ||
                   (track->cpu == LP_CPU_PREEMPTED && track->cpu_since + LP_TICK > collector->now);
    if (track->retired || track->source != LP_FROM_PERF || !has_run ||
        collector->now < track->next_poll)
        return;
    track->next_poll = collector->now + AUDIT_INTERVAL;
    audit(collector, track, collector->now);
}

static void look_at_cpus(struct lp_collector *collector) {
    struct lp_perf *perf = collector->perf;
    if (!perf->rings.lacks_cpus || collector->now < perf->next_look_at_cpus) return;
    perf->next_look_at_cpus = collector->now + CPU_INTERVAL;
    if (!lp_rings_miss_a_cpu(&perf->rings)) return;
    perf->next_look_at_cpus = UINT64_MAX;
    lp_warn_blind_spot(collector,
                       "A CPU came online during the recording, and the states of threads that "
                       "ran on it are wrong. Record again, or use --scheduler proc.");
}

void lp_perf_read(struct lp_collector *collector) {
    struct lp_perf *perf = collector->perf;
    perf->records.count = 0;
    LP_EACH (ring, perf->rings.all) read_ring(collector, ring);
    look_at_cpus(collector);
    LP_SORT(perf->records, earliest_first);
    LP_EACH (record, perf->records) apply(collector, record);
    if (perf->blind) recover(collector);
    LP_EACH (track, collector->tracks) audit_if_due(collector, *track);
}
