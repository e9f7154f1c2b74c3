#include "src/export/trace_events.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/lens.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MICROSECONDS "%" PRIu64 ".%03u"
#define IN_MICROSECONDS(ns) (ns) / 1000, (unsigned)((ns) % 1000)

void lp_trace_text(cJSON *object, const char *key, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    lp_json_text(object, key, clean);
    free(clean);
}

/* Chrome knows its own events, such as Paint and firstPaint, by name alone, and refuses a trace in
 * which one lacks its arguments. A space at the end of any name of that shape does not show. */
char *lp_trace_given_name(const char *name) {
    size_t word = strspn(name, CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789:.");
    return lp_format("%s%s", name, !name[word] && strpbrk(name, CAPITALS) ? " " : "");
}

cJSON *lp_trace_event(const char *phase, const char *name, struct lp_trace_track track) {
    cJSON *event = lp_must(cJSON_CreateObject());
    lp_json_text(event, "ph", phase);
    lp_trace_text(event, "name", name);
    lp_json_text(event, "cat", phase[0] == 'M' ? "__metadata" : "luaprof");
    lp_json_integer(event, "pid", (uint32_t)track.pid);
    lp_json_integer(event, "tid", track.tid);
    return event;
}

void lp_trace_write(FILE *out, cJSON *event, uint64_t time) {
    char *text = lp_must(cJSON_PrintUnformatted(event));
    fprintf(out, ",\n{\"ts\":" MICROSECONDS ",%s", IN_MICROSECONDS(time), text + 1);
    cJSON_free(text);
    cJSON_Delete(event);
}

void lp_trace_name(FILE *out, const char *kind, struct lp_trace_track track, const char *name) {
    if (ferror_unlocked(out)) return;
    cJSON *event = lp_trace_event("M", kind, track);
    lp_trace_text(lp_json_add(event, "args", cJSON_CreateObject()), "name", name);
    lp_trace_write(out, event, 0);
}

void lp_trace_instant(FILE *out, struct lp_trace_track track, uint64_t time, const char *name,
                      const char *key, const char *text) {
    if (ferror_unlocked(out)) return;
    cJSON *event = lp_trace_event("I", name, track);
    lp_json_text(event, "s", "t"); /* its scope is the track */
    cJSON *arguments = lp_json_add(event, "args", cJSON_CreateObject());
    if (key) lp_trace_text(arguments, key, text);
    lp_trace_write(out, event, time);
}

void lp_trace_edge(FILE *out, struct lp_trace_track track, struct lp_trace_edge edge) {
    if (ferror_unlocked(out)) return;
    fprintf(out,
            ",\n{\"ts\":" MICROSECONDS ",\"ph\":\"%c\",\"name\":%s,\"cat\":\"luaprof\","
            "\"pid\":%" PRIu32 ",\"tid\":%" PRIu64 ",\"args\":%s",
            IN_MICROSECONDS(edge.time), edge.phase, edge.name, (uint32_t)track.pid, track.tid,
            edge.arguments);
    if (edge.cpu_ns) fprintf(out, ",\"tts\":" MICROSECONDS, IN_MICROSECONDS(*edge.cpu_ns));
    fputc('}', out);
}

char *lp_trace_thread_name(const struct lp_thread *thread) {
    return lp_copy(thread->name[0] ? thread->name : "thread");
}

char *lp_trace_coroutine_name(const struct lp_names *names, const struct lp_coroutine *coroutine) {
    char *body = lp_function_label(names, lp_shown_as(names, coroutine));
    char *name = lp_format("%s co%" PRIu64, body, coroutine->number);
    free(body);
    return name;
}
