/* json.c: the report for scripts. docs/reference/formats.md lists its members, which are an
 * interface.
 *
 * Each item of a list is built and written alone, so memory does not grow with the report.
 */
#include <sys/wait.h>

#include "src/report/json_memory.h"
#include "src/report/owner_outputs.h"
#include "src/report/spots.h"

#define REPORT_VERSION 1

struct list {
    FILE *out;
    size_t count;
};

static void print(FILE *out, cJSON *item) {
    char *text = lp_must(cJSON_PrintUnformatted(item));
    fputs(text, out);
    cJSON_free(text);
}

static struct list begin_list(FILE *out, const char *name) {
    fprintf(out, ",\n\"%s\":[", name);
    return (struct list){out, 0};
}

static void put(struct list *list, cJSON *item) {
    fputs(list->count++ ? ",\n " : "\n ", list->out);
    print(list->out, item);
    cJSON_Delete(item);
}

static cJSON *object(void) {
    return lp_must(cJSON_CreateObject());
}

static void add_states(cJSON *item, const uint64_t state_ns[LP_STATE_COUNT]) {
    cJSON *states = lp_json_add(item, "state_ns", object());
    for (int state = 0; state < LP_STATE_COUNT; state++)
        if (state_ns[state]) lp_json_integer(states, lp_states[state].name, state_ns[state]);
}

static void add_tally(cJSON *item, struct lp_tally tally) {
    lp_json_integer(item, "count", tally.count);
    lp_json_integer(item, "total_ns", tally.total_ns);
    lp_json_integer(item, "max_ns", tally.max_ns);
}

static void add_instructions(const struct lp_report *report, cJSON *item, const char *key,
                             uint64_t count) {
    if (report->model.run.counts_instructions) lp_json_integer(item, key, count);
}

static cJSON *function_json(const struct lp_names *names, uint32_t function) {
    return lp_function_json(names, function, lp_function_of(names, function)->defined);
}

static void add_samples(cJSON *head, const struct lp_report *report) {
    cJSON *samples = lp_json_add(head, "samples", object());
    lp_json_integer(samples, "rate", report->model.run.rate);
    lp_json_integer(samples, "count", report->functions.samples);
    lp_json_integer(samples, "estimated", report->functions.estimated);
    lp_json_integer(samples, "torn", report->functions.torn);
    lp_json_integer(samples, "unjoined", report->functions.unjoined);
}

static void add_frames(cJSON *head, const struct lp_latency *times) {
    cJSON *frames = lp_json_add(head, "frames", object());
    lp_json_integer(frames, "count", times->count);
    lp_json_integer(frames, "p50_ns", lp_percentile(times, 50));
    lp_json_integer(frames, "p90_ns", lp_percentile(times, 90));
    lp_json_integer(frames, "p99_ns", lp_percentile(times, 99));
    lp_json_integer(frames, "max_ns", times->max_ns);
    lp_json_integer(frames, "total_ns", times->total_ns);
    lp_json_integer(frames, "worst_end_ns", times->worst_end);
}

static void add_latency(cJSON *owner, const char *key, const struct lp_latency *latency) {
    static const struct lp_latency none;
    cJSON *item = lp_json_add(owner, key, object());
    if (!latency) latency = &none;
    lp_json_integer(item, "count", latency->count);
    lp_json_integer(item, "p50_ns", lp_percentile(latency, 50));
    lp_json_integer(item, "p99_ns", lp_percentile(latency, 99));
    lp_json_integer(item, "max_ns", latency->max_ns);
}

static void add_stack(cJSON *item, const struct lp_names *names, uint32_t stack, bool estimated) {
    cJSON *frames = lp_json_add(item, "stack", lp_stack_json(names, stack));
    if (estimated && frames->child) lp_json_add(frames->child, "estimated", cJSON_CreateTrue());
}

static void add_parts(cJSON *owner, const struct lp_names *names, const struct lp_parts *parts) {
    cJSON *list = lp_json_add(owner, "parts", cJSON_CreateArray());
    LP_EACH (part, *parts) {
        cJSON *item = lp_json_add(list, NULL, object());
        lp_json_text(item, "kind", lp_part_kind_name(part->kind));
        add_stack(item, names, part->stack, part->estimated);
        lp_json_integer(item, "total_ns", part->total_ns);
        lp_json_text(item, "call", part->call ? part->call : "");
        if (part->kind != LP_PART_WAIT) continue;
        lp_json_text(item, "target", part->target);
        lp_json_integer(item, "count", part->count);
    }
}

