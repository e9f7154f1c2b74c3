#include "cli/collect/kernel/perf.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/collect/kernel/captures.h"
#include "cli/collect/tracks/tracks.h"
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
    int cpu;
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
    struct lp_intake *intake; /* from the first reading on */
    struct lp_unreached *unreached;
    struct lp_rings rings;
    pid_t holder;                 /* the process whose events own the rings */
    struct lp_captures *captures; /* NULL if there are none */
    uint64_t next_look_at_cpus;
    LP_ARRAY(struct record) records;
    LP_ARRAY(struct pollfd) added; /* the events of threads that were running already */
    struct lp_map earlier; /* processes that are not recorded, though they have the events */
    bool blind; /* a ring was full by now, so the other rings tell only half of the story */
};

struct lp_perf *lp_perf_open(pid_t pid) {
    struct lp_rings rings;
    if (!lp_rings_open(&rings, pid)) return NULL;
    struct lp_perf *perf = lp_alloc(sizeof *perf);
    perf->rings = rings;
    perf->holder = pid;
    return perf;
}

void lp_perf_capture(struct lp_perf *perf, unsigned rate) {
    if (!perf->captures) perf->captures = lp_captures_open(&perf->rings, perf->holder, rate);
}

static bool add_thread(struct lp_perf *perf, const struct lp_rings *rings, pid_t tid) {
    LP_EACH (ring, rings->all) {
        int fd = lp_rings_open_event(rings, tid, ring->cpu, false);
        if (fd < 0) return false;
        *LP_APPEND(perf->added) = (struct pollfd){.fd = fd};
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0) return false;
    }
    return true;
}

/* First drops the events whose thread has ended, with all its descendants. */
static size_t checkpoint(struct lp_perf *perf) {
    if (poll(perf->added.items, perf->added.count, 0) <= 0) return perf->added.count;
    for (size_t i = perf->added.count; i--;) {
        if (!(perf->added.items[i].revents & POLLHUP)) continue;
        close(perf->added.items[i].fd);
        perf->added.items[i] = perf->added.items[--perf->added.count];
    }
    return perf->added.count;
}

static void undo(struct lp_perf *perf, size_t kept) {
    while (perf->added.count > kept) close(perf->added.items[--perf->added.count].fd);
}

/* A thread that starts meanwhile may or may not have inherited the events, so it gets its own. */
static bool add_process(struct lp_perf *perf, const struct lp_rings *rings, pid_t pid) {
    struct lp_map watched = {0};
    size_t before = checkpoint(perf);
    bool allowed = true, is_new = true;
    for (int round = 0; allowed && is_new && round < 4; round++) {
        pid_t *tids = lp_list_threads(pid);
        is_new = false;
        for (const pid_t *tid = tids; allowed && *tid; tid++) {
            if (lp_map_get(&watched, (uint64_t)*tid)) continue;
            lp_map_put(&watched, (uint64_t)*tid, 1);
            allowed = add_thread(perf, rings, *tid) || errno == ESRCH;
            is_new = true;
        }
        free(tids);
    }
    lp_map_free(&watched);
    if (!allowed) undo(perf, before);
    return allowed;
}

/* Captures take as many descriptors again, which the context switches of other processes may need.
 */
bool lp_perf_add_process(struct lp_perf *perf, pid_t pid) {
    struct rlimit files = {0, 0};
    if (!add_process(perf, &perf->rings, pid)) return false;
    getrlimit(RLIMIT_NOFILE, &files);
    if (perf->captures && perf->added.count < files.rlim_cur / 4)
        add_process(perf, lp_captures_rings(perf->captures), pid);
    return true;
}

void lp_perf_close(struct lp_perf *perf) {
    undo(perf, 0);
    if (perf->captures) lp_captures_close(perf->captures);
    free(perf->added.items);
    lp_rings_close(&perf->rings);
    lp_map_free(&perf->earlier);
    free(perf->records.items);
    free(perf);
}

