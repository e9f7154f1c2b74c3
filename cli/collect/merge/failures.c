#include "cli/collect/merge/failures.h"

#include "cli/collect/queue/news.h"
#include "src/source/messages.h"

#define FIRST_MESSAGES 4
#define MOST_CAUSES 65536 /* then they are forgotten */
#define COMPARED 100      /* bytes of a message; passing it on puts more before it */

struct known_cause {
    uint64_t count, next_message;
    uint64_t object;
};

/* A thread's last. */
struct last_failure {
    struct lp_failure_news news;
    uint64_t time, resumer; /* the second is an ordinal, or 0 */
};

struct lp_merged_failures {
    LP_ARRAY(struct known_cause) causes;
    struct lp_map numbers;                /* of causes, from 1 */
    LP_ARRAY(struct last_failure) latest; /* by the thread's handle */
};

static const struct lp_function *raiser_of(const struct lp_names *names, uint32_t stack) {
    return lp_function_of(names, lp_frame_of(names, stack)->function);
}

/* LuaJIT loses the place in the running function, but has put its line in the message. */
static uint32_t with_line(struct lp_names *names, uint32_t stack, int32_t line) {
    struct lp_frame frame = *lp_frame_of(names, stack);
    if (!stack || frame.line > 0 || !line || raiser_of(names, stack)->origin >= LP_FROM_C)
        return stack;
    return lp_names_stack(names, frame.caller, frame.function, line);
}

static bool passes_on(const struct lp_coroutine *coroutine, const struct lp_failure_news *news,
                      const struct last_failure *last) {
    if (last->resumer != coroutine->ordinal || last->time < coroutine->slice_begin) return false;
    if (news->failure.object && news->failure.object == last->news.failure.object) return true;
    return last->news.text[0] && memmem(news->text, strlen(news->text), last->news.text,
                                        strnlen(last->news.text, COMPARED));
}

/* docs/reference/requests.md gives the rules. */
static bool is_on_purpose(const struct lp_names *names, const struct lp_failure_news *news) {
    const struct lp_function *raiser = raiser_of(names, news->stack);
    const char *name = lp_text_of(names, raiser->name);
    enum lp_error_form form = news->failure.form;
    if (raiser->origin == LP_FROM_C && strcmp(name, "assert") == 0) return false;
    if (form == LP_ERROR_EMPTY || lp_message_only_ends(news->text)) return true;
    bool is_hosts = raiser->origin == LP_FROM_C && strcmp(name, "error") != 0;
    return is_hosts && (form == LP_ERROR_TABLE || (form == LP_ERROR_DATA && !news->failure.object));
}

static struct known_cause *cause_with(struct lp_merged_failures *failures, uint64_t key) {
    if (!lp_map_get(&failures->numbers, key)) {
        if (failures->causes.count == MOST_CAUSES) {
            failures->causes.count = 0;
            lp_map_free(&failures->numbers);
        }
        LP_APPEND(failures->causes);
        lp_map_put(&failures->numbers, key, (uint32_t)failures->causes.count);
    }
    return &failures->causes.items[lp_map_get(&failures->numbers, key) - 1];
}

static void put_failure(struct lp_merge *merge, const struct lp_coroutine *coroutine,
                        const struct lp_failure_news *news, enum lp_failure kind, uint64_t time) {
    struct lp_message_parts message = lp_message_parts(news->text);
    uint32_t stack = with_line(merge->lanes->names, news->stack, message.line);
    if (!stack) stack = coroutine->body;
    uint64_t key = lp_mix(lp_pair(stack, message.origin), lp_pair(kind, (uint32_t)coroutine->pid));
    struct known_cause *cause = cause_with(merge->failures, key);
    bool is_mute = news->failure.form == LP_ERROR_TABLE || news->failure.form == LP_ERROR_USERDATA;
    bool keeps_message = cause->count++ < FIRST_MESSAGES || time >= cause->next_message;
    if (kind == LP_FAILURE_FAULT && is_mute && cause->object == news->failure.object)
        kind = LP_FAILURE_SAME_OBJECT;
    cause->object = news->failure.object;
    if (keeps_message) cause->next_message = time + LP_SECOND;
    lp_recorder_put(merge->recorder,
                    &(struct lp_event){time, LP_EVENT_FAILURE, 0, coroutine->handle, stack, kind,
                                       message.origin, keeps_message ? news->text : ""});
}

static void take(struct lp_merge *merge, const struct lp_merged_thread *thread,
                 struct lp_failure_news *news, uint64_t time) {
    if (!merge->failures) merge->failures = lp_alloc(sizeof *merge->failures);
    struct last_failure *last = LP_AT(merge->failures->latest, thread->handle);
    uint32_t handle = lp_map_get(&thread->image->coroutines, news->failure.state);
    uint64_t resumer = 0;
    if (news->failure.form == LP_ERROR_REPEATED) {
        news->failure = last->news.failure;
        memcpy(news->text, last->news.text, sizeof news->text);
    }
    if (handle) {
        const struct lp_coroutine *all = merge->model->coroutines.items;
        resumer = all[all[handle].resumer].ordinal;
        put_failure(merge, &all[handle], news,
                    passes_on(&all[handle], news, last)        ? LP_FAILURE_PASSED_ON
                    : is_on_purpose(merge->lanes->names, news) ? LP_FAILURE_ON_PURPOSE
                                                               : LP_FAILURE_FAULT,
                    time);
    }
    *last = (struct last_failure){*news, time, resumer};
}

void lp_take_failure(struct lp_merge *merge, struct lp_merged_thread *thread,
                     const struct lp_item *item) {
    if (thread->image) take(merge, thread, lp_item_data(item), item->time);
    free(lp_item_data(item));
}

void lp_failures_free(struct lp_merge *merge) {
    if (!merge->failures) return;
    free(merge->failures->causes.items);
    free(merge->failures->latest.items);
    lp_map_free(&merge->failures->numbers);
    free(merge->failures);
}
