#include "src/report/routers.h"

#include <string.h>

#define SEVERAL UINT32_MAX
#define LINES_OF_A_CHOICE 2 /* between an `if` and the call that it chooses, at most */
#define KEY_DEPTH 3         /* functions of the user's below a task */

/* Each is also a rank. */
enum router_sign { NONE, BY_NAME = LP_ROUTED_BY_NAME, BY_TEXT, BY_VALUE, BY_TAIL_CALL };

/* The frames of the user's from a task's inwards. */
struct user_frames {
    uint32_t frames[LP_MAX_DEPTH];
    size_t count;
};

static uint32_t function_at(const struct lp_routers *routers, uint32_t frame) {
    return lp_frame_of(routers->lens->names, frame)->function;
}

static void fill_chain(struct lp_routers *routers, struct user_frames *chain, uint32_t task,
                       uint32_t stack) {
    uint32_t path[LP_MAX_DEPTH];
    size_t depth = lp_stack_path(routers->lens->names, stack, path), outermost = depth;
    while (outermost && function_at(routers, path[outermost - 1]) != task) outermost--;
    chain->count = 0;
    for (size_t at = outermost ? outermost : depth; at--;)
        if (lp_is_users(routers->lens, function_at(routers, path[at])))
            chain->frames[chain->count++] = path[at];
}

/* Notes a call, and returns whether that caller has several callees. */
static bool note(struct lp_routers *routers, enum router_sign evidence, uint32_t caller,
                 uint32_t callee) {
    uint64_t key = lp_pair(evidence, caller);
    uint32_t known = lp_map_get(&routers->callees, key);
    if (known == SEVERAL || known == callee) return known == SEVERAL;
    lp_map_put(&routers->callees, key, known ? SEVERAL : callee);
    routers->version += known != 0;
    return known != 0;
}

static bool compares_text(const char *line) {
    static const char *const signs[] = {"== \"", "== '", "==\"", "=='", ":match", ":find"};
    for (size_t i = 0; i < LP_COUNT(signs); i++)
        if (strstr(line, "if ") && strstr(line, signs[i])) return true;
    return false;
}

/* A further branch that compares with anything, as in `elseif op == SET`. */
static bool is_further_case(const char *line) {
    return strncmp(line + strspn(line, " \t"), "elseif ", 7) == 0 && strstr(line, "==");
}

/* The last branch of such a choice is a plain `else`. */
static bool is_chosen_by_text(const struct lp_names *names, uint32_t frame) {
    int32_t reach = LINES_OF_A_CHOICE;
    if (is_further_case(lp_source_at(names, frame, 1))) return true;
    for (int32_t back = 0; back <= reach; back++) {
        const char *line = lp_source_at(names, frame, -back);
        line += strspn(line, " \t");
        if (back && (strncmp(line, "end", 3) == 0 || strstr(line, " end"))) return false;
        if (compares_text(line) || is_further_case(line)) return true;
        if (strncmp(line, "else", 4) == 0) reach = LP_CONTEXT_LINES;
    }
    return false;
}

/* A function without a name of its own goes by the variable through which it was called. */
static bool is_called_by_value(const struct lp_names *names, uint32_t frame, uint32_t callee) {
    static const char *const variables[] = {"handler", "job", "task", "fn", "func", "f", "cb"};
    for (size_t i = 0; i < LP_COUNT(variables); i++)
        if (strcmp(lp_function_name(names, callee), variables[i]) == 0) return true;
    return !lp_mentions(names, frame, callee);
}

static enum router_sign evidence_at(struct lp_routers *routers, uint32_t frame, uint32_t callee) {
    static const char *const router_words[] = {"rout", "dispatch", NULL};
    const struct lp_names *names = routers->lens->names;
    uint32_t function = function_at(routers, frame);
    if (callee == function) return NONE;
    if (is_called_by_value(names, frame, callee) && note(routers, BY_VALUE, frame, callee)) {
        note(routers, NONE, function, callee); /* so that its other calls are no handlers */
        return BY_VALUE;
    }
    if (is_chosen_by_text(names, frame) && note(routers, BY_TEXT, function, callee)) return BY_TEXT;
    bool has_better = lp_map_get(&routers->callees, lp_pair(NONE, function)) ||
                      lp_map_get(&routers->callees, lp_pair(BY_TEXT, function)) == SEVERAL;
    return !has_better && lp_has_word(lp_function_name(names, function), router_words) &&
                   note(routers, BY_NAME, function, callee)
               ? BY_NAME
               : NONE;
}

/* A body that ends in `return handlers[path]()` is gone from the stack. If it yields
 * before that, its tail calls are taken for last steps. */
static bool is_left_by_router(struct lp_routers *routers, uint32_t task,
                              const struct user_frames *chain, bool is_sample) {
    uint32_t outermost = function_at(routers, chain->frames[0]);
    uint64_t stays = lp_pair(BY_TAIL_CALL + 1, task);
    if (outermost != task)
        return note(routers, BY_TAIL_CALL, task, outermost) &&
               !lp_map_get(&routers->callees, stays);
    if (!is_sample && !lp_map_get(&routers->callees, stays)) {
        lp_map_put(&routers->callees, stays, 1);
        routers->version++;
    }
    return false;
}

static uint32_t key_of(struct lp_routers *routers, uint32_t frame) {
    const struct lp_frame *at = lp_frame_of(routers->lens->names, frame);
    uint32_t key = lp_map_get(&routers->keys, lp_pair(at->caller, at->function));
    if (!key) lp_map_put(&routers->keys, lp_pair(at->caller, at->function), key = frame);
    return key;
}

/* Below a handler only a call through a table is another router. */
static struct lp_handling follow(struct lp_routers *routers, uint32_t body, uint32_t stack,
                                 bool is_sample) {
    uint32_t task = lp_task_of(routers->lens, body, stack);
    struct lp_handling handling = {task, task, .body = body};
    struct user_frames chain;
    fill_chain(routers, &chain, task, stack);
    if (!chain.count) return handling;
    size_t found = 0;
    if (is_left_by_router(routers, task, &chain, is_sample)) handling.rank = BY_TAIL_CALL;
    for (size_t at = 1; at < chain.count; at++) {
        uint32_t caller = chain.frames[at - 1];
        if (handling.rank && !strstr(lp_source_at(routers->lens->names, caller, 0), "](")) continue;
        enum router_sign evidence =
            evidence_at(routers, caller, function_at(routers, chain.frames[at]));
        handling.rank += evidence;
        if (evidence) found = at;
    }
    if (handling.rank) handling.handler = function_at(routers, chain.frames[found]);
    handling.key =
        key_of(routers, chain.frames[handling.rank ? found : LP_MIN(KEY_DEPTH, chain.count - 1)]);
    return handling;
}

const struct lp_handling *lp_routers_work_out(struct lp_routers *routers, uint32_t body,
                                              uint32_t stack, bool is_sample) {
    struct lp_handling *known = LP_AT(routers->known, stack);
    *known = follow(routers, body, stack, is_sample);
    known->version = routers->version + 1;
    return known;
}

void lp_routers_free(struct lp_routers *routers) {
    lp_map_free(&routers->callees);
    lp_map_free(&routers->keys);
    free(routers->known.items);
}
