#include "cli/top/panels.h"

#include "src/base/text.h"
#include "src/report/state_labels.h"
#include "src/report/wording.h"
#include "src/wire/stamp.h"

#define CALLER_FRAMES 3

/* In the order of the columns of threads. */
static const enum lp_state thread_states[] = {LP_ON_CPU,  LP_WAITING,  LP_IO,     LP_FUTEX,
                                              LP_BLOCKED, LP_RUNNABLE, LP_UNKNOWN};

static double per_interval(const struct lp_scene *scene, uint64_t amount) {
    return (double)amount / (double)LP_MAX(scene->glance.end - scene->glance.begin, 1);
}

static struct lp_figure per_second(const struct lp_scene *scene, uint64_t count) {
    return lp_show_count((uint64_t)(per_interval(scene, count) * LP_SECOND + 0.5));
}

/* Of the interval. */
static struct lp_figure share(const struct lp_scene *scene, uint64_t ns) {
    struct lp_figure figure = {"<0.1%"};
    double percent = 100 * per_interval(scene, ns);
    if (!ns) return (struct lp_figure){"-"};
    if (percent >= 0.1)
        snprintf(figure.text, sizeof figure.text, "%.*f%%", percent < 9.95, percent);
    return figure;
}

static char *stall_cause(const struct lp_scene *scene, const struct lp_finding *stall) {
    uint32_t lead = lp_lead_frame(scene->lens, stall->stack);
    uint32_t caller = lp_frame_of(scene->lens->names, lead)->caller;
    char *callers = lp_stack_label(scene->lens->names, scene->lens, caller, CALLER_FRAMES);
    char *what = stall->kind == LP_FOUND_BLOCKED ? lp_short_call_label(stall->call, stall->target)
                 : stall->kind == LP_FOUND_GC    ? lp_copy("the collector")
                                                 : lp_copy("no yield");
    char *cause = lp_format("%s%s%s", what, callers[0] ? ", from " : "", callers);
    free(what);
    free(callers);
    return cause;
}

static enum lp_style fill_stall(const struct lp_scene *scene, size_t row, char **cells) {
    const struct lp_recent_stall *stall = &scene->glance.stalls.items[row];
    const struct lp_finding *finding = &stall->finding;
    uint32_t lead = lp_lead_frame(scene->lens, finding->stack);
    bool estimated = finding->estimated && lead == finding->stack;
    char *place = lead ? lp_frame_label(scene->lens->names, lead) : lp_copy("(no Lua stack)");
    *cells++ = lp_format("%s%s", lead && estimated ? "~" : "", place);
    free(place);
    *cells++ = lp_copy(lp_finding_kind_label(finding->kind));
    *cells++ = lp_copy(lp_show_time(finding->tally.total_ns).text);
    *cells++ =
        lp_copy(stall->in_progress ? "now" : lp_show_time(scene->glance.end - finding->end).text);
    *cells = stall_cause(scene, finding);
    if (stall->in_progress) return LP_STYLE_ALARM;
    return finding->end > scene->glance.begin ? LP_STYLE_WARNING : LP_STYLE_PLAIN;
}

static enum lp_style fill_group(const struct lp_scene *scene, size_t row, char **cells) {
    const struct lp_recent_group *group = &scene->glance.groups.items[row];
    *cells++ = lp_function_row_label(scene->lens->names, group->body);
    *cells++ = lp_copy(share(scene, group->cpu_ns).text);
    *cells++ = lp_copy(share(scene, group->blocking_ns).text);
    *cells++ = lp_copy(lp_show_count(group->count).text);
    *cells = group->site ? lp_frame_label(scene->lens->names, group->site) : lp_copy("");
    if (group->site && group->oldest_ns >= LP_SECOND)
        *cells = lp_add_text(*cells, ", for %s", lp_show_time(group->oldest_ns).text);
    return LP_STYLE_PLAIN;
}