static char *copy_path(const struct lp_ring *ring, uint64_t body, size_t size) {
    char *path = lp_alloc(size);
    lp_ring_copy(ring, body + MAPPING_FIELDS, path, size - MAPPING_FIELDS);
    return path;
}

/* The kernel reports a loss with the next record that fits, which is late, or never. So the first
 * lost record is counted here, from the time of the last that was kept. */
static void note_full_ring(struct lp_perf *perf, uint64_t time) {
    struct record record = {time, perf->records.count, .header.type = RECORD_FULL};
    *LP_APPEND(perf->records) = record;
    perf->intake->lanes.lost++;
}

/* Later records stay in the ring: one on another CPU that precedes them may not be visible yet. */
static void read_ring(struct lp_perf *perf, const struct lp_ring *ring) {
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t first = ring->page->data_tail, tail = first, latest = 0;
    while (tail < head) {
        struct record record = {.order = perf->records.count, .cpu = ring->cpu};
        struct trailer trailer;
        lp_ring_copy(ring, tail, &record.header, sizeof record.header);
        size_t body = record.header.size - sizeof record.header - sizeof trailer;
        lp_ring_copy(ring, tail + record.header.size - sizeof trailer, &trailer, sizeof trailer);
        record.time =
            lp_time_of_monotonic(&perf->intake->timebase, trailer.time + perf->rings.clock_offset);
        if (record.time > perf->intake->now) break;
        lp_ring_copy(ring, tail + sizeof record.header, &record.body,
                     LP_MIN(body, sizeof record.body));
        if (record.header.type == PERF_RECORD_MMAP)
            record.body.path = copy_path(ring, tail + sizeof record.header, body);
        record.pid = trailer.pid;
        record.tid = trailer.tid;
        *LP_APPEND(perf->records) = record;
        tail += record.header.size;
        latest = record.time;
    }
    __atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
    head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    if (latest && head - first > ring->size - LARGEST_RECORD) note_full_ring(perf, latest);
}

static void set_cpu(struct lp_track *track, uint64_t time, enum lp_cpu cpu) {
    lp_track_set_cpu(track, lp_ledger_switch(&track->ledger, time, cpu == LP_CPU_RUNNING), cpu);
}

static struct lp_track *track_of(struct lp_perf *perf, pid_t pid, pid_t tid, uint64_t time) {
    struct lp_track *track = lp_track_find(perf->intake, tid);
    return track ? track : lp_track_new(perf->intake, pid, tid, time, LP_FROM_PERF);
}

static bool is_earlier(const struct lp_perf *perf, pid_t pid) {
    return lp_map_get(&perf->earlier, (uint64_t)pid) && !lp_track_find(perf->intake, pid);
}

/* Events are opened some time before the attach, and one CPU after another. What starts meanwhile
 * may inherit only some, and is no more part of the recording than what started before. */
static bool precedes_attach(const struct lp_perf *perf, const struct lp_track *parent,
                            const struct record *record) {
    pid_t pid = record->body.task.parent_pid;
    if (lp_track_find(perf->intake, record->body.task.tid)) return false;
    if (!lp_map_get(&perf->intake->roots, (uint64_t)pid)) return is_earlier(perf, pid);
    return !perf->intake->root && (!parent || record->time <= parent->born);
}

static void on_fork(struct lp_perf *perf, const struct record *record) {
    const struct lp_track *parent = lp_track_find(perf->intake, record->body.task.parent_tid);
    struct lp_map *earlier = &perf->earlier;
    if (precedes_attach(perf, parent, record) ||
        lp_is_left_out(perf->intake, record->body.task.pid)) {
        if (record->body.task.pid == record->body.task.tid)
            lp_map_put(earlier, (uint64_t)record->body.task.pid, 1);
        return;
    }
    lp_map_remove(earlier, (uint64_t)record->body.task.tid);
    struct lp_track *track =
        track_of(perf, record->body.task.pid, record->body.task.tid, record->time);
    track->born = LP_MIN(track->born, record->time); /* its slot may have been seen first */
    track->may_read |= !lp_has_proc() && track->pid == record->body.task.pid;
    set_cpu(track, record->time, perf->blind ? LP_CPU_UNKNOWN : LP_CPU_PREEMPTED);
    if (parent && !track->name[0]) lp_track_set_name(track, record->time, parent->name);
}

