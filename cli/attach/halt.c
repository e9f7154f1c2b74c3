#include "cli/attach/halt.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/wire/filters.h"
#include "src/wire/stamp.h"

/* A thread stops only once it has a CPU, and not while it waits for a disk. The others stand still
 * meanwhile, so the wait is short at first, and longer each time that it has failed. */
#define LEAST_PATIENCE (10 * LP_MS)
#define MOST_PATIENCE (640 * LP_MS)

/* glibc catches 32 and 33 in a program with threads, but sends them only to cancel one or to change
 * the user. */
#define LIBC_SIGNALS (UINT64_C(3) << 31)

static uint64_t patience = LEAST_PATIENCE;
static LP_ARRAY(struct lp_tracee) stragglers;

/* One that slept in the same call while it was traced can have run no handler unseen. */
static bool may_be_back_from_handler(const struct lp_tracee *thread) {
    return lp_machine_mistakes_returns && thread->slept_at != thread->position.sp &&
           lp_would_go_on(thread->pid, thread->tid, thread->was_asleep, &thread->position);
}

/* A new filter might kill the thread for asking. Its call then ends, as if a handler had run. */
static bool is_truly_in_call(const struct lp_tracee *thread, int *status) {
    return lp_halt_filters(thread->pid, thread->tid) <= thread->filters
               ? lp_machine_confirm_call(thread->tid, thread->room, status)
               : !(lp_status_signals(thread->tid, "SigCgt") & ~LIBC_SIGNALS);
}

static void mend(struct lp_tracee *thread, int *status) {
    thread->since = lp_monotonic();
    if (may_be_back_from_handler(thread) && !is_truly_in_call(thread, status))
        thread->position.call.number = -1;
    lp_mend_call(thread->pid, thread->tid, thread->room, thread->was_asleep, &thread->position);
}

static enum lp_stop stop_of(int status) {
    int event = status >> 16;
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT) return LP_STOP_GONE;
    return !event ? LP_STOP_SIGNAL : WSTOPSIG(status) == SIGTRAP ? LP_STOP_OURS : LP_STOP_GROUP;
}

static void note_stop(struct lp_tracee *thread, int status) {
    bool is_lost = stop_of(status) != LP_STOP_GONE &&
                   !lp_machine_position(thread->tid, thread->room, &thread->position);
    if (!is_lost && !thread->runs_our_code &&
        (stop_of(status) == LP_STOP_OURS || stop_of(status) == LP_STOP_SIGNAL))
        mend(thread, &status);
    thread->stop = is_lost ? LP_STOP_AWAITED : stop_of(status);
    thread->signal = stop_of(status) == LP_STOP_SIGNAL ? WSTOPSIG(status) : 0;
    if (thread->stop == LP_STOP_GONE) ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
}

static bool has_stopped(struct lp_tracee *thread) {
    int status = 0;
    if (thread->stop != LP_STOP_AWAITED) return true;
    pid_t found = waitpid(thread->tid, &status, WNOHANG | __WALL);
    if (found > 0) note_stop(thread, status);
    if (found < 0) thread->stop = LP_STOP_GONE;
    return thread->stop != LP_STOP_AWAITED;
}

/* A straggler may have stopped with a lock that one of these threads needs. */
static bool await(struct lp_tracee *threads, size_t count, uint64_t deadline) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        bool all = true, late = lp_monotonic() >= deadline;
        for (size_t i = 0; i < count; i++) all &= has_stopped(&threads[i]);
        if (all || late) return all;
        lp_halt_release_stragglers();
        sigtimedwait(&child, NULL, &(struct timespec){0, LP_MS});
    }
}

static enum lp_stop_cost cost_of(pid_t pid, pid_t tid, uint64_t words[LP_SYSCALL_WORDS]) {
    struct lp_syscall call = {lp_sleeping_syscall(pid, tid, words)};
    if (call.number < 0) return LP_COSTS_NOTHING;
    memcpy(call.arguments, words, sizeof call.arguments);
    return lp_cost_of_stop(pid, tid, &call);
}

