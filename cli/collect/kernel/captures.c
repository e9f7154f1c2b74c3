#include "cli/collect/kernel/captures.h"

#include "cli/collect/tracks/tracks.h"
#include "cli/native/instructions.h"

#define STACK_BYTES 16384        /* reaches past a C function that has a luaL_Buffer */
#define SWITCH_TIME (30 * LP_US) /* on each side of a context switch, in a virtual machine */

/* The stack follows, and then how much of it could be copied. */
struct capture_record {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t time, abi, registers[LP_REGISTERS], stack_size;
};

#define RECORD_BYTES (sizeof(struct capture_record) + STACK_BYTES + 8)

struct happening {
    uint64_t time;
    size_t order;
    enum { CAME_ON, FELL_ASLEEP, WAS_PREEMPTED, CAPTURED } kind;
    pid_t tid;
    int cpu;
    const struct lp_ring *ring; /* with the capture's record */
    uint64_t position;
};

struct lp_captures {
    struct lp_rings rings;
    struct lp_sampler *sampler;
    int64_t period;
    uint64_t trusted_from; /* before this, captures or context switches were lost */
    LP_ARRAY(struct happening) happenings;
    LP_ARRAY(uint64_t) tails; /* of each ring, once those have been dealt with */
    unsigned char stack[STACK_BYTES];
};

/* The period is no round number, so that it does not keep step with a program's own. */
static struct perf_event_attr event_for(unsigned rate, bool sees_kernel) {
    uint64_t period = LP_SECOND / rate;
    return (struct perf_event_attr){.config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = period + period / 61,
                                    .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                    .sample_regs_user = lp_perf_registers,
                                    .sample_stack_user = STACK_BYTES,
                                    .exclude_kernel = !sees_kernel};
}

struct lp_captures *lp_captures_open(const struct lp_rings *switches, pid_t pid, unsigned rate) {
    struct lp_rings rings;
    if (!rate || (!lp_rings_open_beside(&rings, switches, pid, event_for(rate, true)) &&
                  !lp_rings_open_beside(&rings, switches, pid, event_for(rate, false))))
        return NULL;
    struct lp_captures *captures = lp_alloc(sizeof *captures);
    captures->rings = rings;
    captures->period = (int64_t)rings.event.sample_period;
    return captures;
}

const struct lp_rings *lp_captures_rings(const struct lp_captures *captures) {
    return &captures->rings;
}

static void note(struct lp_captures *captures, struct happening happening) {
    happening.order = captures->happenings.count;
    *LP_APPEND(captures->happenings) = happening;
}

void lp_captures_note_switch(struct lp_captures *captures, pid_t tid, int cpu, uint64_t time,
                             enum lp_cpu state) {
    struct happening happening = {time, 0, CAME_ON, tid, cpu};
    if (state != LP_CPU_RUNNING)
        happening.kind = state == LP_CPU_ASLEEP ? FELL_ASLEEP : WAS_PREEMPTED;
    if (captures->rings.event.exclude_kernel) note(captures, happening);
}

void lp_captures_note_loss(struct lp_captures *captures, uint64_t now) {
    captures->trusted_from = now;
}

/* Missing captures */

/* Runs a thread's timer up to `time`. A capture that fell into a preemption tells nothing of the
 * program, and its time goes to the next. */
static void run_timer(struct lp_captures *captures, struct lp_track *track, uint64_t time,
                      bool is_preempted) {
    struct lp_capture_watch *watch = &track->captures;
    if (!watch->is_on || time <= watch->counted) return;
    struct lp_capture_timer *timer = LP_AT(watch->timers, (size_t)watch->cpu);
    int64_t period = captures->period;
    if (lp_timer_run(timer, period, watch->counted, time))
        timer->is_in_switch = timer->due < watch->resumed_at + SWITCH_TIME ||
                              (is_preempted && timer->due + SWITCH_TIME > time);
    if (watch->counted < captures->trusted_from) timer->elapsed = -period;
    watch->counted = time;
    for (; lp_timer_has_missed(timer, period); lp_timer_skip(timer, period, time))
        if (!timer->is_in_switch) lp_sampler_take_missed(captures->sampler, track, timer->due);
}

static void restart_timer(const struct lp_captures *captures, struct lp_track *track, int cpu,
                          uint64_t time) {
    struct lp_capture_watch *watch = &track->captures;
    lp_timer_restart(LP_AT(watch->timers, (size_t)cpu), captures->period,
                     watch->is_on && watch->captured_at > captures->trusted_from);
    watch->is_on = true;
    watch->cpu = cpu;
    watch->counted = time;
}