static void on_comm(struct lp_perf *perf, const struct record *record) {
    if (is_earlier(perf, record->body.comm.pid)) return;
    struct lp_track *track =
        track_of(perf, record->body.comm.pid, record->body.comm.tid, record->time);
    bool is_exec = record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    if (is_exec && track->unreached.files.count)
        lp_unreached_judge(perf->unreached, track, record->time, true);
    if (is_exec && track->image && track->entered > record->time)
        lp_track_end_siblings(perf->intake, track, record->time);
    else if (is_exec)
        lp_track_exec(perf->intake, track, record->time);
    lp_track_set_name(track, record->time, record->body.comm.name);
}

/* The id may have passed on, to a new thread or to one that called exec, whose slot came first. */
static void on_end(struct lp_perf *perf, const struct record *record) {
    struct lp_track *track = lp_track_find(perf->intake, record->body.task.tid);
    lp_map_remove(&perf->earlier, (uint64_t)record->body.task.tid);
    if (!track) return;
    if (track->entered <= record->time) {
        lp_unreached_judge(perf->unreached, track, record->time, true);
        lp_track_retire(perf->intake, track, record->time);
    } else if (lp_task_is_gone(track->pid, track->tid)) {
        track->gone_at = perf->intake->now; /* in case this record was its own after all */
    }
}

static void on_mapping(struct lp_perf *perf, const struct record *record) {
    struct lp_track *leader = lp_track_find(perf->intake, record->pid);
    const struct lp_track *track = lp_track_find(perf->intake, record->tid);
    if (leader) lp_track_see_file(leader, record->body.path);
    if (track && track->image && strncmp(record->body.path, "//anon", 6) != 0)
        track->image->space.is_current = false;
    free(record->body.path);
}

/* A thread that has slept in a known call ever since was not one to switch. Any other may be. */
static void go_blind(struct lp_perf *perf, uint64_t time) {
    perf->blind = true;
    if (perf->captures) lp_captures_note_loss(perf->captures, perf->intake->now);
    LP_EACH (image, perf->intake->images) (*image)->space.is_current = false;
    LP_EACH (each, perf->intake->tracks) {
        struct lp_track *track = *each;
        track->ledger.audited = false;
        if (!track->retired && track->source == LP_FROM_PERF &&
            (!track->call.stamp || track->cpu != LP_CPU_ASLEEP))
            set_cpu(track, LP_MAX(time, track->born), LP_CPU_UNKNOWN);
    }
}

/* A thread's next switch may be long in coming, and its exit may be among the losses. */
static void recover(struct lp_perf *perf) {
    perf->blind = false;
    LP_EACH (each, perf->intake->tracks) {
        struct lp_track *track = *each;
        struct lp_task_status status;
        if (track->retired || track->source != LP_FROM_PERF) continue;
        if (lp_task_is_gone(track->pid, track->tid))
            track->gone_at = lp_time_now(&perf->intake->timebase);
        else if (track->cpu == LP_CPU_UNKNOWN && lp_task_status(track->pid, track->tid, &status))
            set_cpu(track, perf->intake->now, status.state == 'R' ? LP_CPU_RUNNING : LP_CPU_ASLEEP);
    }
}

/* In a virtual machine a thread can lose its CPU with no switch. Only its CPU time shows that. */
static void audit(struct lp_perf *perf, struct lp_track *track, uint64_t time) {
    char schedstat[96];
    lp_track_read_file(track, &track->task.schedstat_fd, "schedstat", schedstat, sizeof schedstat);
    if (track->task.schedstat_fd > HIGHEST_KEPT_FD) {
        close(track->task.schedstat_fd);
        track->task.schedstat_fd = -1;
    }
    uint64_t cpu_ns = strtoull(schedstat, NULL, 10);
    uint64_t now = lp_time_now(&perf->intake->timebase);
    if (cpu_ns) lp_ledger_audit(&track->ledger, time, cpu_ns, now - LP_MIN(time, now));
}

