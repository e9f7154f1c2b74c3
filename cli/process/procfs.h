/* procfs.h: what /proc says of other processes. Any of it may be missing or refused. */
#ifndef LP_PROCESS_PROCFS_H
#define LP_PROCESS_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/lua/memory.h"
#include "src/wire/calls.h"

/* Whether /proc is there, and is that of our pid namespace. If not, no process is found in it. */
bool lp_has_proc(void);

/* Reads a small file as text, and returns its length. On failure it is empty, and errno is set. */
size_t lp_read_file(char *out, size_t size, const char *format, ...) LP_PRINTF(3, 4);

/* The same for a link's target. */
size_t lp_read_link(char *out, size_t size, const char *format, ...) LP_PRINTF(3, 4);

struct lp_task_status {
    char name[17];
    char state;     /* R, S, D, T, t, Z or X */
    bool is_ending; /* from the start of its exit, which gives up its memory long before it is Z */
    pid_t parent;
    uint64_t stack_start; /* differs after an exec; 0 if hidden */
};

bool lp_parse_task_status(const char *stat_text, struct lp_task_status *status);
bool lp_task_status(pid_t pid, pid_t tid, struct lp_task_status *status);

static inline bool lp_task_is_dead(const struct lp_task_status *status) {
    return status->state == 'Z' || status->state == 'X';
}

/* By a signal or a debugger. */
static inline bool lp_task_is_stopped(const struct lp_task_status *status) {
    return status->state == 'T' || status->state == 't';
}

/* Whether a thread will run no more. One that /proc hides may still do so. */
bool lp_task_is_gone(pid_t pid, pid_t tid);

/* The last number on a line of /proc/ID/status, such as "Tgid" or "NSpid"; -1 if there is none. */
long lp_status_field(pid_t id, const char *field);

/* A set of signals there, such as "SigCgt". The lowest bit is signal 1. */
uint64_t lp_status_signals(pid_t id, const char *field);

enum lp_kinship { LP_DESCENDANT, LP_STRANGER, LP_GONE, LP_UNPROVEN };

/* Whether a thread is in one of `roots`, or in a process that descends from one or from us. */
enum lp_kinship lp_kinship_of(pid_t pid, pid_t tid, const struct lp_map *roots);

/* The ids of a process's threads, or with 0 of all processes; then 0. For the caller to free. */
pid_t *lp_list_threads(pid_t pid);

/* The inode of a process's pid namespace, or with 0 of ours; 0 if it is unknown. */
uint64_t lp_pid_namespace(pid_t pid);

/* Our id for a process that is `inner` in its own namespace, and for one of its threads; or 0. */
pid_t lp_outer_pid(uint64_t namespace, pid_t inner);
pid_t lp_outer_tid(pid_t pid, pid_t inner);

/* The id that the kernel gave out last, or 0. */
pid_t lp_latest_pid(void);

/* A thread of the process that is not ending: the first, unless that is. */
pid_t lp_live_thread(pid_t pid);

#define LP_SYSCALL_WORDS 8 /* six arguments, the stack pointer and the pc */

#define LP_TASK_RUNS (-2)

/* The system call that a sleeping thread is in. It is negative if there is none, or the thread does
 * not sleep. */
long lp_sleeping_syscall(pid_t pid, pid_t tid, uint64_t arguments[LP_SYSCALL_WORDS]);

/* What a thread's call waits on; empty if it is unknown. `memory` is that process's. */
void lp_subject_name(struct lp_memory *memory, pid_t pid, pid_t tid, enum lp_subject kind,
                     uint64_t subject, char *out, size_t size);

#endif
