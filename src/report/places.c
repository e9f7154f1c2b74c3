#include "src/report/places.h"

#include "src/wire/stamp.h"

#define AGAIN 3      /* waits, or turns, that make a habit */
#define OFTEN 10     /* the same, beyond doubt */
#define SWAMPED 30   /* waits of another place between two of its own make a place a rare one */
#define JITTER LP_MS /* by which two like times may differ, besides a quarter */
#define LONG_SLEEP (20 * LP_MS)
#define LONGEST_FRAME (200 * LP_MS)
#define DISPLAY_LEAST (4 * LP_MS) /* between two refreshes */
#define DISPLAY_MOST (50 * LP_MS)

static bool is_like(uint64_t a, uint64_t b) {
    return LP_MAX(a, b) - LP_MIN(a, b) <= LP_MIN(a, b) / 4 + JITTER / 2;
}

const struct lp_place *lp_place_with(const struct lp_places *places, uint32_t key) {
    LP_EACH (place, places->all)
        if (place->key == key) return place;
    return NULL;
}

static struct lp_place *add_place(struct lp_places *places) {
    if (places->all.count < LP_MAX_PLACES) return LP_APPEND(places->all);
    struct lp_place *least = places->all.items;
    LP_EACH (place, places->all)
        if (least->is_known || (!place->is_known && place->waits < least->waits)) least = place;
    return least;
}

static void note_beat(struct lp_place *place, const struct lp_visit *visit) {
    uint64_t period = visit->end - LP_MIN(place->last, visit->end);
    if (!place->waits) return;
    bool counts = visit->asleep_ns && period <= LONGEST_FRAME;
    bool is_even = counts && is_like(period, place->period);
    place->even_periods += is_even && period >= DISPLAY_LEAST && period <= DISPLAY_MOST;
    place->even_sleeps += is_even || (counts && is_like(visit->asleep_ns, place->last_sleep));
    place->period = period;
}

/* On a busy machine many sleeps end late, but none ends early. */
static void note_sleep(struct lp_place *place, uint64_t length) {
    if (!length) return;
    if (!place->least_sleep || length < place->least_sleep) {
        if (!is_like(length, place->least_sleep)) place->least_sleeps = 0;
        place->least_sleep = length;
    }
    place->least_sleeps += length <= LONGEST_FRAME && is_like(length, place->least_sleep);
}

struct lp_place *lp_places_visit(struct lp_places *places, uint32_t key,
                                 const struct lp_visit *visit) {
    struct lp_place *place = (struct lp_place *)lp_place_with(places, key);
    if (!place && visit->fitness == LP_NEVER_IDLE) return NULL;
    if (!place)
        *(place = add_place(places)) =
            (struct lp_place){key, visit->stack, .level = visit->level, .first = visit->begin};
    if (visit->fitness >= place->fitness) {
        place->fitness = visit->fitness;
        place->kind = visit->kind;
        place->site = visit->site;
    }
    note_beat(place, visit);
    note_sleep(place, visit->asleep_ns);
    place->level = LP_MIN(place->level, visit->level);
    place->slices += visit->waiter && visit->waiter->slice_begin >= place->last;
    place->last = visit->end;
    place->last_begin = visit->begin;
    place->last_sleep = visit->asleep_ns;
    place->waits++;
    place->sleeps += visit->asleep_ns != 0;
    place->asleep_ns += visit->asleep_ns;
    place->repeats += places->latest == key;
    place->in_coroutine = visit->waiter != NULL;
    place->has_yielded |= visit->waiter && visit->waiter->has_yielded;
    places->latest = key;
    for (uint32_t level = visit->level; level < LP_LEVELS; level++)
        places->open[level] = places->unwoken[level] =
            level == visit->level ? (uint32_t)(place - places->all.items) + 1 : 0;
    return place;
}

