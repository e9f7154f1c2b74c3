#include "preload/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "preload/entries.h"
#include "preload/probe.h"
#include "preload/runtime.h"
#include "preload/stacks.h"
#include "preload/writer.h"
#include "src/wire/peer.h"
#include "src/wire/text.h"

#define VERY_SLOW 50 /* times a slow call: beside that, reading the CPU clock costs nothing */

/* A server's sends and reads are slow without ever blocking, and asking the kernel after each would
 * be most of luaprof's cost. So once this many brief ones in a row have not slept, only one in
 * SPOT_CHECK is asked about. A sleep that may have been passed over doubles the number. */
#define TRUSTED_AFTER 1024
#define MOST_DOUBLINGS 6
#define SPOT_CHECK 17 /* a prime, so that it seldom keeps step with the program's loop */

/* A loop that is never idle polls too often to have its stack read each time. So many in a row are
 * read, and then none until the period is over. The row is longer than most turns have polls. */
#define PLACED_POLLS 4
#define PLACING_PERIOD 2000 /* times a slow call */

static void name_descriptor(int fd, char *out) {
    if (fd < 0) return;
    lp_peer_name(fd, out, LP_MAX_TARGET);
    if (out[0]) return;
    char link[40] = "/proc/thread-self/fd/";
    lp_append_number(link, sizeof link, (uint64_t)fd);
    long length = lp_syscall(SYS_readlinkat, AT_FDCWD, (long)link, (long)out, LP_MAX_TARGET - 1);
    out[length > 0 ? length : 0] = '\0';
    if (length > 0) return;
    lp_append(out, LP_MAX_TARGET, "fd ");
    lp_append_number(out, LP_MAX_TARGET, (uint64_t)fd);
}

static void name_address(struct lp_memory *memory, uint64_t subject, char *out) {
    struct sockaddr_storage address = {0};
    if (memory->read(memory, lp_subject_pointer(subject), &address, lp_subject_size(subject)))
        lp_address_name(&address, out, LP_MAX_TARGET);
}

/* Named here and now, because the descriptor may be closed before the launcher can look. */
static void name_subject(enum lp_subject kind, uint64_t subject, char *out) {
    struct lp_probe probe = lp_probe_new();
    out[0] = '\0';
    if (kind == LP_SUBJECT_FD) name_descriptor((int)subject, out);
    if (kind == LP_SUBJECT_PATH) lp_peek_text(&probe.memory, subject, out, LP_MAX_TARGET);
    if (kind == LP_SUBJECT_ADDRESS) name_address(&probe.memory, subject, out);
    if (kind == LP_SUBJECT_POLL && subject)
        name_descriptor(lp_peek_int(&probe.memory, subject), out);
}

/* Out of line, so that its buffer is not on the stack while the Lua stack is described. */
static LP_NOINLINE void write_wait(const struct lp_long_wait *wait, uint64_t subject,
                                   uint64_t end) {
    char target[LP_MAX_TARGET];
    name_subject(lp_calls[wait->call].subject, subject, target);
    lp_write_long(end, LP_LONG_WAIT, wait, sizeof *wait, target);
}

/* Waking another thread often costs the caller its CPU. Without perf events, only this record
 * keeps that time from being blamed on the code around the call. */
static void record_preemption(struct lp_long_wait *wait, uint64_t end) {
    if (!wait->usage.preemptions || end - wait->begin_stamp < VERY_SLOW * lp_session.slow_call ||
        !lp_writer_begin())
        return;
    wait->usage.cpu_ns = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID); /* the usage's may be a tick old */
    lp_write_long(end, LP_LONG_WAIT, wait, sizeof *wait, "");
    lp_writer_end();
}

/* The launcher's word is only probed, like any state that may be gone. */
static uint64_t running_state(void) {
    if (lp_self.state) return lp_self.state;
    uint64_t found = LP_LOAD(lp_self.slot->found_state);
    bool known = found >> LP_RUNTIME_SHIFT < LP_MAX_RUNTIMES && lp_runtime_of(found)->route;
    return known ? found : 0;
}

static bool may_skip_brief_io(void) {
    return ++lp_self.awake.calls > (uint32_t)TRUSTED_AFTER << lp_self.awake.misses &&
           lp_self.awake.calls % SPOT_CHECK;
}

/* Learns from the sleeps since the last answer. Returns whether this call may be blamed for them.
 */