static enum lp_style fill_task(const struct lp_scene *scene, size_t row, char **cells) {
    const struct lp_recent_task *task = &scene->glance.tasks.items[row];
    *cells++ = lp_function_row_label(scene->lens->names, task->function);
    *cells++ = lp_copy(per_second(scene, task->count).text);
    *cells++ = lp_copy(lp_show_time(task->median_ns).text);
    *cells++ = lp_copy(lp_show_time(task->p99_ns).text);
    *cells = lp_part_text(scene->lens, &task->largest);
    return LP_STYLE_PLAIN;
}

static enum lp_style fill_function(const struct lp_scene *scene, size_t row, char **cells) {
    const struct lp_function_total *total = &scene->glance.functions.items[row];
    *cells++ = lp_function_row_label(scene->lens->names, total->function);
    *cells++ = lp_format(
        "%s%s", lp_is_estimate((struct lp_amount){total->self_ns, total->estimated_ns}) ? "~" : "",
        share(scene, total->self_ns).text);
    *cells = lp_copy(share(scene, total->total_ns).text);
    return LP_STYLE_PLAIN;
}

static enum lp_style fill_thread(const struct lp_scene *scene, size_t row, char **cells) {
    const struct lp_recent_thread *thread = &scene->glance.threads.items[row];
    *cells++ = thread->tid ? lp_format("%s %d", thread->name, thread->tid) : lp_copy("(ended)");
    for (size_t i = 0; i < LP_COUNT(thread_states); i++)
        *cells++ = lp_copy(share(scene, thread->state_ns[thread_states[i]]).text);
    return LP_STYLE_PLAIN;
}

static enum lp_style fill_process(const struct lp_scene *scene, size_t row, char **cells) {
    const struct lp_recent_process *process = &scene->glance.processes.items[row];
    *cells++ = lp_format("%s %d", process->name, process->pid);
    *cells++ = lp_copy(share(scene, process->cpu_ns).text);
    *cells++ = lp_copy(lp_show_count(process->stalls).text);
    *cells++ = lp_copy(lp_show_count(process->coroutines).text);
    *cells++ = lp_copy(per_second(scene, process->resumes).text);
    *cells = lp_copy(process->heap ? lp_show_bytes(process->heap).text : "-");
    return LP_STYLE_PLAIN;
}

static struct lp_panel stall_panel(const struct lp_scene *scene) {
    struct lp_panel panel = {{{"STALL"}, {"KIND", 8}, {"LENGTH", 10}, {"AGO", 9}, {"CAUSE"}},
                             scene->glance.stalls.count,
                             .fill = fill_stall};
    snprintf(panel.if_empty, sizeof panel.if_empty, "none seen over %s",
             lp_show_time(scene->stall_threshold).text);
    return panel;
}

struct lp_panel lp_panel_of(const struct lp_scene *scene, enum lp_panel_kind kind) {
    switch (kind) {
    case LP_STALL_PANEL: return stall_panel(scene);
    case LP_GROUP_PANEL:
        return (struct lp_panel){
            {{"COROUTINE"}, {"CPU", 8}, {"BLOCKING", 10}, {"COUNT", 9}, {"MOSTLY SUSPENDED AT"}},
            scene->glance.groups.count,
            1 + (int)scene->order,
            "none seen",
            fill_group};
    case LP_REQUEST_PANEL:
        return (struct lp_panel){
            {{"REQUEST"}, {"A SECOND", 10}, {"MEDIAN", 8}, {"P99", 9}, {"THE SLOWEST HAD"}},
            scene->glance.tasks.count,
            .if_empty = "none ended in this interval",
            fill_task};
    case LP_PROCESS_PANEL:
        return (struct lp_panel){{{"PROCESS"},
                                  {"CPU", 8},
                                  {"STALLS", 8},
                                  {"COROUTINES", 12},
                                  {"RESUMES/S", 12},
                                  {"HEAP", 9}},
                                 scene->glance.processes.count,
                                 1,
                                 "none seen",
                                 fill_process};
    case LP_FUNCTION_PANEL:
        return (struct lp_panel){{{"FUNCTION"}, {"CPU", 8}, {"WITH CALLEES", 14}},
                                 scene->glance.functions.count,
                                 1 + scene->with_callees,
                                 "no samples in this interval",
                                 fill_function};
    default:
        return (struct lp_panel){{{"THREAD"},
                                  {"CPU", 8},
                                  {"WAITING", 10},
                                  {"I/O", 6},
                                  {"LOCKS", 7},
                                  {"OTHER", 7},
                                  {"PREEMPTED", 11},
                                  {"UNKNOWN", 9}},
                                 scene->glance.threads.count,
                                 1,
                                 "none seen",
                                 fill_thread};
    }
}