void lp_places_dispatch(struct lp_places *places, uint32_t level, bool has_yielded,
                        uint64_t since) {
    if (level-- > LP_LEVELS) return;
    if (places->open[level]) places->all.items[places->open[level] - 1].dispatches++;
    places->open[level] = 0;
    if (level + 1 < LP_LEVELS) places->open[level + 1] = places->unwoken[level + 1] = 0;
    if (!places->unwoken[level] || !has_yielded) return;
    struct lp_place *place = &places->all.items[places->unwoken[level] - 1];
    if (since > place->last_begin) return;
    place->wakes++;
    places->unwoken[level] = 0;
}

#define LEVEL_SHIFT 8

void lp_places_recall(struct lp_places *places, const struct lp_event *event) {
    uint32_t told = (uint16_t)(event->value >> LEVEL_SHIFT);
    uint32_t level = told ? told - 1 : (event->value & LP_LOOP_IN_COROUTINE) != 0;
    bool polls = event->value & LP_LOOP_POLLS;
    struct lp_place *place = lp_places_visit(
        places, lp_place_key(event->extra, event->stack, level),
        &(struct lp_visit){event->extra, event->stack, level,
                           polls ? LP_IDLE_FOR_MANY : LP_IDLE_FOR_TIME,
                           polls ? LP_KIND_EPOLL : LP_KIND_SLEEP, event->time, event->time});
    place->is_known = true;
    place->is_paced = event->value & LP_LOOP_IS_PACED;
    place->sleeps++;
}

void lp_places_retell(const struct lp_places *places, const struct lp_model *model, uint32_t thread,
                      struct lp_sink *sink) {
    LP_EACH (place, places->all) {
        if (!place->is_proven || place->key == LP_PLACE_OF_MARKS ||
            !lp_idle_place(places, &model->names, place->key, place->last))
            continue;
        uint64_t value = (uint64_t)(place->level + 1) << LEVEL_SHIFT |
                         (place->fitness == LP_IDLE_FOR_MANY ? LP_LOOP_POLLS : 0) |
                         (place->is_paced ? LP_LOOP_IS_PACED : 0);
        sink->put(sink, &(struct lp_event){model->now, LP_EVENT_LOOP, thread, 0, place->stack,
                                           value, place->site});
    }
}

/* Each place by itself */

static bool follows_display(const struct lp_place *place) {
    return place->waits >= OFTEN && 4 * place->even_periods >= 3 * (place->waits - 2);
}

static bool is_paced(const struct lp_place *place) {
    if (place->key == LP_PLACE_OF_MARKS) return true;
    if (place->kind == LP_KIND_SLEEP)
        return place->waits >= OFTEN / 2 &&
               2 * LP_MAX(place->even_sleeps, place->least_sleeps) >= place->waits;
    bool is_for_work = place->fitness == LP_IDLE_FOR_MANY ||
                       (place->fitness == LP_IDLE_FOR_ONE && place->kind == LP_KIND_POLL);
    return !is_for_work && follows_display(place);
}

/* A coroutine that never yields, and wakes others after its waits, is their scheduler. */
static bool is_a_tasks(const struct lp_places *places, const struct lp_place *place) {
    return place->in_coroutine && places->task_level && place->level >= places->task_level &&
           (place->has_yielded || place->wakes < AGAIN);
}

/* A coroutine that Lua resumes over and over, and that does nothing but sleep long each time. */
static bool only_sleeps(const struct lp_place *place) {
    return place->kind == LP_KIND_SLEEP && place->level > 1 && !place->wakes &&
           place->slices == place->waits && place->asleep_ns > place->waits * LONG_SLEEP &&
           10 * place->asleep_ns > 9 * (place->last - place->first);
}

