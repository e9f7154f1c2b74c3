#include "src/report/failures.h"

#include <string.h>

#include "src/base/text.h"
#include "src/source/messages.h"

#define MOST_CAUSES 10000 /* further errors at one stack have one cause */

static struct lp_failure_cause *cause_of(struct lp_failures *failures,
                                         const struct lp_coroutine *coroutine,
                                         const struct lp_event *event) {
    const struct lp_model *model = failures->observer.model;
    enum lp_failure kind = event->value < LP_FAILURE_SAME_OBJECT ? event->value : LP_FAILURE_FAULT;
    uint64_t place = lp_mix(lp_pair(event->stack, kind), 0), key = lp_mix(place, event->extra);
    if (!lp_map_get(&failures->index, key) && failures->causes.count >= MOST_CAUSES) key = place;
    if (!lp_map_get(&failures->index, key)) {
        *LP_APPEND(failures->causes) = (struct lp_failure_cause){
            event->stack, kind, .begin = LP_MAX(coroutine->slice_begin, model->window.begin),
            .end = model->now};
        lp_map_put(&failures->index, key, (uint32_t)failures->causes.count);
    }
    return &failures->causes.items[lp_map_get(&failures->index, key) - 1];
}

static void on_failure(struct lp_observer *observer, const struct lp_thread *thread,
                       const struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread;
    if (event->kind != LP_EVENT_FAILURE) return;
    struct lp_failure_cause *cause = cause_of((struct lp_failures *)observer, coroutine, event);
    cause->count++;
    cause->same_objects += event->value == LP_FAILURE_SAME_OBJECT;
    cause->last = observer->model->now;
    if (!event->text[0]) return;
    if (!cause->message) cause->message = lp_copy(event->text);
    cause->messages_differ |= strcmp(cause->message, event->text) != 0;
}

void lp_failures_init(struct lp_failures *failures, struct lp_model *model) {
    *failures = (struct lp_failures){.observer = {.told = on_failure}};
    lp_model_observe(model, &failures->observer);
}

void lp_failures_find(const struct lp_failures *failures, struct lp_findings *findings) {
    LP_EACH (cause, failures->causes)
        if (lp_is_fault(cause))
            lp_findings_add(findings, (struct lp_finding){
                                          LP_FOUND_ERROR,
                                          (uint64_t)(cause - failures->causes.items),
                                          {cause->count},
                                          .stack = cause->stack,
                                          .begin = cause->begin,
                                          .end = cause->end,
                                          .message = lp_copy(cause->message ? cause->message : ""),
                                          .messages_differ = cause->messages_differ,
                                      });
}

char *lp_message_label(struct lp_lens *lens, uint32_t stack, const char *message) {
    struct lp_message_parts parts = lp_message_parts(message);
    const char *after_first = strstr(message, ": ");
    if (!message[0]) return lp_copy("(no message)");
    if (parts.line && parts.line == lp_frame_of(lens->names, lp_lead_frame(lens, stack))->line)
        message = message[0] == '[' ? parts.words : after_first + 2;
    if (message[0] == '/' && parts.line) {
        const char *slash = memrchr(message, '/', strcspn(message, ":"));
        message = slash + 1;
    }
    message += strspn(message, " \t\r\n");
    return lp_format("%.*s", (int)strcspn(message, "\n"), message);
}

char *lp_endings_text(const struct lp_failures *failures, struct lp_lens *lens) {
    const struct lp_failure_cause *most = NULL;
    uint64_t count = 0;
    LP_EACH (cause, failures->causes) {
        if (lp_is_fault(cause) || cause->kind == LP_FAILURE_PASSED_ON) continue;
        count += cause->count;
        if (!most || cause->count > most->count) most = cause;
    }
    if (!most) return NULL;
    char *value = lp_message_label(lens, most->stack, most->message ? most->message : "");
    char *place = lp_stack_label(lens->names, lens, most->stack, 1);
    char *text = lp_format("%s ended on purpose%s by raising %s in %s", lp_show_count(count).text,
                           most->count == count ? "" : ", most", value, place);
    free(place);
    free(value);
    return text;
}

uint64_t lp_failures_count(const struct lp_failures *failures) {
    uint64_t count = 0;
    LP_EACH (cause, failures->causes) count += cause->count;
    return count;
}

void lp_failures_release(struct lp_failures *failures) {
    LP_EACH (cause, failures->causes) free(cause->message);
    free(failures->causes.items);
    lp_map_free(&failures->index);
}