char *lp_threads_line(const struct lp_scene *scene) {
    uint64_t counts[LP_STATE_COUNT] = {0}, alive = 0, cpu_ns = 0;
    char states[LP_COUNT(thread_states) * sizeof(struct lp_figure)] = "", *out = states;
    LP_EACH (thread, scene->glance.threads) {
        cpu_ns += thread->state_ns[LP_ON_CPU];
        counts[thread->state] += thread->tid != 0;
        alive += thread->tid != 0;
    }
    for (size_t i = 0; i < LP_COUNT(thread_states); i++)
        if (counts[thread_states[i]])
            out += sprintf(out, "%s %s %s", out == states ? ":" : ",",
                           lp_show_count(counts[thread_states[i]]).text,
                           lp_state_label(thread_states[i]));
    return lp_format("CPU %s on %s thread%s%s", cpu_ns ? share(scene, cpu_ns).text : "0%",
                     lp_show_count(alive).text, alive == 1 ? "" : "s", states);
}

/* Without hooks, a count of 0 would be false. */
static bool sees_coroutines(const struct lp_scene *scene) {
    LP_EACH (runtime, scene->run->runtimes)
        if (runtime->route != LP_ROUTE_NONE) return true;
    return scene->glance.groups.count;
}

static char *coroutine_totals(const struct lp_scene *scene) {
    uint64_t alive = 0;
    if (!sees_coroutines(scene)) return lp_copy("coroutines are not seen");
    LP_EACH (group, scene->glance.groups) alive += group->count;
    return lp_format("%s coroutine%s, %s new/s, %s resumes/s", lp_show_count(alive).text,
                     alive == 1 ? "" : "s", per_second(scene, scene->glance.started).text,
                     per_second(scene, scene->glance.resumes).text);
}

char *lp_coroutines_line(const struct lp_scene *scene) {
    uint64_t stalls = scene->glance.stall_count;
    char *totals = coroutine_totals(scene);
    char *line = lp_format("%s; %s stall%s over %s so far", totals, lp_show_count(stalls).text,
                           stalls == 1 ? "" : "s", lp_show_time(scene->stall_threshold).text);
    free(totals);
    return line;
}

static char *append_collector(char *line, const struct lp_scene *scene) {
    const struct lp_recent_memory *memory = &scene->glance.memory;
    if (memory->gc_ns)
        return lp_add_text(line, "; GC %s, worst %s", share(scene, memory->gc_ns).text,
                           lp_show_time(memory->longest_pause_ns).text);
    return lp_add_text(line, "; GC %s",
                       lp_memory_doubt(scene->run, LP_COLLECTING) ? "not seen" : "0%");
}

static char *append_allocations(char *line, const struct lp_scene *scene) {
    const struct lp_recent_memory *memory = &scene->glance.memory;
    if (!memory->allocated)
        return lp_add_text(line, "; %s",
                           lp_memory_doubt(scene->run, LP_ALLOCATING) ? "allocations are not seen"
                                                                      : "no allocation sampled");
    char *place = lp_stack_label(scene->lens->names, scene->lens, memory->first.stack, 1);
    line = lp_add_text(
        line, "; %s/s, %s%.0f%% by %s",
        lp_show_bytes((uint64_t)(per_interval(scene, memory->allocated) * LP_SECOND)).text,
        lp_rests_on_few(memory->first.allocated) ? "~" : "",
        100.0 * (double)memory->first.allocated.bytes / (double)memory->allocated, place);
    free(place);
    return line;
}

char *lp_memory_line(const struct lp_scene *scene) {
    uint64_t heap = scene->glance.memory.heap;
    char *line = lp_format("heap %s", heap ? lp_show_bytes(heap).text : "not seen");
    return append_allocations(append_collector(line, scene), scene);
}