static bool is_candidate(const struct lp_places *places, const struct lp_place *place) {
    if (place->is_known || place->key == LP_PLACE_OF_MARKS) return true;
    if (is_a_tasks(places, place) || only_sleeps(place)) return false;
    if (place->fitness == LP_IDLE_IF_STEADY)
        return follows_display(place) ||
               (place->kind == LP_KIND_POLL && place->dispatches >= OFTEN);
    if (place->fitness == LP_IDLE_FOR_ONE)
        return place->sleeps >= AGAIN || place->wakes || (place->stack && place->waits >= OFTEN);
    if (place->fitness == LP_IDLE_FOR_MANY)
        return place->waits > 1 || place->dispatches || place->kind == LP_KIND_EPOLL;
    return place->waits >= AGAIN || place->wakes || place->dispatches > 1;
}

/* A host may wait a few times before it runs a script, and that is no loop. */
static bool is_proven(const struct lp_place *place) {
    bool once_will_do = place->fitness == LP_IDLE_FOR_MANY || place->dispatches > 1;
    return place->is_known || place->key == LP_PLACE_OF_MARKS || place->stack || place->wakes ||
           place->dispatches >= AGAIN || (place->sleeps && place->dispatches && once_will_do);
}

/* It is more than a few retries, or one wait for a command. */
static bool is_substantial(const struct lp_place *place) {
    return place->is_known || place->dispatches >= OFTEN ||
           (place->waits >= OFTEN && place->last - place->first >= LP_SECOND);
}

/* Two stacks */

void lp_places_see(struct lp_places *places, const struct lp_names *names, uint32_t stack) {
    struct lp_place *place = (struct lp_place *)lp_place_with(places, places->latest);
    if (!place || !place->stack) return;
    struct lp_fork fork = lp_fork_of(names, place->stack, stack);
    uint32_t waiter = lp_frame_of(names, place->stack)->caller;
    place->own_work +=
        fork.b && (fork.a == place->stack || (fork.a == waiter && lp_is_one_function(names, fork)));
}

/* How far a wait lies below the function that it shares with another. */
struct distance {
    uint32_t lua, users; /* frames */
};

static struct distance distance_of(struct lp_lens *lens, uint32_t stack, uint32_t other) {
    struct lp_fork fork = lp_fork_of(lens->names, stack, other);
    struct distance distance = {0, 0};
    if (!fork.a) return distance;
    uint32_t shared =
        lp_is_one_function(lens->names, fork) ? fork.a : lp_frame_of(lens->names, fork.a)->caller;
    for (; stack != shared; stack = lp_frame_of(lens->names, stack)->caller) {
        uint32_t function = lp_frame_of(lens->names, stack)->function;
        distance.lua += lp_function_of(lens->names, function)->origin <= LP_FROM_CHUNK;
        distance.users += lp_is_users(lens, function);
    }
    return distance;
}

/* Two places. These give a positive number if the first is the outer, and 0 if both are idle. */

/* Each turn of `b` would be a long run of `a`, as when a loop restarts a server. */
static bool swamps(const struct lp_place *a, const struct lp_place *b) {
    return 4 * b->repeats <= b->waits && a->fitness >= b->fitness &&
           a->waits >= b->waits * LP_MIN(LP_MAX(b->waits, OFTEN / 2), SWAMPED);
}

static bool is_in_every_frame(const struct lp_place *place, const struct lp_place *pace) {
    return pace->is_paced && 4 * place->waits >= 3 * pace->waits;
}

static bool serves(const struct lp_place *a, const struct lp_place *b) {
    return a->fitness == LP_IDLE_FOR_MANY && b->fitness < LP_IDLE_FOR_MANY &&
           2 * a->sleeps >= a->waits && a->waits >= b->waits;
}

static int compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* It comes now and then between the other's sleeps, and wakes no task. */
static bool interrupts(const struct lp_place *rare, const struct lp_place *usual) {
    return usual->sleeps >= 4 * rare->waits && usual->fitness >= rare->fitness &&
           2 * rare->repeats < rare->waits && 2 * rare->wakes < rare->waits;
}

/* Both are called by the loop's own function. */
static int compare_siblings(const struct lp_place *a, const struct lp_place *b) {
    if (interrupts(a, b) || interrupts(b, a)) return interrupts(b, a) ? 1 : -1;
    if (LP_MIN(a->fitness, b->fitness) >= LP_IDLE_FOR_ONE || is_in_every_frame(a, b) ||
        is_in_every_frame(b, a))
        return 0;
    return compare(a->fitness, b->fitness);
}

