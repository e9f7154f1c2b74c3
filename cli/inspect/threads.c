#include "cli/inspect/threads.h"

#include <string.h>

#include "cli/process/procfs.h"

/* The line ends in the stack pointer and the program counter, or is "running". */
static uint64_t stack_pointer_of(pid_t pid, pid_t tid) {
    char text[256];
    lp_read_file(text, sizeof text, "/proc/%d/task/%d/syscall", pid, tid);
    char *last = strrchr(text, ' ');
    if (last) *last = '\0';
    last = strrchr(text, ' ');
    return last ? strtoull(last, NULL, 16) : 0;
}

static void name_call(const struct lp_inspection *inspection, struct lp_found_thread *thread) {
    uint64_t arguments[LP_SYSCALL_WORDS] = {0}, subject = 0;
    long number = lp_sleeping_syscall(inspection->pid, thread->tid, arguments);
    thread->call = lp_call_of_syscall(number, arguments, &subject);
    thread->state = thread->stopped ? LP_BLOCKED : lp_state_of_call(lp_calls[thread->call].kind);
    if (!inspection->remote) return; /* its memory could not be read */
    lp_remote_look(inspection->remote, inspection->reader, NULL);
    lp_subject_name(&inspection->remote->memory, inspection->pid, thread->tid,
                    lp_calls[thread->call].subject, subject, thread->target, sizeof thread->target);
}

static void add_thread(struct lp_found_threads *threads, pid_t tid) {
    const struct lp_inspection *inspection = threads->inspection;
    struct lp_task_status status;
    if (!lp_task_status(inspection->pid, tid, &status) || strchr("ZX", status.state)) return;
    struct lp_found_thread *thread = LP_APPEND(threads->all);
    *thread =
        (struct lp_found_thread){tid, .state = LP_ON_CPU, .stopped = lp_task_is_stopped(&status)};
    memcpy(thread->name, status.name, sizeof thread->name);
    if (status.state == 'R') return;
    thread->stack_pointer = stack_pointer_of(inspection->pid, tid);
    name_call(inspection, thread);
}

void lp_threads_read(struct lp_found_threads *threads, const struct lp_inspection *inspection) {
    pid_t *tids = lp_list_threads(inspection->pid);
    *threads = (struct lp_found_threads){inspection};
    for (const pid_t *tid = tids; *tid; tid++) add_thread(threads, *tid);
    free(tids);
}

static bool is_first_stack(const struct lp_mapping *stack) {
    return stack && strcmp(stack->path, "[stack]") == 0;
}

/* A thread that runs shows no stack pointer, so it is known only by ruling out the others. */
static const struct lp_found_thread *running_thread(const struct lp_found_threads *threads) {
    static const struct lp_found_thread any = {.state = LP_ON_CPU};
    const struct lp_found_thread *found = NULL;
    LP_EACH (thread, threads->all)
        if (!thread->stack_pointer) found = found ? &any : thread;
    return found;
}

const struct lp_found_thread *lp_thread_of(const struct lp_found_threads *threads,
                                           const struct lp_found_state *state) {
    const struct lp_maps *maps = &threads->inspection->maps;
    const struct lp_mapping *stack = lp_mapping_at(maps, state->c_frame);
    const struct lp_found_thread *found = NULL;
    if (!stack && threads->all.count == 1) return threads->all.items;
    LP_EACH (thread, threads->all) {
        if (is_first_stack(stack) && thread->tid == threads->inspection->pid) return thread;
        if (stack && thread->stack_pointer - stack->start <= state->c_frame - stack->start &&
            (!found || thread->stack_pointer > found->stack_pointer))
            found = thread;
    }
    return found ? found : running_thread(threads);
}