static bool review_sleeps(uint32_t sleeps, bool is_brief_io) {
    bool has_missed = lp_self.awake.has_skipped && sleeps > (is_brief_io ? 0 : 1);
    lp_self.awake.has_skipped = false;
    if (has_missed || (is_brief_io && sleeps)) lp_self.awake.calls = 0;
    if (has_missed && lp_self.awake.misses < MOST_DOUBLINGS) lp_self.awake.misses++;
    return !has_missed || !is_brief_io;
}

/* Whether a loop may look for work in this call. A poll of one descriptor from Lua is how a socket
 * library reads. */
static inline bool may_end_turn(enum lp_call call, uint64_t subject) {
    enum lp_call_kind kind = lp_calls[call].kind;
    if (kind == LP_KIND_IO)
        return lp_self.state &&
               (call == LP_CALL_accept || call == LP_CALL_accept4 || call == LP_CALL_recvfrom);
    if (kind == LP_KIND_POLL && lp_calls[call].subject == LP_SUBJECT_POLL)
        return !subject || !lp_self.state;
    if (kind == LP_KIND_POLL) return (int)subject != 0; /* or it is a prompt's */
    return kind == LP_KIND_SLEEP || kind == LP_KIND_EPOLL;
}

/* One that a signal handler makes within a write is no turn of a loop, and so no loss. */
static LP_NOINLINE void record_poll(enum lp_call call, uint64_t begin) {
    if (lp_self.writing || begin < lp_self.slot->identity.stamp || !lp_writer_begin()) return;
    if (begin - lp_self.placed_polls.since > PLACING_PERIOD * lp_session.slow_call) {
        lp_self.placed_polls.since = begin;
        lp_self.placed_polls.count = 0;
    }
    bool placed = lp_self.placed_polls.count++ < PLACED_POLLS;
    lp_write_short(begin, LP_RECORD_POLL, placed ? lp_stack_at_wait(running_state()) : 0,
                   lp_poll_word(call, placed));
    lp_writer_end();
}

/* Returns whether the call slept, and so is recorded as a wait. */
static LP_NOINLINE bool record(enum lp_call call, uint64_t subject, uint64_t begin, uint64_t end) {
    if (begin < lp_self.slot->identity.stamp) return false; /* it began in an earlier attachment */
    bool is_brief_io =
        lp_calls[call].kind == LP_KIND_IO && end - begin < VERY_SLOW * lp_session.slow_call;
    if (is_brief_io && may_skip_brief_io()) {
        lp_self.awake.has_skipped = true;
        return false;
    }
    int saved = errno;
    struct lp_long_wait wait = {
        .begin_stamp = begin, .call = call, .is_input = lp_is_input(call, subject)};
    bool has_usage = lp_session_poll() && lp_thread_usage(&wait.usage) &&
                     review_sleeps(wait.usage.sleeps, is_brief_io);
    if (has_usage && !wait.usage.sleeps) {
        record_preemption(&wait, end);
    } else if (has_usage && lp_writer_begin()) {
        wait.stack = lp_stack_at_wait(running_state());
        write_wait(&wait, subject, end);
        lp_writer_end();
    }
    errno = saved;
    return has_usage && wait.usage.sleeps;
}

/* Most calls make no event. So in the child of a handler that forked within a write, they count
 * neither as lost nor as a sign that the write was abandoned. */
static inline bool is_ready_for_call(void) {
    return LP_LIKELY(lp_self.image == lp_process_image()) || (!lp_self.writing && lp_thread_join());
}

uint64_t lp_wait_begin(enum lp_call call, uint64_t subject) {
    if (!is_ready_for_call()) return 0;
    if (lp_calls[call].kind >= LP_KIND_POLL) lp_entries_check(__builtin_frame_address(0));
    uint64_t stamp = lp_now();
    LP_STORE(lp_self.slot->call, call);
    LP_STORE(lp_self.slot->call_subject, subject);
    LP_STORE(lp_self.slot->call_stamp, stamp);
    return stamp;
}

/* The slot is cleared after the record is out, so the launcher always finds one of the two. */
void lp_wait_end(enum lp_call call, uint64_t subject, uint64_t begin_stamp) {
    if (!begin_stamp || !lp_thread_ready()) return;
    uint64_t end = lp_now();
    bool has_slept = LP_UNLIKELY(end - begin_stamp > lp_session.slow_call) &&
                     record(call, subject, begin_stamp, end);
    if (!has_slept && may_end_turn(call, subject)) record_poll(call, begin_stamp);
    LP_STORE(lp_self.slot->call_stamp, 0);
}