static bool share_helper(const struct lp_names *names, uint32_t a, uint32_t b) {
    a = lp_frame_of(names, a)->caller;
    b = lp_frame_of(names, b)->caller;
    return lp_frame_of(names, a)->function == lp_frame_of(names, b)->function;
}

/* A function that works and waits by turns, as each scene of a game may. */
static bool is_own_loop(const struct lp_place *place) {
    return place->own_work >= AGAIN && 4 * place->repeats >= 3 * place->waits;
}

/* The loop's waits surround all others, and it spends longest in them. */
static int compare_cousins(const struct lp_names *names, const struct lp_place *a,
                           const struct lp_place *b) {
    uint64_t span_a = a->last - a->first, span_b = b->last - b->first;
    if (share_helper(names, a->stack, b->stack) || (is_own_loop(a) && is_own_loop(b))) return 0;
    return is_like(span_a, span_b) ? compare(a->asleep_ns, b->asleep_ns) : compare(span_a, span_b);
}

/* In a call from compiled code LuaJIT shows only the function in which the trace starts. */
static bool is_compiled_form(const struct lp_names *names, const struct lp_place *compiled,
                             const struct lp_place *other) {
    uint32_t innermost = lp_frame_of(names, compiled->stack)->function;
    return compiled->stack && lp_function_of(names, innermost)->origin < LP_FROM_C &&
           compiled->kind == other->kind &&
           (is_like(compiled->asleep_ns / compiled->waits, other->asleep_ns / other->waits) ||
            (other->least_sleep && is_like(compiled->least_sleep, other->least_sleep)));
}

static int compare_stacks(struct lp_lens *lens, const struct lp_place *a,
                          const struct lp_place *b) {
    struct distance to_a = distance_of(lens, a->stack, b->stack);
    struct distance to_b = distance_of(lens, b->stack, a->stack);
    struct lp_fork fork = lp_fork_of(lens->names, a->stack, b->stack);
    if (!fork.a != !fork.b) return compare(!fork.a, !fork.b); /* one calls the other back */
    if (is_compiled_form(lens->names, a, b) || is_compiled_form(lens->names, b, a)) return 0;
    if (!to_a.lua && !to_b.lua) return compare_siblings(a, b);
    int order = compare(swamps(a, b), swamps(b, a));
    if (!order) order = compare(to_b.lua && serves(a, b), to_a.lua && serves(b, a));
    if (!order) order = compare(a->fitness >= LP_IDLE_FOR_ONE, b->fitness >= LP_IDLE_FOR_ONE);
    if (!order) order = compare(to_b.users, to_a.users);
    if (!order) order = compare(to_b.lua, to_a.lua);
    if (!order) order = compare(a->fitness, b->fitness);
    return order ? order : compare_cousins(lens->names, a, b);
}

static bool outranks(struct lp_lens *lens, const struct lp_place *a, const struct lp_place *b) {
    if (b->key == LP_PLACE_OF_MARKS || (a->fitness == LP_IDLE_FOR_ONE && !a->sleeps)) return false;
    if (a->key == LP_PLACE_OF_MARKS)
        return b->fitness < LP_IDLE_FOR_MANY && !b->is_paced && 2 * b->waits < a->waits;
    if (is_substantial(b) && !(a->is_proven && (a->sleeps || is_substantial(a))) &&
        (a->level < b->level || !a->stack))
        return false;
    return a->level != b->level ? a->level < b->level : compare_stacks(lens, a, b) > 0;
}

