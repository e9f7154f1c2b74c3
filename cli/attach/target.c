#include "cli/attach/target.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/attach/access.h"
#include "cli/attach/edits.h"
#include "cli/attach/load.h"
#include "cli/attach/obstacles.h"
#include "cli/attach/safety.h"
#include "cli/attach/unload.h"
#include "cli/collect/shared/pools.h"
#include "cli/io/message.h"
#include "cli/native/hidden.h"
#include "cli/process/procfs.h"

#define SECOND_ATTACH "another luaprof is recording it; end that first, or use 'luaprof dump'"

/* Each attempt may end a timed wait early, so after a first burst they become rare. */
#define EAGER_FOR (2 * LP_SECOND)
#define QUICK_ATTEMPTS 100
#define MAIN_TURN 4
#define QUICK_PAUSE LP_MS
#define ERROR_PATIENCE LP_SECOND
#define WHILE_STOPPED (20 * LP_MS)
#define QUICK_INSPECTION (50 * LP_MS)
#define DETACH_PATIENCE (5 * LP_SECOND)
#define NEVER UINT64_MAX

static void refuse(struct lp_target *target, char *problem) {
    target->state = LP_TARGET_REFUSED;
    target->problem = problem;
    target->next_attempt = NEVER;
}

struct lp_target lp_target_open(pid_t pid) {
    struct lp_task_status status = {.name = "?"};
    char *path = lp_format("/proc/%d/mem", lp_live_thread(pid)), *problem;
    struct lp_target target = {pid, .memory = open(path, O_RDONLY | O_CLOEXEC)};
    if (target.memory < 0 || lp_target_is_over(&target))
        refuse(&target, lp_access_problem(pid, target.memory < 0 ? errno : ESRCH));
    else if (flock(target.memory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        refuse(&target, lp_copy(SECOND_ATTACH));
    else if ((problem = lp_tracer_problem(pid)))
        refuse(&target, problem);
    lp_task_status(pid, pid, &status);
    memcpy(target.name, status.name, sizeof target.name);
    free(path);
    return target;
}

/* The file stands for one address space. While that exists, its first page gives an error. */
bool lp_target_is_over(const struct lp_target *target) {
    char byte;
    if (target->memory < 0) return kill(target->pid, 0) != 0 && errno == ESRCH;
    return pread(target->memory, &byte, 1, 0) == 0;
}

bool lp_target_inherits(struct lp_target *target, const struct lp_collector *collector) {
    struct lp_maps maps;
    bool found = false;
    lp_maps_read(&maps, target->pid);
    LP_EACH (mapping, maps.all)
        found |=
            mapping->inode && lp_collector_has_pool(collector, mapping->device, mapping->inode);
    lp_maps_free(&maps);
    if (found) target->state = LP_TARGET_HOOKED;
    if (found) target->next_attempt = NEVER;
    return found;
}

static void forget_inspection(struct lp_target *target) {
    lp_inspection_free(&target->inspection);
    target->inspection = (struct lp_inspection){0};
    target->has_lasting_inspection = false;
}

/* A long search of the heap is made before the hooks, whose events would pile up meanwhile. A short
 * one is made again after them, since a young process may only just have made its state. */
static void inspect(struct lp_target *target) {
    if (target->has_lasting_inspection) return;
    uint64_t began = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID); /* waiting for a CPU makes none long */
    forget_inspection(target);
    lp_inspection_open(&target->inspection, target->pid);
    target->has_lasting_inspection =
        lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began > QUICK_INSPECTION;
}

static void arrive(struct lp_target *target, const struct lp_attaching *attaching,
                   struct lp_arrival arrival) {
    inspect(target);
    arrival.pid = target->pid;
    arrival.inspection = &target->inspection;
    lp_collector_join(attaching->collector, &arrival);
    forget_inspection(target);
}

static void withdraw_warning(struct lp_target *target, const struct lp_attaching *attaching) {
    if (target->warning) lp_collector_withdraw(attaching->collector, target->warning);
    free(target->warning);
    target->warning = NULL;
}

static void stay_outside(struct lp_target *target, const struct lp_attaching *attaching,
                         const char *why, uint64_t next_attempt) {
    target->next_attempt = next_attempt;
    if (lp_target_is_over(target) || (target->state == LP_TARGET_OUTSIDE && next_attempt != NEVER))
        return;
    withdraw_warning(target, attaching);
    target->warning =
        lp_format("%s (%d) is watched from outside%s, because %s. Threads' states, long waits "
                  "and CPU stacks are recorded; coroutines' states, resumes, leaks and short "
                  "waits are missing.",
                  target->name, target->pid,
                  next_attempt == NEVER ? "" : " until luaprof's library can be loaded", why);
    lp_collector_warn(attaching->collector, "%s", target->warning);
    if (target->state == LP_TARGET_NEW)
        arrive(target, attaching, (struct lp_arrival){.since = lp_monotonic()});
    target->state = LP_TARGET_OUTSIDE;
}

static void try_later(struct lp_target *target, const struct lp_attaching *attaching,
                      const char *why) {
    uint64_t spent = lp_monotonic() - target->first_attempt;
    if (spent < EAGER_FOR)
        target->next_attempt =
            lp_monotonic() + (target->attempts < QUICK_ATTEMPTS ? QUICK_PAUSE : spent / 20);
    else
        stay_outside(target, attaching, why, lp_monotonic() + spent / 4);
}

/* Stands for where a thread sleeps; 0 if it runs. */
static uint64_t sleep_of(pid_t pid, pid_t tid) {
    uint64_t words[LP_SYSCALL_WORDS] = {0};
    if (lp_sleeping_syscall(pid, tid, words) < 0) return 0;
    return lp_mix(lp_mix(words[LP_SYSCALL_WORDS - 2], 0), words[LP_SYSCALL_WORDS - 1]);
}

static void note_unsafe_sleep(struct lp_target *target, const struct lp_tracee *thread) {
    if (thread->position.syscall >= 0)
        lp_map_put(&target->unsafe_sleeps,
                   lp_mix(lp_mix(thread->position.sp, 0), thread->position.pc), 1);
}

/* musl would make this call again by itself, with its whole timeout. */
static bool would_wait_anew(const struct lp_target *target, pid_t tid) {
    uint64_t words[LP_SYSCALL_WORDS];
    return target->objects->has_musl &&
           lp_sleeping_syscall(target->pid, tid, words) == SYS_rt_sigtimedwait;
}

static bool is_worth_a_stop(const struct lp_target *target, pid_t tid) {
    bool is_late =
        lp_monotonic() > target->first_attempt + ERROR_PATIENCE && !would_wait_anew(target, tid);
    return !lp_map_get(&target->unsafe_sleeps, sleep_of(target->pid, tid)) &&
           lp_halt_cost(target->pid, tid) <= (is_late ? LP_COSTS_ERROR : LP_COSTS_LITTLE);
}

/* Each thread in turn, the main one last. A stop may end a timed wait, so one that still sleeps
 * where it was refused is left alone. Returns 0 if there is none. */
static pid_t next_candidate(struct lp_target *target) {
    pid_t *tids = lp_list_threads(target->pid), found = 0;
    size_t count = 0;
    while (tids[count]) count++;
    for (size_t left = count; left && !found; left--) {
        size_t turn = target->turns++;
        pid_t tid =
            tids[turn % MAIN_TURN == MAIN_TURN - 1 ? 0 : (turn - turn / MAIN_TURN + 1) % count];
        if (is_worth_a_stop(target, tid)) found = tid;
    }
    free(tids);
    return found;
}

/* Returns the thread, stopped, if it may be borrowed. */
static struct lp_tracee *halt_at_safe_point(struct lp_target *target, struct lp_halt *halt) {
    pid_t tid = lp_objects_holds_loader(target->objects, 0) ? 0 : next_candidate(target);
    struct lp_tracee *thread = tid ? lp_halt_thread(halt, tid) : NULL;
    if (!thread || lp_target_is_over(target)) return NULL;
    if (lp_is_safe_point(target->objects, thread))
        return lp_objects_holds_loader(target->objects, 0) ? NULL : thread;
    if (thread->stop == LP_STOP_OURS && lp_mapping_at(&target->objects->maps, thread->position.sp))
        note_unsafe_sleep(target, thread);
    return NULL;
}

/* Returns whether the hooks are in place. A library loaded since the plan would go unnoticed. */
static bool place_hooks(struct lp_target *target, struct lp_halt *halt, const struct lp_load *load,
                        struct lp_arrival *arrival) {
    struct lp_edits edits;
    bool placed = lp_edits_read(&edits, target->memory, target->objects->control) &&
                  lp_halt_all(halt) && load->list &&
                  lp_objects_list(target->objects) == load->list &&
                  lp_edits_make(&edits, halt, target->memory);
    free(edits.all.items);
    *arrival = (struct lp_arrival){.image = edits.control.image, .pool = load->pool};
    LP_EACH (thread, halt->threads)
        *LP_APPEND(arrival->stacks) = (struct lp_stack_pointer){thread->tid, thread->position.sp};
    LP_EACH (sleeper, halt->spared)
        *LP_APPEND(arrival->stacks) = (struct lp_stack_pointer){sleeper->tid, sleeper->sp};
    return placed;
}

static void attempt(struct lp_target *target, const struct lp_attaching *attaching) {
    struct lp_load load = {attaching->collector, target->objects, attaching->library,
                           target->memory, &target->inspection};
    struct lp_arrival arrival = {0};
    struct lp_halt halt;
    lp_halt_begin(&halt, target->pid, target->objects->spare_code, UINT_MAX, LP_COSTS_ERROR);
    struct lp_tracee *thread = halt_at_safe_point(target, &halt);
    if (thread) lp_load(&load, thread);
    if (load.is_unsafe) note_unsafe_sleep(target, thread);
    bool placed = load.pool && place_hooks(target, &halt, &load, &arrival);
    arrival.since = lp_monotonic(); /* before any hook can run */
    lp_halt_release(&halt);

    if (load.pool && !placed) lp_pool_destroy(load.pool);
    if (halt.refusal && !load.problem && !(load.problem = lp_tracer_problem(target->pid)))
        load.problem = lp_access_problem(target->pid, halt.refusal);
    if (placed) {
        withdraw_warning(target, attaching);
        arrive(target, attaching, arrival);
        target->pool = load.pool;
        target->state = LP_TARGET_HOOKED;
        target->next_attempt = NEVER;
    } else if (load.is_busy && target->state == LP_TARGET_NEW) {
        refuse(target, lp_copy(SECOND_ATTACH));
    } else if (load.may_succeed_later) {
        try_later(target, attaching, load.problem);
    } else if (load.is_busy || load.problem) {
        stay_outside(target, attaching, load.is_busy ? SECOND_ATTACH : load.problem, NEVER);
    } else if (load.pool) {
        try_later(target, attaching,
                  "its threads could not all be stopped where their code may be changed");
    } else {
        try_later(target, attaching,
                  "no thread was found at a safe point: on its own stack, and outside malloc, the "
                  "loader, signal handlers and transfers that a stop would cut short");
    }
    free(load.problem);
    free(arrival.stacks.items);
}

static bool is_stopped(pid_t pid) {
    struct lp_task_status status;
    return lp_task_status(pid, pid, &status) && status.state == 'T';
}

/* New threads and a growing stack change the mappings too, so they are read again now and then. */
static void refresh_objects(struct lp_target *target) {
    struct lp_objects *old = target->objects;
    if (old && old->list && lp_objects_list(old) == old->list && target->attempts % 16) return;
    lp_objects_free(old);
    target->objects = lp_objects_read(target->pid);
}

void lp_target_advance(struct lp_target *target, const struct lp_attaching *attaching) {
    if (lp_monotonic() < target->next_attempt) return;
    if (!target->first_attempt) {
        if (lp_target_inherits(target, attaching->collector)) return;
        lp_collector_expect(attaching->collector, target->pid);
        inspect(target);
        lp_answers_post_all(NULL, &target->inspection.maps); /* now, while no thread is stopped */
        target->first_attempt = lp_monotonic();
    }
    /* Its other threads might hold a lock, and would never give it up. */
    if (is_stopped(target->pid)) {
        target->first_attempt = lp_monotonic();
        stay_outside(target, attaching, "it is stopped", lp_monotonic() + WHILE_STOPPED);
        return;
    }
    refresh_objects(target);
    target->attempts++;
    struct lp_obstacle obstacle =
        lp_obstacle_to_loading(target->pid, target->objects, attaching->inject);
    if (!obstacle.why)
        attempt(target, attaching);
    else if (obstacle.may_pass)
        try_later(target, attaching, obstacle.why);
    else
        stay_outside(target, attaching, obstacle.why, NEVER);
    if (target->next_attempt != NEVER) return;
    lp_objects_free(target->objects);
    target->objects = NULL;
}

static bool undo_hooks(struct lp_target *target, int *refusal) {
    struct lp_objects *objects = lp_objects_read(target->pid);
    struct lp_edits edits = {{0}};
    struct lp_halt halt;
    bool undone =
        objects && (!objects->control || lp_edits_read(&edits, target->memory, objects->control));
    if (undone && lp_edits_stand(&edits, target->memory)) {
        lp_edits_add_bindings(&edits, target->memory, &objects->maps);
        lp_halt_begin(&halt, target->pid, objects->spare_code, edits.control.filters,
                      LP_COSTS_LITTLE);
        if ((undone = lp_halt_all(&halt)) && !lp_target_is_over(target))
            lp_edits_undo(&edits, &halt);
        lp_halt_release(&halt);
        *refusal = halt.refusal;
    }
    free(edits.all.items);
    lp_objects_free(objects);
    return undone;
}

void lp_target_detach(struct lp_target *target) {
    uint64_t deadline = lp_monotonic() + DETACH_PATIENCE;
    int refusal = 0;
    while (target->state == LP_TARGET_HOOKED && !lp_target_is_over(target) &&
           !undo_hooks(target, &refusal)) {
        for (int i = 0; i < 10; i++) {
            usleep(LP_MS / LP_US);
            lp_halt_release_stragglers();
        }
        if (!refusal && lp_monotonic() < deadline) continue;
        char *problem = lp_tracer_problem(target->pid);
        if (!problem)
            problem = refusal ? lp_access_problem(target->pid, refusal)
                              : lp_copy("a thread would not stop");
        if (!lp_target_is_over(target))
            lp_complain("the hooks in %s (%d) stay in place, idle, until the next attach: %s",
                        target->name, target->pid, problem);
        free(problem);
        return;
    }
    if (target->state == LP_TARGET_HOOKED && !lp_target_is_over(target))
        lp_unload(target->pid, target->memory);
}

void lp_target_close(struct lp_target *target) {
    if (target->memory >= 0) close(target->memory);
    lp_inspection_free(&target->inspection);
    lp_objects_free(target->objects);
    lp_map_free(&target->unsafe_sleeps);
    free(target->problem);
    free(target->warning);
}