/* A slice cannot be corrected once it is over, so one that the launcher missed is audited first. */
static void on_switch(struct lp_perf *perf, struct lp_track *track, const struct record *record) {
    uint16_t misc = record->header.misc;
    if (track->cpu == LP_CPU_RUNNING && track->ledger.audited &&
        record->time > track->ledger.checked + 2 * LP_TICK)
        audit(perf, track, record->time);
    enum lp_cpu state = !(misc & PERF_RECORD_MISC_SWITCH_OUT)        ? LP_CPU_RUNNING
                        : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? LP_CPU_PREEMPTED
                                                                     : LP_CPU_ASLEEP;
    if (perf->captures)
        lp_captures_note_switch(perf->captures, track->tid, record->cpu, record->time, state);
    set_cpu(track, record->time, state);
}

static void apply(struct lp_perf *perf, const struct record *record) {
    struct lp_track *track = lp_track_find(perf->intake, record->tid);
    switch (record->header.type) {
    case PERF_RECORD_FORK: on_fork(perf, record); break;
    case PERF_RECORD_COMM: on_comm(perf, record); break;
    case PERF_RECORD_MMAP: on_mapping(perf, record); break;
    case PERF_RECORD_LOST: perf->intake->lanes.lost += record->body.lost.count - 1; break;
    case RECORD_FULL: go_blind(perf, record->time); break;
    case PERF_RECORD_EXIT: on_end(perf, record); break;
    case PERF_RECORD_SWITCH:
        if (track && track->source == LP_FROM_PERF && record->time >= track->born && !perf->blind)
            on_switch(perf, track, record);
        break;
    default: break;
    }
}

static int earliest_first(const void *left, const void *right) {
    const struct record *a = left, *b = right;
    return a->time != b->time ? LP_DESCENDING(b->time, a->time) : LP_DESCENDING(b->order, a->order);
}

/* One that shares the launcher's CPU is never seen running, only just preempted. */
static void audit_if_due(struct lp_perf *perf, struct lp_track *track) {
    bool has_run =
        track->cpu == LP_CPU_RUNNING || track->call.has_ended ||
        (track->cpu == LP_CPU_PREEMPTED && track->cpu_since + LP_TICK > perf->intake->now);
    if (track->retired || track->source != LP_FROM_PERF || !has_run ||
        perf->intake->now < track->task.next_poll)
        return;
    track->task.next_poll = perf->intake->now + AUDIT_INTERVAL;
    audit(perf, track, perf->intake->now);
}

static void look_at_cpus(struct lp_perf *perf) {
    if (!perf->rings.lacks_cpus || perf->intake->now < perf->next_look_at_cpus) return;
    perf->next_look_at_cpus = perf->intake->now + CPU_INTERVAL;
    if (!lp_rings_miss_a_cpu(&perf->rings)) return;
    perf->next_look_at_cpus = UINT64_MAX;
    lp_warn_blind_spot(perf->intake,
                       "A CPU came online during the recording, and the states of threads that "
                       "ran on it are wrong. Record again, or use --scheduler proc.");
}

void lp_perf_read(struct lp_perf *perf, struct lp_intake *intake, struct lp_unreached *unreached) {
    perf->intake = intake;
    perf->unreached = unreached;
    perf->records.count = 0;
    LP_EACH (ring, perf->rings.all) read_ring(perf, ring);
    look_at_cpus(perf);
    LP_SORT(perf->records, earliest_first);
    LP_EACH (record, perf->records) apply(perf, record);
    if (perf->blind) recover(perf);
    LP_EACH (track, perf->intake->tracks) audit_if_due(perf, *track);
}

bool lp_perf_has_news(const struct lp_perf *perf) {
    LP_EACH (ring, perf->rings.all)
        if (__atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) != ring->page->data_tail)
            return true;
    return false;
}

void lp_perf_read_captures(struct lp_perf *perf, struct lp_sampler *sampler) {
    if (perf->captures) lp_captures_read(perf->captures, sampler);
}
