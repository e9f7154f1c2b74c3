#include "cli/attach/borrow.h"

#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "cli/process/procfs.h"
#include "src/wire/stamp.h"

#define LONGEST_CALL (5 * LP_SECOND)
#define LONGEST_MALLOC (250 * LP_MS)
#define TRIAL_SIZE 100000 /* past the caches that take no lock */

/* A thread that calls setuid waits, under a lock, until each other has taken this signal. */
enum { GLIBC_SETXID = 33, MUSL_SETXID = 34 };

static bool exchange_stub(struct lp_borrowed *borrowed) {
    for (size_t i = 0; i < LP_COUNT(borrowed->displaced); i++) {
        uint64_t place = borrowed->stub + 8 * i, word = borrowed->displaced[i];
        if (!lp_halt_peek(borrowed->thread, place, 8, &borrowed->displaced[i]) ||
            !lp_halt_poke(borrowed->thread, place, 8, word))
            return false;
    }
    return true;
}

/* Our calls start with no error of the loader's, and so leave the program's message alone. */
static void save_errors(struct lp_borrowed *borrowed) {
    const struct lp_objects *objects = borrowed->objects;
    uint64_t own = lp_borrowed_call(borrowed, objects->functions[LP_ERRNO_LOCATION], 0, 0, 0);
    uint64_t loaders = own - objects->errno_offset + objects->dlerror_offset;
    if (!lp_halt_peek(borrowed->thread, own, sizeof(int), &borrowed->own_errno.value)) return;
    borrowed->own_errno.address = own;
    if (objects->dlerror_offset &&
        lp_halt_peek(borrowed->thread, loaders, 8, &borrowed->own_dlerror.value) &&
        lp_halt_poke(borrowed->thread, loaders, 8, 0))
        borrowed->own_dlerror.address = loaders;
}

/* The frames may have misled us. Should the thread hold the allocator's lock, or be one that cannot
 * allocate, it is better to learn so before the loader has taken locks of its own. */
static void try_allocator(struct lp_borrowed *borrowed) {
    const struct lp_objects *objects = borrowed->objects;
    if (borrowed->failure || !lp_has_own_allocator(objects) || !objects->free) return;
    uint64_t block = lp_borrowed_call(borrowed, objects->malloc, TRIAL_SIZE, 0, 0);
    if (borrowed->failure) {
        borrowed->failure = "its own allocator could not be called";
        borrowed->may_succeed_later = true;
    }
    lp_borrowed_call(borrowed, objects->free, block, 0, 0);
}

/* musl's dlopen cannot be left half way, so its lock is tried first. A wait for that lock turns
 * cancellation off, and one that we leave does not turn it on again. */
static void try_musl_loader(struct lp_borrowed *borrowed) {
    enum { DISABLED = 1 };
    const struct lp_objects *objects = borrowed->objects;
    uint64_t place = lp_borrowed_text(borrowed, "int"), state;
    if (!place) return;
    lp_borrowed_call(borrowed, objects->musl_set_cancel_state, DISABLED, place, 0);
    if (borrowed->failure || !lp_halt_peek(borrowed->thread, place, sizeof(int), &state)) return;
    lp_borrowed_call(borrowed, objects->musl_dladdr, 0, 0, 0);
    lp_borrowed_call(borrowed, objects->musl_set_cancel_state, state, 0, 0);
}

void lp_borrow(struct lp_borrowed *borrowed, struct lp_tracee *thread, struct lp_objects *objects) {
    *borrowed = (struct lp_borrowed){thread, objects, .stub = objects->spare_code};
    memcpy(borrowed->displaced, lp_machine_stub, LP_STUB_SIZE);
    const char *obstacle = lp_machine_obstacle(thread->tid);
    if (!obstacle)
        borrowed->context = lp_context_save(thread->tid, borrowed->stub,
                                            objects->has_musl ? MUSL_SETXID : GLIBC_SETXID);
    if (!borrowed->context || !exchange_stub(borrowed)) {
        borrowed->failure = obstacle ? obstacle : "no thread's stack had room for its registers";
        borrowed->may_succeed_later = true;
        borrowed->stub = 0;
        return;
    }
    thread->runs_our_code = true;
    save_errors(borrowed);
    try_allocator(borrowed);
    if (objects->musl_dladdr && objects->musl_set_cancel_state) try_musl_loader(borrowed);
}

/* A signal that our own code has caused is not the program's to handle. */
static bool is_fault(const struct lp_tracee *thread) {
    siginfo_t info;
    return thread->stop == LP_STOP_SIGNAL && thread->signal != SIGSTOP &&
           thread->signal != SIGURG && ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info) == 0 &&
           info.si_code > 0;
}

static bool is_wait_for_loader(const struct lp_borrowed *borrowed, long number, uint64_t futex) {
    const struct lp_objects *objects = borrowed->objects;
    return number == SYS_futex && (objects->has_musl || lp_range_has(objects->loader_data, futex));
}