/* A few waits before the loop, such as those for a server to come up, are part of start-up. */
static bool is_prelude(const struct lp_places *places, const struct lp_names *names,
                       const struct lp_place *place) {
    /* The loop that follows may run a callback before its own first wait. */
    bool retries = !place->is_known && place->kind == LP_KIND_SLEEP && place->dispatches <= 1 &&
                   place->asleep_ns >= place->waits * DISPLAY_MOST;
    if (place->key == LP_PLACE_OF_MARKS ||
        (!retries && (is_substantial(place) || (place->is_proven && place->dispatches))))
        return false;
    LP_EACH (later, places->all) {
        if (!later->is_candidate || later->first < place->last || later == place ||
            (place->stack && lp_is_in_loop_of(names, place, later->stack)))
            continue;
        bool is_busier = later->waits > place->waits || later->fitness > place->fitness;
        bool may_be_hang = later->level > place->level && place->is_proven && !later->dispatches;
        if (later->level < place->level || (later->is_proven && is_busier && !may_be_hang))
            return true;
    }
    return false;
}

static void find_rivals(struct lp_places *places, struct lp_lens *lens, struct lp_place *place) {
    LP_EACH (other, places->all) {
        if (other == place || !other->is_candidate) continue;
        if (outranks(lens, other, place))
            place->rivals |= UINT32_C(1) << (other - places->all.items);
        else if (other->first <= place->last && !outranks(lens, place, other))
            place->until = LP_MAX(place->until, other->last);
    }
}

/* At the start and the end of an attachment, a wait or two may have no stack. */
static uint32_t twin_of(const struct lp_places *places, const struct lp_place *place) {
    const struct lp_place *twin = NULL;
    if (place->stack || place->waits > AGAIN + 1 || place->key == LP_PLACE_OF_MARKS) return 0;
    LP_EACH (other, places->all)
        if (other->stack && other->level == place->level && other->kind == place->kind &&
            (!twin || other->waits > twin->waits))
            twin = other;
    return twin ? twin->key : 0;
}

void lp_places_rank(struct lp_places *places, struct lp_lens *lens) {
    LP_EACH (place, places->all) {
        place->twin = twin_of(places, place);
        place->is_candidate = !place->twin && is_candidate(places, place);
        place->is_proven = is_proven(place);
        place->is_paced = is_paced(place) || (place->is_known && place->is_paced);
        place->until = place->last;
        place->rivals = 0;
    }
    LP_EACH (place, places->all) place->is_candidate &= !is_prelude(places, lens->names, place);
    LP_EACH (place, places->all)
        if (place->is_candidate) find_rivals(places, lens, place);
}

/* After a loop's last wait, a place further in is either a hang or the program's next loop. */
static bool holds_sway(const struct lp_names *names, const struct lp_place *outer,
                       const struct lp_place *inner, uint64_t time) {
    if (time < outer->first) return !is_substantial(inner) && !inner->dispatches;
    if (time <= outer->last) return true;
    if (!outer->is_proven) return false;
    /* Just after an attach, a loop in Lua waits without a stack until its state has been found. */
    if (!outer->stack && inner->stack && inner->level == outer->level && inner->dispatches)
        return false;
    if (!outer->stack || lp_is_in_loop_of(names, outer, inner->stack)) return true;
    return inner->level > outer->level && outer->dispatches && inner->wakes < OFTEN;
}

const struct lp_place *lp_idle_place(const struct lp_places *places, const struct lp_names *names,
                                     uint32_t key, uint64_t time) {
    const struct lp_place *place = lp_place_with(places, key);
    if (place && place->twin) place = lp_place_with(places, place->twin);
    if (!place || !place->is_candidate) return NULL;
    for (uint32_t rivals = place->rivals; rivals; rivals &= rivals - 1)
        if (holds_sway(names, &places->all.items[__builtin_ctz(rivals)], place, time)) return NULL;
    return place;
}

const struct lp_place *lp_first_idle_place(const struct lp_places *places,
                                           const struct lp_names *names) {
    const struct lp_place *first = NULL;
    LP_EACH (place, places->all)
        if (!place->twin && (!first || place->first < first->first) &&
            lp_idle_place(places, names, place->key, place->first))
            first = place;
    return first;
}
