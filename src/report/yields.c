#include "src/report/yields.h"

#include <string.h>

#include "src/source/outline.h"

#define MOST_RELATIONS 100000
#define LONG_LIFE 4 /* one part in so many of the time for which its body was in use */
#define MANY_TRIPS                                                                                 \
    20 /* for each coroutine; more than a loop within a request is likely to make                  \
        */

static uint32_t function_at(const struct lp_lens *lens, uint32_t frame) {
    return lp_frame_of(lens->names, frame)->function;
}

static uint32_t caller_of(const struct lp_lens *lens, uint32_t frame) {
    return lp_frame_of(lens->names, frame)->caller;
}

static unsigned count_users(struct lp_lens *lens, uint32_t stack) {
    unsigned count = 0;
    for (; stack; stack = caller_of(lens, stack))
        count += lp_is_users(lens, function_at(lens, stack));
    return count;
}

static bool is_called(const struct lp_lens *lens, uint32_t frame, const char *word) {
    const char *name = lp_function_name(lens->names, function_at(lens, frame));
    return strcmp(lp_last_part((struct lp_slice){name, strlen(name)}).text, word) == 0;
}

static const char *file_at(const struct lp_lens *lens, uint32_t frame) {
    return lp_text_of(lens->names, lp_function_of(lens->names, function_at(lens, frame))->file);
}

/* OpenResty's ngx.exit ends in a tail call of its private yield, and so leaves no frame of its own.
 * Its functions that are resumed again do. */
static bool has_exited_by_tail_call(const struct lp_lens *lens, uint32_t stack) {
    const char *caller = file_at(lens, caller_of(lens, stack));
    return strcmp(lp_function_name(lens->names, function_at(lens, stack)), "coroutine._yield") ==
               0 &&
           !strstr(caller, "/ngx/") && !strstr(caller, "/resty/core/");
}

static bool ends_request(struct lp_lens *lens, uint32_t stack) {
    if (has_exited_by_tail_call(lens, stack)) return true;
    for (; stack && !lp_is_users(lens, function_at(lens, stack)); stack = caller_of(lens, stack))
        if (is_called(lens, stack, "exit") || is_called(lens, stack, "exec") ||
            is_called(lens, stack, "redirect"))
            return true;
    return false;
}

/* `function` is the caller to look at, or 0 for any of the user's. */
static bool calls_for(struct lp_lens *lens, uint32_t stack, uint32_t function,
                      enum lp_purpose purpose) {
    for (uint32_t caller; stack && (caller = caller_of(lens, stack)); stack = caller)
        if (lp_is_users(lens, function_at(lens, caller)) &&
            (!function || function_at(lens, caller) == function) &&
            lp_purpose_of(lens, caller, stack) == purpose)
            return true;
    return false;
}

static bool is_sleeping(struct lp_lens *lens, uint32_t stack) {
    static const char *const words[] = {"sleep", "msleep", "delay", NULL};
    for (; stack; stack = lp_frame_of(lens->names, stack)->caller)
        if (lp_has_word(lp_function_name(lens->names, lp_frame_of(lens->names, stack)->function),
                        words))
            return true;
    return false;
}

/* A sleep does, and so does a library's pool. A wait for input does not if there is some. */
static bool always_yields(struct lp_lens *lens, uint32_t body, uint32_t stack) {
    if (calls_for(lens, stack, 0, LP_TO_TAKE_INPUT)) return false;
    if (is_sleeping(lens, stack)) return true;
    for (uint32_t at = stack; at; at = caller_of(lens, at))
        if (lp_purpose_of(lens, 0, at) == LP_TO_TAKE_INPUT) return false;
    return !lp_is_users(lens, body) && !count_users(lens, stack);
}

static bool tops_loop(struct lp_lens *lens, uint32_t stack, uint32_t task) {
    while (stack && function_at(lens, stack) != task) stack = caller_of(lens, stack);
    return !stack || lp_may_top_open_loop(lens->names, stack);
}

uint32_t lp_yields_add(struct lp_yields *yields, uint32_t body, uint32_t stack) {
    struct lp_lens *lens = yields->lens;
    bool is_final = ends_request(lens, stack);
    uint32_t lead = lp_lead_frame(lens, stack);
    uint32_t number = lp_map_get(&yields->lead_index, lp_pair(is_final, lead));
    if (!number) {
        uint32_t known = LP_AT(yields->bodies, body)->places++;
        number = (uint32_t)LP_MAX(yields->places.count, 1);
        *LP_AT(yields->places, number) = (struct lp_yield_place){
            stack,
            body,
            known < 64 ? UINT64_C(1) << known : 0,
            .always_yields = always_yields(lens, body, stack),
            .takes_lock = calls_for(lens, stack, 0, LP_TO_LOCK),
            .is_pause = calls_for(lens, stack, function_at(lens, lead), LP_TO_PAUSE),
            .is_sleep = is_sleeping(lens, stack),
            .is_final = is_final,
            .tops_loop = tops_loop(lens, stack, lp_task_of(lens, body, stack)),
            .takes_input = calls_for(lens, stack, lp_task_of(lens, body, stack), LP_TO_TAKE_INPUT)};
        lp_map_put(&yields->lead_index, lp_pair(is_final, lead), number);
    }
    return *LP_AT(yields->numbers, stack) = number;
}