enum lp_stop_cost lp_halt_cost(pid_t pid, pid_t tid) {
    uint64_t words[LP_SYSCALL_WORDS];
    return cost_of(pid, tid, words);
}

unsigned lp_halt_filters(pid_t pid, pid_t tid) {
    char text[8192];
    struct lp_filter_scan scan = {.count = UINT32_MAX};
    lp_filter_scan(&scan, text,
                   lp_read_file(text, sizeof text, "/proc/%d/task/%d/status", pid, tid));
    return scan.count;
}

static long switches_of(pid_t tid) {
    return lp_status_field(tid, "voluntary_ctxt_switches");
}

/* The count is read last. A thread that has woken might begin another sleep just after it. */
static bool still_sleeps(pid_t pid, const struct lp_sleeper *sleeper) {
    uint64_t words[LP_SYSCALL_WORDS];
    return lp_sleeping_syscall(pid, sleeper->tid, words) >= 0 &&
           switches_of(sleeper->tid) == sleeper->switches;
}

bool lp_halt_holds(const struct lp_halt *halt) {
    LP_EACH (sleeper, halt->spared)
        if (!still_sleeps(halt->pid, sleeper)) return false;
    return true;
}

/* Some kernels let only ptrace write to code. */
static int open_memory(pid_t tid, uint64_t room) {
    char *path = lp_format("/proc/%d/mem", tid), byte;
    int memory = open(path, O_RDWR | O_CLOEXEC);
    off_t unused = (off_t)(room + LP_SPARE_CODE_SIZE - 1);
    free(path);
    if (memory < 0 || (pread(memory, &byte, 1, unused) > 0 && pwrite(memory, &byte, 1, unused) > 0))
        return memory;
    close(memory);
    return -1;
}

void lp_halt_begin(struct lp_halt *halt, pid_t pid, uint64_t room, unsigned filters,
                   enum lp_stop_cost spare) {
    sigset_t all;
    uint64_t words[LP_SYSCALL_WORDS];
    sigfillset(&all);
    *halt = (struct lp_halt){pid, room, filters, .memory = -1};
    pid_t *tids = lp_list_threads(pid);
    for (const pid_t *tid = tids; *tid; tid++) {
        if (cost_of(pid, *tid, words) == LP_COSTS_NOTHING) continue;
        long switches = switches_of(*tid); /* the call is read again, as it may be a later one */
        enum lp_stop_cost cost = cost_of(pid, *tid, words);
        if (cost == LP_COSTS_NOTHING) continue;
        struct lp_sleeper sleeper = {*tid, switches, words[LP_SYSCALL_WORDS - 2]};
        *LP_APPEND(halt->costly) = sleeper;
        if (cost >= spare) *LP_APPEND(halt->spared) = sleeper;
    }
    if (halt->spared.count) halt->memory = open_memory(halt->spared.items[0].tid, room);
    free(tids);
    sigprocmask(SIG_BLOCK, &all, &halt->own_mask);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no stop would be signalled */
}

static bool is_ending(pid_t pid, pid_t tid) {
    struct lp_task_status status;
    return !lp_task_status(pid, tid, &status) || lp_task_is_dead(&status);
}

static struct lp_sleeper *sleeper_of(const struct lp_halt *halt, pid_t tid) {
    LP_EACH (sleeper, halt->spared)
        if (sleeper->tid == tid) return sleeper;
    return NULL;
}

static bool has_slept_throughout(const struct lp_halt *halt, pid_t tid) {
    LP_EACH (sleeper, halt->costly)
        if (sleeper->tid == tid) return still_sleeps(halt->pid, sleeper);
    return false;
}

static void forget_straggler(pid_t tid) {
    for (size_t i = stragglers.count; i--;)
        if (stragglers.items[i].tid == tid)
            stragglers.items[i] = stragglers.items[--stragglers.count];
}