static void add_start_up(cJSON *head, const struct lp_report *report) {
    static const struct lp_start_up unseen;
    const struct lp_start_up *start_up = lp_longest_start_up(&report->stalls);
    cJSON *item = lp_json_add(head, "startup", object());
    if (!start_up) start_up = &unseen;
    lp_json_integer(item, "duration_ns", start_up->duration_ns);
    add_parts(item, &report->model.names, &start_up->parts);
}

static void add_jit_time(cJSON *item, struct lp_jit_time time) {
    lp_json_integer(item, "compiled_ns", time.compiled_ns);
    lp_json_integer(item, "interpreted_ns", time.interpreted_ns);
}

static void add_jit(cJSON *head, const struct lp_report *report) {
    cJSON *jit = lp_json_add(head, "jit", object());
    add_jit_time(jit, report->jit.time);
    lp_json_integer(jit, "flushes", report->jit.flushes);
    cJSON *aborts = lp_json_add(jit, "aborts", cJSON_CreateArray());
    LP_EACH (abort, report->jit.aborts) {
        cJSON *item = lp_json_add(aborts, NULL, object());
        lp_json_add(item, "function",
                    lp_function_json(&report->model.names, abort->function, abort->line));
        lp_json_text(item, "reason", lp_abort_text(abort->reason));
        add_jit_time(item, abort->time);
    }
}

static void write_run(const struct lp_report *report, FILE *out) {
    const struct lp_model *model = &report->model;
    const struct lp_run *run = &model->run;
    cJSON *head = object();
    lp_json_integer(head, "version", REPORT_VERSION);
    cJSON *command = lp_json_add(head, "command", cJSON_CreateArray());
    LP_EACH (word, run->command) lp_json_text(command, NULL, *word);
    lp_json_text(head, "host", run->host ? run->host : "");
    lp_json_integer(head, "begin_ns", model->window.begin);
    lp_json_integer(head, "duration_ns", model->window.end - model->window.begin);
    lp_json_add(head, "complete", cJSON_CreateBool(run->complete));
    if (run->has_status && WIFEXITED(run->wait_status))
        lp_json_integer(head, "exit_status", WEXITSTATUS(run->wait_status));
    if (run->has_status && WIFSIGNALED(run->wait_status))
        lp_json_integer(head, "signal", WTERMSIG(run->wait_status));
    lp_json_integer(head, "events", model->events);
    lp_json_integer(head, "lost_events", run->lost);
    lp_json_integer(head, "folded_resumes", run->folded);
    lp_json_integer(head, "late_events", run->late);
    lp_json_text(head, "scheduler", run->scheduler == LP_SCHEDULER_PERF ? "perf" : "proc");
    lp_json_add(head, "stalls_judged", cJSON_CreateBool(lp_stalls_were_judged(&report->stalls)));
    add_samples(head, report);
    add_frames(head, lp_report_game_frames(report));
    add_start_up(head, report);
    add_jit(head, report);
    lp_json_add_memory(head, report);
    if (run->counts_instructions) {
        lp_json_integer(head, "instructions", report->functions.instructions);
        lp_json_add(head, "instructions_exact", cJSON_CreateBool(!run->miscount && !run->lost));
    }
    cJSON *warnings = lp_json_add(head, "warnings", cJSON_CreateArray());
    LP_EACH (warning, run->warnings) lp_json_text(warnings, NULL, *warning);
    for (cJSON *member = head->child; member; member = member->next) {
        fprintf(out, "%s\"%s\":", member == head->child ? "{" : ",\n", member->string);
        print(out, member);
    }
    cJSON_Delete(head);
}

static void write_runtimes(const struct lp_report *report, struct list *list) {
    static const char *const routes[] = {"no", "interposed", "patched"};
    LP_EACH (runtime, report->model.run.runtimes) {
        cJSON *item = object();
        lp_json_integer(item, "pid", (uint32_t)runtime->pid);
        lp_json_text(item, "version", runtime->version);
        lp_json_text(item, "hooked", routes[runtime->route]);
        lp_json_text(item, "file", runtime->file);
        put(list, item);
    }
}

