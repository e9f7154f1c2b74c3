#include "cli/inspect/threads.h"

#include <string.h>

#include "cli/process/procfs.h"
#include "src/lua/thread.h"

/* From a call into Lua to a call out of it. Fibers' stacks may touch, but none is smaller. */
#define CALL_REACH 16384

/* glibc puts a later thread's descriptor at the top of its stack, and in that the stack's start
 * and size side by side. */
#define DESCRIPTOR_REACH 4096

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

static bool has_descriptor(const struct lp_inspection *inspection, const struct lp_mapping *stack) {
    uint64_t words[DESCRIPTOR_REACH / 8] = {0}, first = stack->end - sizeof words;
    lp_copy_from(inspection->reader, first, words, sizeof words);
    for (size_t i = 1; i < sizeof words / 8; i++)
        if (words[i - 1] && words[i - 1] <= stack->start && words[i] == stack->end - words[i - 1])
            return true;
    return false;
}

/* A later thread's stack may also lie in the middle of a mapping, where only its stack pointer
 * shows it. */
bool lp_is_on_made_stack(const struct lp_found_threads *threads,
                         const struct lp_found_state *state) {
    const struct lp_inspection *inspection = threads->inspection;
    const struct lp_mapping *stack = lp_mapping_at(&inspection->maps, state->c_frame);
    if (!stack || is_first_stack(stack)) return false;
    LP_EACH (thread, threads->all)
        if (thread->tid != inspection->pid &&
            (!thread->stack_pointer ||
             (thread->stack_pointer >= stack->start && thread->stack_pointer <= state->c_frame)))
            return false;
    return !has_descriptor(inspection, stack);
}

/* A host can switch only in a C function, and LuaJIT notes the state that went on last. */
static bool may_be_parked(const struct lp_inspection *inspection,
                          const struct lp_found_state *state) {
    const struct lp_lua_layout *layout = &inspection->runtimes.items[state->runtime].layout;
    struct lp_memory *memory = &inspection->remote->memory;
    if (lp_lua_is_jit(layout))
        return lp_jit_current(layout, memory, state->address) != state->address;
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, state->address, false);
    return lp_lua_next_frame(layout, memory, state->address, &walk).kind == LP_FRAME_C;
}

bool lp_is_switched_away(const struct lp_found_threads *threads,
                         const struct lp_found_state *state) {
    bool any_runs = false;
    if (state->is_on_fiber || !lp_is_on_made_stack(threads, state)) return false;
    LP_EACH (thread, threads->all) {
        if (state->c_frame - thread->stack_pointer < CALL_REACH) return false;
        any_runs |= !thread->stack_pointer;
    }
    lp_remote_look(threads->inspection->remote, threads->inspection->reader, NULL);
    return !any_runs || may_be_parked(threads->inspection, state);
}

bool lp_are_on_one_stack(const struct lp_found_threads *threads, const struct lp_found_state *inner,
                         const struct lp_found_state *outer) {
    const struct lp_maps *maps = &threads->inspection->maps;
    return lp_mapping_at(maps, inner->c_frame) == lp_mapping_at(maps, outer->c_frame) &&
           (outer->c_frame - inner->c_frame < CALL_REACH || !lp_is_on_made_stack(threads, outer));
}