/* A straggler is ours already, so only the second request tells. It now belongs to this halt. */
static bool interrupt(struct lp_halt *halt, pid_t tid) {
    struct lp_sleeper *sleeper = sleeper_of(halt, tid);
    bool was_asleep = has_slept_throughout(halt, tid);
    if (sleeper) *sleeper = halt->spared.items[--halt->spared.count];
    forget_straggler(tid);
    halt->last_request = lp_monotonic();
    int error = ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXIT) ? errno : 0;
    uint64_t words[LP_SYSCALL_WORDS];
    bool sleeps = lp_machine_mistakes_returns && lp_sleeping_syscall(halt->pid, tid, words) >= 0;
    bool ours = ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
    if (!ours && error && !is_ending(halt->pid, tid)) halt->refusal = error;
    *LP_APPEND(halt->threads) =
        (struct lp_tracee){halt->pid,
                           tid,
                           halt->room,
                           halt->filters,
                           ours ? LP_STOP_AWAITED : LP_STOP_GONE,
                           .slept_at = sleeps ? words[LP_SYSCALL_WORDS - 2] : 0,
                           .was_asleep = was_asleep};
    return ours;
}

static bool await_all(struct lp_halt *halt, uint64_t deadline) {
    if (await(halt->threads.items, halt->threads.count, deadline)) return !halt->refusal;
    patience = LP_MIN(2 * patience, MOST_PATIENCE);
    return false;
}

struct lp_tracee *lp_halt_thread(struct lp_halt *halt, pid_t tid) {
    bool stopped = interrupt(halt, tid) && await_all(halt, lp_monotonic() + patience);
    return stopped ? &halt->threads.items[halt->threads.count - 1] : NULL;
}

static const struct lp_tracee *any_stopped(const struct lp_halt *halt) {
    LP_EACH (thread, halt->threads)
        if (thread->stop != LP_STOP_GONE) return thread;
    return NULL;
}

/* While the main thread is traced, the kernel wakes another for a signal that the process ignores.
 * So it is the last to be stopped, and the first to be let go. */
static void interrupt_others(struct lp_halt *halt, struct lp_map *known) {
    pid_t *tids = lp_list_threads(halt->pid);
    size_t count = 0;
    while (tids[count]) count++;
    while (count-- && !halt->refusal) {
        pid_t tid = tids[count];
        const struct lp_sleeper *sleeper = sleeper_of(halt, tid);
        bool can_write = halt->memory >= 0 || count || any_stopped(halt);
        if (lp_map_get(known, (uint64_t)tid) ||
            (sleeper && can_write && still_sleeps(halt->pid, sleeper)))
            continue;
        interrupt(halt, tid);
        lp_map_put(known, (uint64_t)tid, 1);
    }
    free(tids);
}

/* Until all have stopped, any may start another. */
bool lp_halt_all(struct lp_halt *halt) {
    struct lp_map known = {0};
    bool stopped = true;
    LP_EACH (thread, halt->threads) lp_map_put(&known, (uint64_t)thread->tid, 1);
    for (size_t count = SIZE_MAX; stopped && count != known.count;) {
        count = known.count;
        interrupt_others(halt, &known);
        stopped = await_all(halt, lp_monotonic() + patience);
    }
    lp_map_free(&known);
    if (stopped) patience = LEAST_PATIENCE;
    return stopped;
}

void lp_halt_continue(struct lp_tracee *thread) {
    ptrace(PTRACE_CONT, thread->tid, NULL, thread->signal);
    thread->stop = LP_STOP_AWAITED;
}

bool lp_halt_await(struct lp_tracee *thread, uint64_t deadline) {
    return await(thread, 1, deadline);
}

bool lp_halt_again(struct lp_tracee *thread) {
    ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
    return await(thread, 1, lp_monotonic() + MOST_PATIENCE);
}

/* ptrace moves whole words, so they are taken from where none crosses into another page. */
static uint64_t word_for(uint64_t address, size_t size) {
    return address % 8 + size <= 8 ? address & -UINT64_C(8) : address;
}