static void write_threads(const struct lp_report *report, struct list *list) {
    LP_EACH (thread, report->totals.threads) {
        cJSON *item = object();
        lp_json_integer(item, "pid", (uint32_t)thread->pid);
        lp_json_integer(item, "tid", (uint32_t)thread->tid);
        lp_json_text(item, "name", thread->name);
        lp_json_integer(item, "begin_ns", thread->begin);
        lp_json_integer(item, "lifetime_ns", thread->end - thread->begin);
        add_states(item, thread->state_ns);
        put(list, item);
    }
}

static void write_coroutines(const struct lp_report *report, struct list *list) {
    const struct lp_names *names = &report->model.names;
    LP_EACH (group, report->totals.groups) {
        cJSON *item = object();
        lp_json_text(item, "name", lp_function_name(names, group->shown_as));
        lp_json_add(item, "body", function_json(names, group->body));
        lp_json_integer(item, "count", group->count);
        lp_json_integer(item, "resumes", group->resumes);
        lp_json_integer(item, "failed", group->failed);
        lp_json_integer(item, "unfinished", group->unfinished);
        lp_json_integer(item, "longest_slice_ns", group->longest_slice_ns);
        lp_json_integer(item, "lifetime_ns", group->lifetime_ns);
        add_states(item, group->state_ns);
        add_instructions(report, item, "instructions", group->instructions);
        put(list, item);
    }
}

static void write_tasks(const struct lp_report *report, struct list *list) {
    LP_EACH (task, report->tasks.tasks) {
        cJSON *item = object();
        lp_json_add(item, "function", function_json(&report->model.names, task->function));
        lp_json_integer(item, "count", task->count);
        lp_json_integer(item, "cpu_ns", task->cpu_ns);
        lp_json_integer(item, "blocking_ns", task->blocking_ns);
        lp_json_integer(item, "suspended_ns", task->suspended_ns);
        add_latency(item, "latency", task->latency);
        put(list, item);
    }
}

static void write_suspensions(const struct lp_report *report, struct list *list) {
    LP_EACH (suspension, report->totals.suspensions) {
        cJSON *item = object();
        lp_json_add(item, "stack", lp_stack_json(&report->model.names, suspension->stack));
        add_tally(item, suspension->tally);
        lp_json_integer(item, "pending", suspension->pending);
        lp_json_integer(item, "oldest_ns", suspension->oldest_ns);
        put(list, item);
    }
}

static void write_waits(const struct lp_report *report, struct list *list) {
    LP_EACH (wait, report->totals.waits) {
        cJSON *item = object();
        lp_json_text(item, "call", wait->call);
        lp_json_text(item, "target", wait->target);
        lp_json_text(item, "state", lp_states[lp_state_of_call(wait->kind)].name);
        lp_json_add(item, "stack", lp_stack_json(&report->model.names, wait->stack));
        add_tally(item, wait->tally);
        put(list, item);
    }
}

static void write_functions(const struct lp_report *report, struct list *list) {
    LP_EACH (total, report->functions.functions) {
        cJSON *item = object();
        lp_json_add(item, "function", function_json(&report->model.names, total->function));
        lp_json_integer(item, "self_ns", total->self_ns);
        lp_json_integer(item, "total_ns", total->total_ns);
        lp_json_integer(item, "estimated_ns", total->estimated_ns);
        if (report->jit.stacks.count)
            add_jit_time(item, lp_jit_time_of(&report->jit, total->function));
        add_instructions(report, item, "instructions", total->self_instructions);
        add_instructions(report, item, "total_instructions", total->total_instructions);
        if (report->functions.calls) lp_json_integer(item, "calls", total->calls);
        put(list, item);
    }
}

static void write_lines(const struct lp_report *report, struct list *list) {
    const struct lp_names *names = &report->model.names;
    struct lp_spots spots =
        lp_rank_spots((struct lp_angle){&report->cpu.profile, .by = LP_BY_LINE});
    LP_EACH (spot, spots) {
        const struct lp_frame *frame = lp_frame_of(names, spot->stack);
        if (!lp_is_lua(lp_function_of(names, frame->function))) continue;
        cJSON *item = object();
        lp_json_add(item, "function", lp_function_json(names, frame->function, frame->line));
        lp_json_integer(item, "self_ns", spot->self.all);
        lp_json_integer(item, "total_ns", spot->total.all);
        lp_json_integer(item, "estimated_ns", spot->self.estimated);
        put(list, item);
    }
    free(spots.items);
}

