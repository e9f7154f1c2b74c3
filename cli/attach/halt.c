#include "cli/attach/halt.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "cli/collect/procfs.h"
#include "src/wire/stamp.h"

/* A thread stops only once it has a CPU, and not while it waits for a disk. The others stand still
 * meanwhile, so the wait is short at first, and longer each time that it has failed. */
#define LEAST_PATIENCE (10 * LP_MS)
#define MOST_PATIENCE (640 * LP_MS)
#define SYSCALL_TRAP (SIGTRAP | 0x80)

static uint64_t patience = LEAST_PATIENCE;
static bool has_stragglers;

static uint64_t now(void) {
    return lp_clock_ns(CLOCK_MONOTONIC);
}

static void note_stop(struct lp_tracee *thread, int status) {
    int event = status >> 16, number = WSTOPSIG(status);
    thread->signal = 0;
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT) {
        ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
        thread->stop = LP_STOP_GONE;
    } else if (number == SYSCALL_TRAP) {
        thread->stop = LP_STOP_SYSCALL;
    } else {
        thread->stop = !event ? LP_STOP_SIGNAL : number == SIGTRAP ? LP_STOP_OURS : LP_STOP_GROUP;
        thread->signal = event ? 0 : number;
        bool hide = thread->stop != LP_STOP_GROUP && !thread->runs_our_code;
        if (!lp_machine_position(thread->tid, hide, &thread->position)) thread->stop = LP_STOP_AWAITED;
    }
}

static bool has_stopped(struct lp_tracee *thread) {
    int status = 0;
    if (thread->stop != LP_STOP_AWAITED) return true;
    pid_t found = waitpid(thread->tid, &status, WNOHANG | __WALL);
    if (found > 0) note_stop(thread, status);
    if (found < 0) thread->stop = LP_STOP_GONE;
    return thread->stop != LP_STOP_AWAITED;
}

static bool await(struct lp_tracee *threads, size_t count, uint64_t deadline) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        bool all = true, late = now() >= deadline;
        for (size_t i = 0; i < count; i++) all &= has_stopped(&threads[i]);
        if (all || late) return all;
        sigtimedwait(&child, NULL, &(struct timespec){0, LP_MS});
    }
}

void lp_halt_begin(struct lp_halt *halt, pid_t pid) {
    sigset_t all;
    sigfillset(&all);
    *halt = (struct lp_halt){.pid = pid};
    sigprocmask(SIG_BLOCK, &all, &halt->own_mask);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no stop would be signalled */
}

static bool is_ending(pid_t pid, pid_t tid) {
    struct lp_task_status status;
    return !lp_task_status(pid, tid, &status) || status.state == 'Z' || status.state == 'X';
}

/* A straggler is ours already, so only the second request tells. */
static bool interrupt(struct lp_halt *halt, pid_t tid) {
    int error = ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT) ? errno : 0;
    bool ours = ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
    if (!ours && error && !is_ending(halt->pid, tid)) halt->refusal = error;
    *LP_APPEND(halt->threads) = (struct lp_tracee){tid, ours ? LP_STOP_AWAITED : LP_STOP_GONE};
    return ours;
}

static bool await_all(struct lp_halt *halt, uint64_t deadline) {
    if (await(halt->threads.items, halt->threads.count, deadline)) return !halt->refusal;
    patience = LP_MIN(2 * patience, MOST_PATIENCE);
    return false;
}

struct lp_tracee *lp_halt_thread(struct lp_halt *halt, pid_t tid) {
    bool stopped = interrupt(halt, tid) && await_all(halt, now() + patience);
    return stopped ? &halt->threads.items[halt->threads.count - 1] : NULL;
}

/* Until all have stopped, any may start another. */
bool lp_halt_all(struct lp_halt *halt) {
    struct lp_map known = {0};
    bool stopped = true;
    LP_EACH (thread, halt->threads) lp_map_put(&known, (uint64_t)thread->tid, 1);
    for (size_t count = SIZE_MAX; stopped && count != known.count;) {
        pid_t *tids = lp_list_threads(halt->pid);
        count = known.count;
        for (const pid_t *tid = tids; *tid && !halt->refusal; tid++) {
            if (!lp_map_get(&known, (uint64_t)*tid)) interrupt(halt, *tid);
            lp_map_put(&known, (uint64_t)*tid, 1);
        }
        free(tids);
        stopped = await_all(halt, now() + patience);
    }
    lp_map_free(&known);
    if (stopped) patience = LEAST_PATIENCE;
    return stopped;
}

bool lp_halt_continue(struct lp_tracee *thread, int request, uint64_t deadline) {
    ptrace(request, thread->tid, NULL, thread->signal);
    thread->stop = LP_STOP_AWAITED;
    return await(thread, 1, deadline) && thread->stop != LP_STOP_GONE;
}

bool lp_halt_again(struct lp_tracee *thread) {
    if (thread->stop == LP_STOP_GONE) return false;
    ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
    if (thread->stop != LP_STOP_AWAITED) return lp_halt_continue(thread, PTRACE_CONT, now() + MOST_PATIENCE);
    return await(thread, 1, now() + MOST_PATIENCE) && thread->stop != LP_STOP_GONE;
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

static bool let_go(const struct lp_tracee *thread) {
    return thread->stop == LP_STOP_GONE ||
           (thread->stop != LP_STOP_AWAITED && ptrace(PTRACE_DETACH, thread->tid, NULL, thread->signal) == 0);
}

/* A thread that is let go may take our CPU, so those that only go back to sleep are first. */
void lp_halt_release(struct lp_halt *halt) {
    for (int asleep = 1; asleep >= 0; asleep--)
        LP_EACH (thread, halt->threads)
            if ((thread->position.syscall >= 0) == asleep) has_stragglers |= !let_go(thread);
    free(halt->threads.items);
    sigprocmask(SIG_SETMASK, &halt->own_mask, NULL);
}

void lp_halt_release_stragglers(void) {
    struct lp_tracee thread = {0};
    int status;
    while (has_stragglers && (thread.tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        note_stop(&thread, status);
        let_go(&thread);
    }
    if (thread.tid < 0) has_stragglers = false;
}
