/* trace_events.h: writes single events of Chrome trace JSON. Each follows another, and a comma.
 * Once the stream has failed, they spare themselves the work. */
#ifndef LP_EXPORT_TRACE_EVENTS_H
#define LP_EXPORT_TRACE_EVENTS_H

#include "src/base/json.h"
#include "src/model/model.h"

/* The format knows only threads, so other tracks get ids above any that the kernel gives. */
#define LP_FIRST_SPARE_ID 10000000

struct lp_trace_track {
    uint64_t tid;
    int32_t pid;
};

/* Adds text that is fit for a terminal, which the output may be. */
void lp_trace_text(cJSON *object, const char *key, const char *text);

/* A name of the program's, in a form that no reader takes for one of its own events. For the
 * caller to free. */
char *lp_trace_given_name(const char *name);

cJSON *lp_trace_event(const char *phase, const char *name, struct lp_trace_track track);

/* Writes the event, and deletes it. */
void lp_trace_write(FILE *out, cJSON *event, uint64_t time);

/* `kind` is "thread_name" or "process_name". */
void lp_trace_name(FILE *out, const char *kind, struct lp_trace_track track, const char *name);

/* With a `key`, the text is its one argument. */
void lp_trace_instant(FILE *out, struct lp_trace_track track, uint64_t time, const char *name,
                      const char *key, const char *text);

/* A slice is a begin and an end, not one event with a duration: readers add that in floating
 * point, and then find that slices which touch overlap. speedscope pairs the two by name and
 * arguments. */
struct lp_trace_edge {
    char phase; /* 'B' or 'E' */
    uint64_t time;
    const char *name, *arguments; /* as JSON */
    const uint64_t *cpu_ns;       /* the track's CPU clock; may be NULL */
};

void lp_trace_edge(FILE *out, struct lp_trace_track track, struct lp_trace_edge edge);

/* The caller frees these. */
char *lp_trace_thread_name(const struct lp_thread *thread);
char *lp_trace_coroutine_name(const struct lp_names *names, const struct lp_coroutine *coroutine);

#endif