/* The frames that `functions` lacks: machine code, and remarks on what the interpreter did. */
static void write_native(const struct lp_report *report, struct list *list) {
    const struct lp_names *names = &report->model.names;
    struct lp_spots spots = lp_rank_spots((struct lp_angle){
        &report->cpu.profile, NULL, LP_MAX(report->detail, LP_NATIVE_FRAMES), LP_BY_FUNCTION});
    struct lp_map listed = {0};
    LP_EACH (total, report->functions.functions) lp_map_put(&listed, total->function, true);
    LP_EACH (spot, spots) {
        uint32_t id = lp_frame_of(names, spot->stack)->function;
        const struct lp_function *function = lp_function_of(names, id);
        if (function->origin < LP_FROM_NOWHERE || lp_map_get(&listed, id)) continue;
        cJSON *item = object();
        lp_json_text(item, "name", lp_function_name(names, id));
        lp_json_text(item, "object", lp_text_of(names, function->file));
        lp_json_integer(item, "self_ns", spot->self.all);
        lp_json_integer(item, "total_ns", spot->total.all);
        put(list, item);
    }
    lp_map_free(&listed);
    free(spots.items);
}

static void add_slowness(cJSON *item, const struct lp_names *names, const struct lp_finding *slow) {
    lp_json_add(item, "task", function_json(names, slow->task));
    lp_json_text(item, "cause", lp_part_kind_name(slow->cause));
    lp_json_integer(item, "requests", slow->started);
    lp_json_integer(item, "p50_ns", slow->usual_ns);
    lp_json_integer(item, "extra_ns", slow->extra_ns);
}

static void write_findings(const struct lp_report *report, struct list *list) {
    LP_EACH (finding, report->findings.list) {
        cJSON *item = object();
        lp_json_text(item, "kind", lp_finding_kind_name(finding->kind));
        add_stack(item, &report->model.names, finding->stack, finding->estimated);
        add_tally(item, finding->tally);
        lp_json_integer(item, "begin_ns", finding->begin);
        lp_json_integer(item, "end_ns", finding->end);
        lp_json_text(item, "call", finding->call ? finding->call : "");
        lp_json_text(item, "target", finding->target ? finding->target : "");
        if (finding->kind == LP_FOUND_LEAK) {
            lp_json_add(item, "confirmed", cJSON_CreateBool(finding->confirmed));
            lp_json_add(item, "per_second", cJSON_CreateNumber(finding->per_second));
            lp_json_integer(item, "started", finding->started);
            lp_json_integer(item, "ended", finding->ended);
        } else if (finding->kind == LP_FOUND_SLOW) {
            add_slowness(item, &report->model.names, finding);
        } else if (lp_is_stall(finding)) {
            lp_json_add(item, "ongoing", cJSON_CreateBool(finding->is_ongoing));
        } else if (finding->share > 0) {
            lp_json_add(item, "share", cJSON_CreateNumber(finding->share));
        }
        if (finding->message) {
            lp_json_text(item, "message", finding->message);
            lp_json_add(item, "messages_differ", cJSON_CreateBool(finding->messages_differ));
        }
        lp_json_add_memory_finding(item, report, finding);
        add_parts(item, &report->model.names, &finding->parts);
        put(list, item);
    }
}

static void write_endings(const struct lp_report *report, struct list *list) {
    LP_EACH (cause, report->failures.causes) {
        if (lp_is_fault(cause)) continue;
        cJSON *item = object();
        lp_json_text(item, "kind",
                     cause->kind == LP_FAILURE_PASSED_ON ? "passed_on" : "on_purpose");
        add_stack(item, &report->model.names, cause->stack, false);
        lp_json_integer(item, "count", cause->count);
        lp_json_text(item, "message", cause->message ? cause->message : "");
        put(list, item);
    }
}

static void write_vms(const struct lp_report *report, struct list *list) {
    LP_EACH (vm, report->owners.vms) put(list, lp_vm_json(&report->model.names, vm));
}

