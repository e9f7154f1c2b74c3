#include "preload/waits/wait.h"

#include "preload/core/thread.h"
#include "preload/lua/entries.h"
#include "preload/lua/stacks.h"
#include "preload/waits/targets.h"

#define LASTING 5 /* in units of `slow_call` */

/* Whether an event loop may be looking for work in this call. That is not so for a poll of one
 * descriptor from Lua, which is how a socket library reads. */
static inline bool may_end_turn(enum lp_call call, uint64_t subject) {
    enum lp_call_kind kind = lp_calls[call].kind;
    if (kind == LP_KIND_IO)
        return lp_self.state &&
               (call == LP_CALL_accept || call == LP_CALL_accept4 || call == LP_CALL_recvfrom);
    if (kind == LP_KIND_POLL && lp_calls[call].subject == LP_SUBJECT_POLL)
        return !subject || !lp_self.state;
    if (kind == LP_KIND_POLL) return (int)subject != 0; /* 0 is a prompt on standard input */
    return kind == LP_KIND_SLEEP || kind == LP_KIND_EPOLL;
}

/* The launcher finds out whether the call slept. A brief call from a signal handler that
 * interrupted a write is dropped without counting a loss: it has hardly slept, and is no turn of an
 * event loop. */
static LP_NOINLINE void record(enum lp_call call, uint64_t subject, uint64_t begin, uint64_t end) {
    bool has_lasted = end - begin > LASTING * lp_session.slow_call;
    if (begin >= lp_self.slot->identity.stamp && (has_lasted || !lp_self.writing) &&
        lp_session_poll() && lp_writer_begin()) {
        unsigned stack = lp_stack_at_blocking_call();
        if (end - begin <= lp_session.slow_call) {
            lp_write_short(begin, LP_RECORD_POLL, stack, call);
        } else {
            unsigned target = lp_target_of(call, subject, has_lasted);
            struct lp_long_wait *wait = lp_write_reserve(sizeof *wait);
            if (wait) {
                *wait = (struct lp_long_wait){begin,
                                              target,
                                              (uint16_t)stack,
                                              (uint8_t)call,
                                              lp_is_input(call, subject),
                                              may_end_turn(call, subject)};
                lp_write_commit(end, LP_LONG_WAIT, sizeof *wait);
            } else {
                lp_writer_lose(begin);
            }
        }
        lp_writer_end();
    }
    LP_STORE(lp_self.slot->call_stamp, 0);
}

uint64_t lp_wait_begin(enum lp_call call, uint64_t subject) {
    if (!lp_thread_has_joined() && !lp_thread_join_without_loss())
        return LP_LOAD(lp_session.recording) ? lp_now() : 0;
    if (lp_calls[call].kind >= LP_KIND_POLL) lp_entries_check(__builtin_frame_address(0));
    uint64_t stamp = lp_now();
    LP_STORE(lp_self.slot->call, call);
    LP_STORE(lp_self.slot->call_subject, subject);
    LP_STORE(lp_self.slot->call_stamp, stamp);
    return stamp;
}

/* If the thread cannot join, the call is a lost event only if it may have slept. */
LP_INLINE bool joins_after(uint64_t begin_stamp) {
    bool has_lasted =
        LP_LOAD(lp_session.recording) && lp_now() - begin_stamp > LASTING * lp_session.slow_call;
    return has_lasted ? lp_thread_join() : lp_thread_join_without_loss();
}

/* The slot is cleared after the record is out, so the launcher always finds one of the two. */
void lp_wait_end(enum lp_call call, uint64_t subject, uint64_t begin_stamp) {
    if (!begin_stamp) return;
    if (!lp_thread_has_joined() && !joins_after(begin_stamp)) return;
    uint64_t end = lp_now();
    if (end - begin_stamp > lp_session.slow_call || may_end_turn(call, subject))
        record(call, subject, begin_stamp, end);
    else
        LP_STORE(lp_self.slot->call_stamp, 0);
}