/* Captures */

static void take_capture(struct lp_captures *captures, struct lp_track *track,
                         const struct happening *happening) {
    struct capture_record record;
    uint64_t stack = happening->position + sizeof record, copied = 0;
    lp_ring_copy(happening->ring, happening->position, &record, sizeof record);
    if (record.abi != PERF_SAMPLE_REGS_ABI_64 || record.stack_size > STACK_BYTES) return;
    if (record.stack_size)
        lp_ring_copy(happening->ring, stack + record.stack_size, &copied, sizeof copied);
    struct lp_capture capture = {happening->time,
                                 .stack = {0, LP_MIN(copied, record.stack_size), captures->stack}};
    lp_ring_copy(happening->ring, stack, captures->stack, capture.stack.size);
    for (unsigned i = 0; i < LP_REGISTERS; i++)
        capture.registers[lp_register_in_capture(i)] = record.registers[i];
    capture.stack.address = capture.registers[LP_SP];
    capture.in_kernel =
        (record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    lp_sampler_take_capture(captures->sampler, track, &capture);
}

static void apply(struct lp_captures *captures, const struct happening *happening) {
    struct lp_track *track = lp_track_find(captures->sampler->peek->intake, happening->tid);
    if (!track) return;
    if (happening->kind != CAME_ON)
        run_timer(captures, track, happening->time, happening->kind == WAS_PREEMPTED);
    if (happening->kind == CAPTURED) {
        if (captures->rings.event.exclude_kernel)
            restart_timer(captures, track, happening->cpu, happening->time);
        take_capture(captures, track, happening);
        return;
    }
    if (happening->kind == CAME_ON && track->captures.was_preempted)
        track->captures.resumed_at = happening->time;
    track->captures.was_preempted = happening->kind == WAS_PREEMPTED;
    track->captures.is_on = happening->kind == CAME_ON;
    track->captures.cpu = happening->cpu;
    track->captures.counted = happening->time;
}

/* Returns the position up to which it has been read. Any other record tells of a loss. */
static uint64_t read_ring(struct lp_captures *captures, const struct lp_ring *ring) {
    const struct lp_intake *intake = captures->sampler->peek->intake;
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->page->data_tail;
    struct capture_record record;
    if (head - tail > ring->size - RECORD_BYTES) lp_captures_note_loss(captures, intake->now);
    for (; tail < head; tail += record.header.size) {
        lp_ring_copy(ring, tail, &record, offsetof(struct capture_record, abi));
        if (record.header.type != PERF_RECORD_SAMPLE) {
            lp_captures_note_loss(captures, intake->now);
            continue;
        }
        uint64_t time =
            lp_time_of_monotonic(&intake->timebase, record.time + captures->rings.clock_offset);
        if (time > intake->now) break;
        note(captures, (struct happening){time, 0, CAPTURED, record.tid, ring->cpu, ring, tail});
    }
    return tail;
}

static int earliest_first(const void *left, const void *right) {
    const struct happening *a = left, *b = right;
    return a->time != b->time ? LP_DESCENDING(b->time, a->time) : LP_DESCENDING(b->order, a->order);
}

void lp_captures_read(struct lp_captures *captures, struct lp_sampler *sampler) {
    const struct lp_intake *intake = sampler->peek->intake;
    size_t switches = captures->happenings.count;
    captures->sampler = sampler;
    captures->tails.count = 0;
    LP_EACH (ring, captures->rings.all) *LP_APPEND(captures->tails) = read_ring(captures, ring);
    if (captures->happenings.count > switches) LP_SORT(captures->happenings, earliest_first);
    LP_EACH (happening, captures->happenings) apply(captures, happening);
    captures->happenings.count = 0;
    for (size_t i = 0; i < captures->tails.count; i++)
        __atomic_store_n(&captures->rings.all.items[i].page->data_tail, captures->tails.items[i],
                         __ATOMIC_RELEASE);
    LP_EACH (track, intake->tracks)
        if ((*track)->cpu == LP_CPU_RUNNING && !(*track)->retired)
            run_timer(captures, *track, intake->now, false);
}

void lp_captures_close(struct lp_captures *captures) {
    lp_rings_close(&captures->rings);
    free(captures->happenings.items);
    free(captures->tails.items);
    free(captures);
}