static void write_handlers(const struct lp_report *report, struct list *list) {
    LP_EACH (handler, report->owners.handlers)
        put(list, lp_handler_json(&report->model.names, handler));
}

static void write_loops(const struct lp_report *report, struct list *list) {
    LP_EACH (loop, report->stalls.loops) {
        const struct lp_latency *lag = &loop->figures.turns;
        if (!loop->figures.has_loop) continue;
        cJSON *item = object();
        lp_json_integer(item, "pid", (uint32_t)loop->pid);
        lp_json_integer(item, "tid", (uint32_t)loop->tid);
        add_latency(item, "turns", lag);
        put(list, item);
    }
}

static void write_modules(const struct lp_report *report, struct list *list) {
    LP_EACH (module, report->modules.list) {
        cJSON *item = object();
        lp_json_text(item, "name", module->name);
        lp_json_integer(item, "total_ns", module->total_ns);
        lp_json_integer(item, "self_ns", module->self_ns);
        put(list, item);
    }
}

static void write_counters(const struct lp_report *report, struct list *list) {
    LP_EACH (counter, report->annotations.counters) {
        cJSON *item = object();
        lp_json_text(item, "name", counter->name);
        lp_json_add(item, "last", cJSON_CreateNumber(counter->last));
        lp_json_add(item, "min", cJSON_CreateNumber(counter->min));
        lp_json_add(item, "max", cJSON_CreateNumber(counter->max));
        put(list, item);
    }
}

static void write_zones(const struct lp_report *report, struct list *list) {
    const struct lp_names *names = &report->model.names;
    LP_EACH (zone, report->zones.list) {
        cJSON *item = object(), *path = lp_json_add(item, "path", cJSON_CreateArray());
        uint32_t steps[LP_MAX_DEPTH];
        for (size_t depth = lp_stack_path(names, zone->path, steps); depth--;)
            lp_json_text(path, NULL, lp_zone_name(names, steps[depth]));
        lp_json_integer(item, "count", zone->wall.count);
        lp_json_integer(item, "wall_ns", zone->wall.total_ns);
        lp_json_integer(item, "cpu_ns", zone->cpu_ns);
        lp_json_integer(item, "max_ns", zone->wall.max_ns);
        add_latency(item, "latency", &zone->latency);
        lp_json_integer(item, "failed", zone->endings[LP_ZONE_FAILED]);
        lp_json_integer(item, "unbalanced", zone->endings[LP_ZONE_UNBALANCED]);
        lp_json_integer(item, "unfinished",
                        zone->endings[LP_ZONE_OUTLIVED] + zone->endings[LP_ZONE_CUT]);
        lp_json_add(item, "gpu", cJSON_CreateBool(zone->on_gpu));
        put(list, item);
    }
}

static void write_log(const struct lp_report *report, struct list *list) {
    LP_EACH (line, report->annotations.log) {
        cJSON *item = object();
        lp_json_integer(item, "time_ns", line->time);
        lp_json_text(item, "text", line->text);
        lp_json_integer(item, "pid", (uint32_t)line->pid);
        lp_json_integer(item, "tid", (uint32_t)line->tid);
        if (line->coroutine) lp_json_integer(item, "coroutine", line->coroutine);
        put(list, item);
    }
}

void lp_report_write_json(const struct lp_report *report, FILE *out) {
    static const struct {
        const char *name;
        void (*write)(const struct lp_report *, struct list *);
    } lists[] = {{"runtimes", write_runtimes},       {"threads", write_threads},
                 {"coroutines", write_coroutines},   {"tasks", write_tasks},
                 {"suspensions", write_suspensions}, {"waits", write_waits},
                 {"functions", write_functions},     {"lines", write_lines},
                 {"native", write_native},           {"findings", write_findings},
                 {"endings", write_endings},         {"vms", write_vms},
                 {"handlers", write_handlers},       {"loops", write_loops},
                 {"modules", write_modules},         {"zones", write_zones},
                 {"counters", write_counters},       {"log", write_log}};
    write_run(report, out);
    for (size_t i = 0; i < LP_COUNT(lists); i++) {
        struct list list = begin_list(out, lists[i].name);
        lists[i].write(report, &list);
        fputs("]", out);
    }
    fputs(",\n\"allocations\":", out);
    lp_json_write_allocations(report, out);
    fputs("}\n", out);
}
