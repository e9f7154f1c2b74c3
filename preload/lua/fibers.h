/* fibers.h: records the fibers of a host whose switch of C stacks is hooked, as coroutines.
 *
 * Such a coroutine starts when a fiber calls Lua with lua_pcall, and ends when that call returns.
 * It yields and is resumed with its fiber. While a fiber is parked, what the thread knew of it lies
 * in the frame of the switch. The host's Lua is LuaJIT. All of this preserves errno.
 */
#ifndef LP_PRELOAD_LUA_FIBERS_H
#define LP_PRELOAD_LUA_FIBERS_H

#include "preload/lua/entries.h"
#include "preload/lua/failures.h"
#include "preload/lua/stacks.h"

/* What only the host knows. Its fibers go by their addresses. */
struct lp_fiber_host {
    uint64_t (*running)(void);
    uint64_t (*main_state)(void); /* tagged; 0 before there is one */
    /* Records the fiber's name, unless `*key` says that this has been done. Outside a write.
     * `is_quiet` only updates the key. */
    void (*tell_name)(uint64_t fiber, uint64_t *key, bool is_quiet);
    /* The message of the host's own error, if the running fiber has raised a pointer to one. */
    lp_error_reader *message_at;
};

/* The coroutine of a fiber. */
struct lp_fiber {
    uint64_t state; /* tagged; 0 if the fiber has none */
    uint64_t address, name_key;
    bool is_found; /* it began before an attachment, so no hook will see its call return */
};

struct lp_parked_fiber {
    struct lp_fiber fiber;
    struct lp_entries entries;
    uint64_t innermost, unsure; /* tagged states */
    bool switches_stacks;
    bool is_known; /* else the thread was not recording */
};

/* Before the hook on the switch can run. */
void lp_fibers_follow(const struct lp_fiber_host *host);

enum lp_fiber_call {
    LP_PLAIN_CALL,
    LP_CALL_STARTS_FIBER,
    LP_CALL_BORROWS_STATE /* that a parked fiber is in, and whose frames are not the caller's */
};

/* For a call into Lua on a ready thread that may have switched stacks. Any host. */
enum lp_fiber_call lp_fibers_see_call(uint64_t tagged_state, enum lp_api hook);

/* Around a call that starts a fiber's coroutine. The first is for a ready thread. */
void lp_fiber_begin(uint64_t tagged_state, int arguments);
void lp_fiber_end(uint64_t tagged_state, int status);

/* An error is being raised. If it ends the fiber, its frames will be gone by then. Any thread. */
void lp_fiber_see_error(uint64_t tagged_state);

/* Before and after a switch, on the stack of the fiber that leaves. */
void lp_fiber_park(struct lp_parked_fiber *parked, uint64_t fiber);
void lp_fiber_unpark(const struct lp_parked_fiber *parked);

/* In place of lp_fiber_unpark, just before the switch to a fiber that was parked past no hook. */
void lp_fiber_adopt(uint64_t fiber, uint64_t stack_pointer);

void lp_fibers_doubt_state(uint64_t collecting);

/* The collector is about to run for a state, on a ready thread of any host. It may free any other
 * state, even the one that the thread seems to run. */
LP_INLINE void lp_fibers_before_collection(uint64_t tagged_state) {
    if (LP_UNLIKELY(lp_self.state != tagged_state || lp_state_trust.unmarked) ||
        lp_may_have_switched())
        lp_fibers_doubt_state(tagged_state);
}

void lp_fibers_forget_thread(void);

#endif