static bool peek_word(const struct lp_tracee *thread, uint64_t address, uint64_t *word) {
    errno = 0;
    *word = (uint64_t)ptrace(PTRACE_PEEKDATA, thread->tid, address, NULL);
    return !errno;
}

bool lp_halt_peek(const struct lp_tracee *thread, uint64_t address, size_t size, uint64_t *value) {
    uint64_t place = word_for(address, size), word;
    *value = 0;
    if (!peek_word(thread, place, &word)) return false;
    memcpy(value, (char *)&word + (address - place), size);
    return true;
}

bool lp_halt_poke(const struct lp_tracee *thread, uint64_t address, size_t size, uint64_t value) {
    uint64_t place = word_for(address, size), word = 0;
    if (size < 8 && !peek_word(thread, place, &word)) return false;
    memcpy((char *)&word + (address - place), &value, size);
    return ptrace(PTRACE_POKEDATA, thread->tid, place, word) == 0;
}

void lp_halt_exchange(const struct lp_halt *halt, uint64_t address, size_t size, uint64_t expected,
                      uint64_t value) {
    const struct lp_tracee *thread = any_stopped(halt);
    uint64_t found = 0;
    bool is_read = thread ? lp_halt_peek(thread, address, size, &found)
                          : pread(halt->memory, &found, size, (off_t)address) > 0;
    if (!is_read || found != expected) return;
    if (thread)
        lp_halt_poke(thread, address, size, value);
    else
        (void)!pwrite(halt->memory, &value, size, (off_t)address);
}

static bool let_go(const struct lp_tracee *thread) {
    if (thread->stop == LP_STOP_GONE || thread->stop == LP_STOP_AWAITED)
        return thread->stop == LP_STOP_GONE;
    if (thread->since)
        lp_deduct_pause(thread->tid, &thread->position, lp_monotonic() - thread->since);
    int signal = thread->stop == LP_STOP_GROUP
                     ? thread->signal
                     : lp_machine_prepare_release(thread->tid, thread->signal);
    return ptrace(PTRACE_DETACH, thread->tid, NULL, signal) == 0;
}

/* A thread that is let go may take our CPU, so those that only go back to sleep come early. */
static int turn_of(const struct lp_halt *halt, const struct lp_tracee *thread) {
    return thread->tid == halt->pid ? 0 : thread->position.syscall >= 0 ? 1 : 2;
}

static void await_stragglers(uint64_t deadline) {
    for (;; usleep(1000)) {
        lp_halt_release_stragglers();
        if (!stragglers.count || lp_monotonic() >= deadline) return;
    }
}

/* Else a straggler might stand stopped throughout our next search of a heap. It may be as late the
 * next time. */
static void await_own_stragglers(const struct lp_halt *halt) {
    await_stragglers(halt->last_request + MOST_PATIENCE);
    uint64_t lateness = lp_monotonic() - halt->last_request;
    patience = LP_MAX(patience, LP_MIN(2 * lateness, MOST_PATIENCE));
}

void lp_halt_release(struct lp_halt *halt) {
    size_t earlier = stragglers.count;
    for (int turn = 0; turn <= 2; turn++)
        LP_EACH (thread, halt->threads)
            if (turn_of(halt, thread) == turn && !let_go(thread)) *LP_APPEND(stragglers) = *thread;
    if (stragglers.count > earlier) await_own_stragglers(halt);
    if (halt->memory >= 0) close(halt->memory);
    free(halt->costly.items);
    free(halt->spared.items);
    free(halt->threads.items);
    sigprocmask(SIG_SETMASK, &halt->own_mask, NULL);
}

void lp_halt_await_stragglers(void) {
    await_stragglers(lp_monotonic() + MOST_PATIENCE);
}

void lp_halt_release_stragglers(void) {
    for (size_t i = stragglers.count; i--;) {
        struct lp_tracee *thread = &stragglers.items[i];
        if (has_stopped(thread) && let_go(thread))
            *thread = stragglers.items[--stragglers.count];
        else
            thread->stop = LP_STOP_AWAITED;
    }
}
