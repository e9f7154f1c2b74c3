#include "src/model/run.h"

#include <stdio.h>
#include <string.h>

#define MAX_WARNINGS 64
#define MAX_RUNTIMES 4096 /* a server may fork without end */

static void add_warning(struct lp_run *run, const char *text) {
    LP_EACH (known, run->warnings)
        if (strcmp(*known, text) == 0) return;
    if (run->warnings.count > MAX_WARNINGS) return;
    if (run->warnings.count == MAX_WARNINGS) text = "Further warnings are left out.";
    *LP_APPEND(run->warnings) = lp_copy(text);
}

void lp_run_warn(struct lp_run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments);
    va_end(arguments);
    add_warning(run, text);
    free(text);
}

static void on_runtime(struct lp_run *run, const struct lp_event *event) {
    char *version = lp_copy(event->text), *file = strchrnul(version, '\n');
    if (*file) *file++ = '\0';
    struct lp_run_runtime runtime = {
        (int32_t)event->value, event->extra <= LP_ROUTE_PATCHED ? event->extra : LP_ROUTE_NONE,
        version, file, event->time};
    bool skip = run->runtimes.count == MAX_RUNTIMES;
    LP_EACH (known, run->runtimes)
        skip |= known->pid == runtime.pid && known->route == runtime.route &&
                !strcmp(known->version, version) && !strcmp(known->file, file);
    if (skip)
        free(version);
    else
        *LP_APPEND(run->runtimes) = runtime;
}

/* Only an attachment sets its start a second time. */
static void on_begin(struct lp_run *run, const struct lp_event *event) {
    run->hides_births |= run->host && event->value != run->wall_start;
    run->wall_start = event->value;
    free(run->host);
    run->host = lp_copy(event->text);
}

static void on_argument(struct lp_run *run, const struct lp_event *event) {
    if (event->value == run->command.count) *LP_APPEND(run->command) = lp_copy(event->text);
}

static void on_scheduler(struct lp_run *run, const struct lp_event *event) {
    run->scheduler = event->value ? LP_SCHEDULER_PERF : LP_SCHEDULER_PROC;
}

static void on_sampling(struct lp_run *run, const struct lp_event *event) {
    run->rate = event->value;
}

static void on_memory_rate(struct lp_run *run, const struct lp_event *event) {
    run->measures_memory = true;
    run->memory_rate = event->value;
}

static void on_memory_gap(struct lp_run *run, const struct lp_event *event) {
    run->memory_gaps |= (unsigned)event->value;
}

static void on_warning(struct lp_run *run, const struct lp_event *event) {
    add_warning(run, event->text);
}

static void on_lost(struct lp_run *run, const struct lp_event *event) {
    run->lost += event->value;
    run->late += event->extra;
}

static void on_counting(struct lp_run *run, const struct lp_event *event) {
    run->counts_instructions = true;
    if (!run->miscount && event->text[0]) run->miscount = lp_copy(event->text);
}

static void on_blind_spot(struct lp_run *run, const struct lp_event *event) {
    if (!run->blind_spot) run->blind_spot = lp_copy(event->text);
}

static void on_end(struct lp_run *run, const struct lp_event *event) {
    run->complete = true;
    run->has_status = event->value != 0;
    run->wait_status = (int)((event->value - 1) & 0xffff);
}

void lp_run_apply(struct lp_run *run, const struct lp_event *event) {
    static void (*const appliers[LP_EVENT_COUNT])(struct lp_run *, const struct lp_event *) = {
#define LP_FACT(name, fields, applier) [LP_EVENT_##name] = on_##applier,
#define LP_EVENT(name, fields, applier)
#include "src/wire/events.def"
    };
    if (appliers[event->kind]) appliers[event->kind](run, event);
}

void lp_run_snapshot(const struct lp_run *run, uint64_t time, struct lp_sink *sink) {
    sink->put(sink, &(struct lp_event){time, LP_EVENT_BEGIN, .value = run->wall_start,
                                       .text = run->host ? run->host : ""});
    for (size_t i = 0; i < run->command.count; i++)
        sink->put(sink, &(struct lp_event){time, LP_EVENT_ARGUMENT, .value = i,
                                           .text = run->command.items[i]});
    sink->put(sink, &(struct lp_event){time, LP_EVENT_SCHEDULER, .value = run->scheduler});
    sink->put(sink, &(struct lp_event){time, LP_EVENT_SAMPLING, .value = run->rate});
    if (run->measures_memory)
        sink->put(sink, &(struct lp_event){time, LP_EVENT_MEMORY_RATE, .value = run->memory_rate});
    if (run->memory_gaps)
        sink->put(sink, &(struct lp_event){time, LP_EVENT_MEMORY_GAP, .value = run->memory_gaps});
    if (run->counts_instructions)
        sink->put(sink, &(struct lp_event){time, LP_EVENT_COUNTING,
                                           .text = run->miscount ? run->miscount : ""});
    if (run->blind_spot)
        sink->put(sink, &(struct lp_event){time, LP_EVENT_BLIND_SPOT, .text = run->blind_spot});
    LP_EACH (runtime, run->runtimes) {
        char *text = lp_format("%s\n%s", runtime->version, runtime->file);
        sink->put(sink, &(struct lp_event){time, LP_EVENT_RUNTIME, .value = (uint32_t)runtime->pid,
                                           .extra = runtime->route, .text = text});
        free(text);
    }
    LP_EACH (warning, run->warnings)
        sink->put(sink, &(struct lp_event){time, LP_EVENT_WARNING, .text = *warning});
}

bool lp_run_misses_lua(const struct lp_run *run) {
    LP_EACH (runtime, run->runtimes) {
        bool is_hooked = runtime->route;
        for (size_t i = 0; !is_hooked && i < run->runtimes.count; i++) {
            const struct lp_run_runtime *other = &run->runtimes.items[i];
            is_hooked = other->route && other->pid == runtime->pid &&
                        !strcmp(other->version, runtime->version);
        }
        if (!is_hooked) return true;
    }
    return run->blind_spot != NULL;
}

char *lp_run_command_line(const struct lp_run *run) {
    size_t size = 1;
    LP_EACH (word, run->command) size += strlen(*word) + 1;
    char *line = lp_alloc(size), *out = line;
    LP_EACH (word, run->command) out = stpcpy(out > line ? stpcpy(out, " ") : out, *word);
    return line;
}

void lp_run_free(struct lp_run *run) {
    LP_EACH (word, run->command) free(*word);
    LP_EACH (runtime, run->runtimes) free(runtime->version); /* `file` is part of it */
    LP_EACH (warning, run->warnings) free(*warning);
    free(run->command.items);
    free(run->runtimes.items);
    free(run->warnings.items);
    free(run->miscount);
    free(run->blind_spot);
    free(run->host);
}