/* Where the way to a stack parts from that to another: a frame, and the one that it calls. */
struct way_apart {
    uint32_t from, to;
    int32_t line;
    enum lp_purpose purpose;
};

static struct way_apart branch_of(struct lp_lens *lens, uint32_t stack, uint32_t other) {
    uint32_t path[LP_MAX_DEPTH], other_path[LP_MAX_DEPTH];
    size_t depth = lp_stack_path(lens->names, stack, path);
    size_t other_depth = lp_stack_path(lens->names, other, other_path);
    struct way_apart branch = {0};
    while (depth && other_depth &&
           function_at(lens, path[depth - 1]) == function_at(lens, other_path[other_depth - 1])) {
        branch.from = path[--depth];
        if (branch.from != other_path[--other_depth]) break;
    }
    branch.to = depth ? path[depth - 1] : 0;
    branch.line = lp_frame_of(lens->names, branch.from)->line;
    branch.purpose = lp_purpose_of(lens, branch.from, branch.to);
    return branch;
}

/* A loop takes its work at its top, or pauses at its end. Its work lies deeper than either. */
static unsigned relate(struct lp_lens *lens, uint32_t stack, uint32_t other) {
    unsigned users = count_users(lens, stack), other_users = count_users(lens, other);
    if (!users && other_users) return LP_IS_IDLER | LP_SAYS_IDLE | LP_SAYS_INPUT | LP_OTHER_WORKS;
    if (users && !other_users) return 0;
    struct way_apart own = branch_of(lens, stack, other), its = branch_of(lens, other, stack);
    enum lp_purpose rank = LP_MIN(own.purpose, LP_TO_PAUSE);
    enum lp_purpose its_rank = LP_MIN(its.purpose, LP_TO_PAUSE);
    bool is_idler = rank != its_rank                              ? rank > its_rank
                    : rank != LP_TO_PAUSE && users != other_users ? users < other_users
                                                                  : own.line < its.line;
    bool other_works = its_rank != LP_TO_PAUSE && other_users > count_users(lens, its.from);
    bool is_alike =
        own.purpose == LP_TO_PAUSE && function_at(lens, own.to) == function_at(lens, its.to);
    return (is_alike ? LP_PAUSES_ALIKE : 0) | (is_idler ? LP_IS_IDLER : 0) |
           (rank == LP_TO_PAUSE ? LP_SAYS_IDLE : 0) |
           (own.purpose == LP_TO_TAKE_INPUT ? LP_SAYS_INPUT : 0) |
           (other_works ? LP_OTHER_WORKS : 0) | (own.line < its.line ? LP_IS_EARLIER : 0);
}

unsigned lp_yields_relate(struct lp_yields *yields, uint32_t place, uint32_t other) {
    unsigned relation = lp_map_get(&yields->relations, lp_pair(place, other));
    if (relation) return relation;
    relation = LP_RELATION_KNOWN | relate(yields->lens, lp_yield_place(yields, place)->stack,
                                          lp_yield_place(yields, other)->stack);
    if (yields->relations.count == MOST_RELATIONS) lp_map_free(&yields->relations);
    lp_map_put(&yields->relations, lp_pair(place, other), relation);
    return relation;
}

static bool has_long_lives(const struct lp_yields *yields, const struct lp_yield_place *place) {
    const struct lp_yield_body *body = &yields->bodies.items[place->body];
    double last = (double)body->last;
    double lives = place->ends + (double)(place->keepers - place->ended) * last - place->births;
    return LONG_LIFE * lives >= (double)place->keepers * (last - (double)body->first);
}

/* A connection does its work between two reads. A request that reads in pieces does it before or
 * after them all, and may have no open loop around them. */
static bool serves_connection(const struct lp_yield_place *place) {
    return place->takes_input && 2 * place->passers <= place->keepers &&
           (place->has_work || place->tops_loop);
}

bool lp_yields_is_idle(const struct lp_yields *yields, uint32_t number) {
    if (!number) return false;
    const struct lp_yield_place *place = lp_yield_place(yields, number);
    if (!place->is_repeated || place->keepers < 2 * place->leavers ||
        place->keepers <= 2 * place->escaped)
        return false;
    return serves_connection(place) || (has_long_lives(yields, place) &&
                                        (place->has_work || 2 * place->finished < place->keepers ||
                                         place->trips >= MANY_TRIPS * place->keepers));
}

void lp_yields_free(struct lp_yields *yields) {
    free(yields->places.items);
    free(yields->numbers.items);
    free(yields->bodies.items);
    lp_map_free(&yields->lead_index);
    lp_map_free(&yields->relations);
}