/* Another thread got into the loader first, and its constructors may need a lock that this one
 * holds. The call has done nothing yet, so it can simply be left. */
static bool is_locked_out(struct lp_borrowed *borrowed) {
    struct lp_tracee *thread = borrowed->thread;
    uint64_t arguments[LP_SYSCALL_WORDS] = {0};
    long number = lp_sleeping_syscall(thread->tid, thread->tid, arguments);
    return is_wait_for_loader(borrowed, number, arguments[0]) && lp_halt_again(thread) &&
           thread->stop == LP_STOP_OURS &&
           is_wait_for_loader(borrowed, thread->position.syscall,
                              thread->position.call.arguments[0]) &&
           !lp_objects_holds_loader(borrowed->objects, thread->tid);
}

static uint64_t cpu_time(pid_t tid) {
    char text[96];
    lp_read_file(text, sizeof text, "/proc/%d/task/%d/schedstat", tid, tid);
    return strtoull(text, NULL, 10);
}

/* It sleeps or spins, and is not merely waiting for a CPU. */
static bool is_stuck(struct lp_tracee *thread, uint64_t cpu_before) {
    uint64_t arguments[LP_SYSCALL_WORDS];
    return (lp_sleeping_syscall(thread->tid, thread->tid, arguments) >= 0 ||
            cpu_time(thread->tid) > cpu_before + LONGEST_MALLOC / 2) &&
           lp_halt_again(thread) && thread->stop == LP_STOP_OURS;
}

/* Returns NULL, or why the call has not returned. */
static const char *await_return(struct lp_borrowed *borrowed, uint64_t function, uint64_t *result) {
    const struct lp_objects *objects = borrowed->objects;
    bool may_be_left =
             function == (objects->has_musl ? objects->musl_dladdr : objects->functions[LP_DLOPEN]),
         is_trial = function == objects->malloc;
    uint64_t cpu_before = is_trial ? cpu_time(borrowed->thread->tid) : 0;
    struct lp_tracee *thread = borrowed->thread;
    uint64_t began = lp_monotonic();
    lp_halt_continue(thread);
    for (uint64_t now; (now = lp_monotonic()) < began + LONGEST_CALL;) {
        if (!lp_halt_await(thread, now + LP_MS) && may_be_left && is_locked_out(borrowed)) {
            borrowed->may_succeed_later = borrowed->is_locked_out = true;
            return "its loader was at work";
        }
        if (thread->stop == LP_STOP_AWAITED && is_trial && now > began + LONGEST_MALLOC &&
            is_stuck(thread, cpu_before))
            return "its allocator is locked";
        if (thread->stop == LP_STOP_GONE) return "it ended";
        if (thread->stop == LP_STOP_AWAITED) continue;
        if (thread->signal == SIGURG && lp_context_has_returned(borrowed->context, result))
            return NULL;
        if (is_fault(thread))
            return thread->signal == SIGSYS ? "its seccomp filter trapped a call"
                                            : "its loader crashed";
        lp_halt_continue(thread);
    }
    borrowed->is_abandoned = true;
    return "its loader did not finish in time";
}

uint64_t lp_borrowed_call(struct lp_borrowed *borrowed, uint64_t function, uint64_t a, uint64_t b,
                          uint64_t c) {
    uint64_t result = UINT64_MAX;
    /* After the loader was left, what we did before can still be undone. */
    bool cleans_up =
        borrowed->is_locked_out && (function == borrowed->objects->functions[LP_SYSCALL] ||
                                    function == borrowed->objects->musl_set_cancel_state);
    const char *failure = "it ended";
    if (borrowed->failure && !cleans_up) return result;
    if (lp_context_call(borrowed->context, function, (uint64_t[]){a, b, c}))
        failure = await_return(borrowed, function, &result);
    if (failure) borrowed->failure = failure;
    borrowed->thread->signal = 0;
    return result;
}

uint64_t lp_borrowed_text(struct lp_borrowed *borrowed, const char *text) {
    return borrowed->failure ? 0 : lp_context_text(borrowed->context, text);
}

static void restore(struct lp_borrowed *borrowed) {
    struct lp_tracee *thread = borrowed->thread;
    if (borrowed->own_errno.address)
        lp_halt_poke(thread, borrowed->own_errno.address, sizeof(int), borrowed->own_errno.value);
    if (borrowed->own_dlerror.address)
        lp_halt_poke(thread, borrowed->own_dlerror.address, 8, borrowed->own_dlerror.value);
    if (lp_context_restore(borrowed->context)) exchange_stub(borrowed);
    lp_machine_position(thread->tid, thread->room, &thread->position);
}

void lp_borrowed_return(struct lp_borrowed *borrowed) {
    if (borrowed->is_abandoned)
        lp_halt_again(borrowed->thread);
    else if (borrowed->stub)
        restore(borrowed);
    if (borrowed->context) lp_context_free(borrowed->context);
}
