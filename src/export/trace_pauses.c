#include "src/export/trace_pauses.h"

#include <inttypes.h>

#include "src/export/trace_events.h"
#include "src/report/lens.h"

#define FIRST_PAUSE_ID 2100000000 /* above those of loops */
#define STACK_FRAMES 32

static struct lp_trace_track track_of(struct lp_trace_pauses *pauses,
                                      const struct lp_thread *thread) {
    bool is_new = !lp_map_get(&pauses->tracks, thread->ordinal);
    if (is_new) lp_map_put(&pauses->tracks, thread->ordinal, (uint32_t)pauses->tracks.count + 1);
    struct lp_trace_track track = {FIRST_PAUSE_ID + lp_map_get(&pauses->tracks, thread->ordinal),
                                   thread->pid};
    if (is_new) {
        char *name = lp_format("Collector of thread %" PRId32, thread->tid);
        lp_trace_name(pauses->out, "thread_name", track, name);
        free(name);
    }
    return track;
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    struct lp_trace_pauses *pauses = (struct lp_trace_pauses *)observer;
    (void)coroutine;
    if (pause->end == pause->begin || !lp_trace_keeps(pauses->detail, pause->end - pause->begin))
        return;
    struct lp_trace_track track = track_of(pauses, thread);
    cJSON *object = lp_must(cJSON_CreateObject());
    char *stack = lp_stack_label(pauses->names, NULL, pause->stack, STACK_FRAMES);
    lp_trace_text(object, "stack", stack);
    char *arguments = lp_must(cJSON_PrintUnformatted(object));
    const char *name = "\"" LP_COLLECTOR "\"";
    lp_trace_edge(pauses->out, track, (struct lp_trace_edge){'B', pause->begin, name, arguments});
    lp_trace_edge(pauses->out, track, (struct lp_trace_edge){'E', pause->end, name, arguments});
    cJSON_free(arguments);
    cJSON_Delete(object);
    free(stack);
}

void lp_trace_pauses_observe(struct lp_trace_pauses *pauses, struct lp_model *model) {
    pauses->observer = (struct lp_observer){.pause = on_pause};
    lp_model_observe(model, &pauses->observer);
}
