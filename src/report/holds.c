#include "src/report/holds.h"

#include <string.h>

#include "src/model/samples.h"
#include "src/wire/stamp.h"

/* A host may look for work a few times, or wait a moment, between the files that it starts with. */
#define START_UP_WAITS 200
#define START_UP_SLEEP (50 * LP_MS)

#define SAME_CALL (50 * LP_US) /* within which a library tries, polls and tries again */
#define SETTLED 3 /* waits, after which Lua that the end cuts off is taken to be the loop's */

enum certainty { SURE, AFTER_LAST_WAIT };

static const struct lp_names *names_of(const struct lp_holds *holds) {
    return holds->rules->lens->names;
}

static struct lp_makeup_context context_of(const struct lp_holds *holds, const struct lp_hold *hold,
                                           struct lp_clocks end) {
    uint64_t cpu_ns = end.cpu_ns - hold->begin.cpu_ns;
    bool is_most = hold->kind < LP_HOLD_STRETCH || 2 * hold->body_ns >= cpu_ns;
    return (struct lp_makeup_context){holds->rules->lens, holds->rules->sites, cpu_ns,
                                      is_most ? hold->body : 0};
}

static void reset(struct lp_hold *hold, enum lp_hold_kind kind, struct lp_clocks at) {
    if (!lp_makeup_is_empty(&hold->makeup)) lp_makeup_clear(&hold->makeup);
    hold->kind = kind;
    hold->begin = at;
    hold->origin = at.time;
    hold->sampled_cpu = at.cpu_ns;
    hold->body = 0;
    hold->body_ns = 0;
    hold->has_polled = false;
}

/* Start-up */

static void end_start_up(struct lp_holds *holds, struct lp_clocks at) {
    struct lp_start_up *figure = &holds->figures.start_up;
    const struct lp_hold *whole = &holds->start_up.whole;
    holds->start_up.goes_on = false;
    holds->figures.judged_ns = 0;
    if (!holds->rules->keeps_figures) return;
    lp_parts_free(&figure->parts);
    *figure = (struct lp_start_up){whole->begin.time, at.time - whole->begin.time,
                                   lp_makeup_parts(&whole->makeup, context_of(holds, whole, at))};
    if (at.runnable_ns > figure->duration_ns / 100)
        *LP_APPEND(figure->parts) = (struct lp_part){LP_PART_RUNNABLE, 0, at.runnable_ns};
    lp_parts_sort(&figure->parts);
    lp_latency_free(&holds->figures.turns);
    holds->turn_begin = 0;
}

/* The first turn is over when the loop sleeps, or else at its second wait. */
static void start_up_waits(struct lp_holds *holds, struct lp_clocks at,
                           const struct lp_step *wait) {
    holds->start_up.asleep_ns += wait->amount;
    if (++holds->start_up.waits > 1 || wait->amount || wait->kind == LP_STEP_MARK)
        if (holds->start_up.goes_on) end_start_up(holds, at);
    if (holds->start_up.goes_on) return;
    holds->start_up.may_resume = !holds->loop.stack && holds->start_up.waits < START_UP_WAITS &&
                                 holds->start_up.asleep_ns < START_UP_SLEEP;
    if (!holds->start_up.may_resume) lp_makeup_free(&holds->start_up.whole.makeup);
}

/* A chunk that is not a file may be a request's, unless the host has not yet slept. So may a file
 * that is run again. Its first run may be a coroutine, with many slices. */
static bool is_start_up_file(struct lp_holds *holds, const struct lp_step *leave) {
    const struct lp_names *names = names_of(holds);
    uint32_t chunk = lp_frame_of(names, leave->what)->function, run = (uint32_t)leave->amount + 1;
    const struct lp_function *function = lp_function_of(names, chunk);
    const char *suffix = strrchr(lp_text_of(names, function->file), '.');
    if (!leave->what || function->defined) return false;
    if (!suffix || strcmp(suffix, ".lua") != 0) return !holds->start_up.asleep_ns;
    uint32_t first_run = lp_map_get(&holds->start_up.files, chunk);
    if (!first_run) lp_map_put(&holds->start_up.files, chunk, run);
    return !first_run || (leave->amount && run == first_run);
}

/* Holds */

bool lp_stack_is_lua(const struct lp_names *names, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(names, stack);
    return frame->caller ||
           (stack && lp_function_of(names, frame->function)->origin != LP_FROM_NOWHERE);
}

static bool is_among(const uint32_t *calls, size_t count, uint32_t call) {
    for (size_t i = 0; i < count; i++)
        if (calls[i] == call) return true;
    return false;
}

static void see_stack(struct lp_holds *holds, uint32_t stack, uint64_t time) {
    if (!holds->loop.stack || holds->call_count == LP_LOOP_CALLS) return;
    uint32_t call = lp_call_beside(names_of(holds), holds->loop.stack, stack);
    if (!call || is_among(holds->calls, holds->call_count, call)) return;
    holds->called_by[holds->call_count] = time;
    holds->calls[holds->call_count++] = call;
}

static bool is_within_loop(const struct lp_holds *holds, uint32_t stack) {
    const struct lp_names *names = names_of(holds);
    if (!holds->loop.stack) return lp_stack_is_lua(names, stack);
    return lp_is_in_loop_of(names, &holds->loop, stack) ||
           is_among(holds->calls, holds->proven, lp_call_beside(names, holds->loop.stack, stack));
}

/* A loop that is written in C runs all its Lua in callbacks and tasks. */
static bool may_be_within_loop(const struct lp_holds *holds) {
    const struct lp_place *loop = &holds->loop;
    return loop->waits >= SETTLED && (loop->is_paced || 2 * loop->dispatches < loop->waits) &&
           (loop->stack || loop->key == LP_PLACE_OF_MARKS);
}

static struct lp_finding stall_of(const struct lp_holds *holds, const struct lp_hold *hold,
                                  struct lp_clocks end) {
    struct lp_makeup_context context = context_of(holds, hold, end);
    uint64_t length = context.cpu_ns + hold->makeup.asleep_ns;
    struct lp_parts parts = lp_makeup_parts(&hold->makeup, context);
    const struct lp_part *largest = parts.items;
    struct lp_finding stall = {.tally = {1, length, length},
                               .stack = largest->stack,
                               .begin = hold->begin.time,
                               .end = end.time,
                               .parts = parts,
                               .estimated = largest->estimated};
    if (largest->kind == LP_PART_CPU) {
        stall.kind = LP_FOUND_HOG;
        stall.key = lp_makeup_culprits(&hold->makeup, context.lens, stall.stack);
    } else if (largest->kind == LP_PART_GC) {
        stall.kind = LP_FOUND_GC;
        stall.key = lp_pause_culprit(context.lens, stall.stack);
    } else {
        stall.kind = LP_FOUND_BLOCKED;
        stall.key = lp_site_key(stall.stack, largest->call);
        stall.call = lp_copy(largest->call);
        stall.target = lp_copy(largest->target);
    }
    return stall;
}

static bool is_long(const struct lp_holds *holds, const struct lp_hold *hold,
                    struct lp_clocks end) {
    return hold->kind &&
           end.cpu_ns - hold->begin.cpu_ns + hold->makeup.asleep_ns > holds->rules->threshold;
}

enum verdict { NO_STALL, IN_DOUBT, STALL };

/* What the host does between its calls is not Lua's, unless it makes a frame late. */
static enum verdict judge(const struct lp_holds *holds, const struct lp_finding *stall,
                          enum certainty certainty) {
    enum lp_hold_kind kind = holds->hold.kind;
    if (kind == LP_HOLD_STRETCH && !holds->loop.stack &&
        !lp_stack_is_lua(names_of(holds), stall->stack))
        return NO_STALL;
    if (certainty == SURE || kind < LP_HOLD_STRETCH || is_within_loop(holds, stall->stack))
        return STALL;
    bool is_dispatched = holds->loop.dispatches && holds->level > holds->loop.level;
    return is_dispatched || may_be_within_loop(holds) ? IN_DOUBT : NO_STALL;
}

static void add_turn(struct lp_holds *holds, uint64_t end) {
    if (!holds->turn_begin) return;
    uint64_t length = end - LP_MIN(holds->turn_begin - 1, end);
    if (holds->rules->turn) holds->rules->turn(holds, length);
    if (holds->rules->keeps_figures) lp_latency_add(&holds->figures.turns, length, end);
}

static void add_frame(struct lp_holds *holds, uint64_t end) {
    if (!holds->frame_begin) return;
    uint64_t length = end - LP_MIN(holds->frame_begin - 1, end);
    if (!holds->rules->keeps_figures) return;
    lp_latency_add(&holds->figures.frames, length, end);
    *LP_APPEND(holds->figures.each_frame) = (struct lp_game_frame){end, length};
}

static void report(struct lp_holds *holds, struct lp_clocks at, enum certainty certainty) {
    struct lp_finding stall = stall_of(holds, &holds->hold, at);
    enum verdict verdict = judge(holds, &stall, certainty);
    if (verdict == STALL) holds->stalled_until = at.time;
    if (verdict != STALL && certainty != SURE && lp_stack_is_lua(names_of(holds), stall.stack))
        holds->figures.unjudged_ns = LP_MAX(holds->figures.unjudged_ns, stall.tally.max_ns);
    if (verdict)
        holds->rules->found(holds, stall, verdict == IN_DOUBT);
    else
        lp_finding_free(&stall);
}

static inline void close_hold(struct lp_holds *holds, struct lp_clocks at,
                              enum certainty certainty) {
    struct lp_hold *hold = &holds->hold;
    if (is_long(holds, hold, at))
        report(holds, at, certainty);
    else if (hold->kind && holds->rules->keeps_figures)
        LP_EACH (waits, hold->makeup.waits)
            if (waits->delays_others) lp_makeup_add_waits(&holds->figures.brief, waits);
    hold->kind = LP_NO_HOLD;
}

static bool is_over(const struct lp_holds *holds) {
    return holds->hold.begin.time >= holds->loop.until;
}

static bool has_loop(const struct lp_holds *holds, uint64_t time) {
    return holds->loop.key && (holds->loop.is_proven || time < holds->loop.until);
}

/* The level of the loop, or of whatever resumes the tasks. */
static uint32_t base_level(const struct lp_holds *holds, uint64_t time) {
    if (has_loop(holds, time)) return holds->loop.level;
    if (holds->start_up.goes_on && holds->expects_loop) return holds->first.level;
    return holds->task_level ? holds->task_level - 1 : UINT32_MAX;
}

/* `inner` is the kind that it has if it lies further in than the loop. */
static inline void open_hold(struct lp_holds *holds, struct lp_clocks at, enum lp_hold_kind inner) {
    uint32_t base = base_level(holds, at.time);
    bool in_loop = has_loop(holds, at.time);
    enum lp_hold_kind kind = holds->level > base ? inner : LP_NO_HOLD;
    if (!in_loop && kind == LP_HOLD_CALL) kind = LP_NO_HOLD;
    if (in_loop && holds->level == base) kind = LP_HOLD_STRETCH;
    if (in_loop && holds->loop.is_paced && !holds->has_left_frames) kind = LP_HOLD_GAME_FRAME;
    if (holds->start_up.goes_on && holds->expects_loop) kind = LP_NO_HOLD;
    reset(&holds->hold, kind, at);
}

/* Steps */

/* A loop in Lua that has no tasks uses coroutines only as generators. */
static bool runs_tasks(const struct lp_holds *holds) {
    return holds->loop.wakes || !holds->loop.stack || holds->loop.kind == LP_KIND_EPOLL ||
           holds->task_level == holds->loop.level + 1;
}

/* A scheduler that sleeps until its next timer looks paced, and then goes on serving that timer
 * while it is too busy to sleep. */
static bool keeps_beat(const struct lp_holds *holds, const struct lp_step *resume) {
    return resume->amount <= resume->at.time - holds->hold.begin.time &&
           4 * resume->amount >= 3 * holds->frame_period &&
           resume->amount <= 2 * holds->frame_period && holds->loop.wakes;
}

/* A slice that polls, and then wakes a task that was waiting before it, is a nested loop's. */
static bool serves_others(const struct lp_hold *hold, const struct lp_step *resume) {
    return hold->has_polled && !(resume->flags & LP_STEP_AGAIN) &&
           resume->amount > resume->at.time - hold->origin;
}

static bool breaks_hold(const struct lp_holds *holds, const struct lp_step *step) {
    bool is_resume = step->kind == LP_STEP_RESUME;
    switch (holds->hold.kind) {
    case LP_HOLD_CALL: return false;
    case LP_HOLD_SLICE: return is_resume && serves_others(&holds->hold, step);
    case LP_HOLD_STRETCH: return !is_resume || runs_tasks(holds);
    case LP_HOLD_GAME_FRAME: return is_resume && step->amount && keeps_beat(holds, step);
    default: return true;
    }
}

/* A scheduler that runs its tasks before it first waits, and so is spinning until then. */
static bool is_first_round(const struct lp_holds *holds, const struct lp_step *step) {
    return holds->start_up.goes_on && holds->expects_loop && !holds->loop.key &&
           step->level == holds->first.level + 1 && holds->first.wakes &&
           holds->first.kind != LP_KIND_EPOLL;
}

/* Its first turn is over when the tasks take turns. */
static void end_first_round(struct lp_holds *holds, struct lp_clocks at) {
    holds->loop = holds->first;
    holds->loop.is_paced = false;
    end_start_up(holds, at);
}

static void take_entry(struct lp_holds *holds, const struct lp_step *step) {
    struct lp_hold *hold = &holds->hold;
    holds->level = step->level;
    holds->entered_cpu[step->level % LP_LEVELS] = step->at.cpu_ns;
    if (step->flags & LP_STEP_TURN && is_first_round(holds, step)) end_first_round(holds, step->at);
    if (!breaks_hold(holds, step)) return;
    uint64_t origin = hold->kind == LP_HOLD_SLICE ? hold->origin : step->at.time;
    bool has_polled = hold->kind == LP_HOLD_SLICE;
    bool wakes_task = step->amount > step->at.time - hold->begin.time;
    close_hold(holds, step->at, is_over(holds) && !wakes_task ? AFTER_LAST_WAIT : SURE);
    open_hold(holds, step->at, step->kind == LP_STEP_CALL ? LP_HOLD_CALL : LP_HOLD_SLICE);
    if (step->flags & LP_STEP_AMONG && is_first_round(holds, step)) hold->kind = LP_HOLD_SLICE;
    hold->origin = origin;
    hold->has_polled = has_polled;
    if (hold->kind == LP_HOLD_SLICE) hold->body = step->what;
}

/* The innermost function that took most of the time says most. */
static inline void note_body(struct lp_hold *hold, uint32_t body, uint64_t cpu_ns) {
    if (!body || 3 * cpu_ns <= 4 * hold->body_ns) return;
    hold->body = body;
    hold->body_ns = cpu_ns;
}

/* A loop that polls does so in every turn. So a coroutine that its Lua resumes over and over
 * between two polls is a generator, and the hold goes on. */
static bool drives_generator(const struct lp_holds *holds, const struct lp_step *leave) {
    return leave->flags & LP_STEP_AGAIN && holds->loop.stack &&
           holds->loop.fitness == LP_IDLE_FOR_MANY && leave->level == holds->loop.level;
}

static void take_leave(struct lp_holds *holds, const struct lp_step *step) {
    struct lp_hold *hold = &holds->hold;
    uint32_t base = base_level(holds, step->at.time);
    uint64_t cpu_ns = step->at.cpu_ns - holds->entered_cpu[(step->level + 1) % LP_LEVELS];
    holds->level = step->level;
    if (step->level >= base || hold->kind == LP_HOLD_GAME_FRAME)
        note_body(hold, step->what, cpu_ns);
    if (hold->kind == LP_HOLD_GAME_FRAME) { /* the last frame ends with its last Lua */
        if (!holds->is_final || !is_over(holds) || step->level > base ||
            step->flags & LP_STEP_FOLLOWED)
            return;
        holds->has_left_frames = true;
        close_hold(holds, step->at,
                   step->level == base && holds->loop.dispatches ? SURE : AFTER_LAST_WAIT);
    } else if (hold->kind == LP_HOLD_STRETCH) {
        if (step->level >= base) return;
        close_hold(holds, step->at, is_over(holds) ? AFTER_LAST_WAIT : SURE);
    } else if (hold->kind && (step->level > base || drives_generator(holds, step))) {
        return;
    } else {
        close_hold(holds, step->at, SURE);
    }
    open_hold(holds, step->at, LP_NO_HOLD);
}

static void take_sample(struct lp_holds *holds, const struct lp_step *step) {
    struct lp_hold *both[] = {&holds->hold, &holds->start_up.whole};
    if (step->flags & LP_SAMPLE_NEW_TURN && holds->hold.kind >= LP_HOLD_STRETCH) {
        close_hold(holds, holds->at, is_over(holds) ? AFTER_LAST_WAIT : SURE);
        open_hold(holds, step->at, LP_NO_HOLD);
    }
    see_stack(holds, step->what, step->at.time + LP_CALLERS_AHEAD);
    for (size_t i = 0; i < LP_COUNT(both); i++) {
        if (i ? !holds->start_up.may_resume : !holds->hold.kind) continue;
        lp_makeup_add_sample(&both[i]->makeup, (struct lp_weighted_sample){
                                                   step->at.cpu_ns - both[i]->sampled_cpu,
                                                   step->what, step->flags & LP_SAMPLE_ESTIMATED});
        both[i]->sampled_cpu = step->at.cpu_ns;
    }
}

static void take_pause(struct lp_holds *holds, const struct lp_step *step) {
    struct lp_weighted_sample pause = {step->amount, step->what};
    see_stack(holds, step->what, step->at.time);
    if (holds->hold.kind) lp_makeup_add_pause(&holds->hold.makeup, pause);
    if (holds->start_up.may_resume) lp_makeup_add_pause(&holds->start_up.whole.makeup, pause);
}

static struct lp_site_waits waits_of(const struct lp_step *step) {
    return (struct lp_site_waits){
        step->what, {1, step->amount, step->amount}, step->at.time, step->target};
}

/* With no loop, a generator that waits for standard input keeps nobody from anything. */
static void add_wait(const struct lp_holds *holds, struct lp_hold *hold,
                     const struct lp_step *step) {
    const struct lp_wait_site *site = lp_site_at(holds->rules->sites, step->what);
    struct lp_site_waits waits = waits_of(step);
    hold->has_polled |= site->kind >= LP_KIND_POLL;
    if (!hold->kind || !step->amount || (site->is_input && site->handed_on && !holds->loop.key))
        return;
    waits.delays_others = site->stack && (step->level > base_level(holds, step->at.time) ||
                                          holds->loop.fitness == LP_IDLE_FOR_MANY);
    lp_makeup_add_waits(&hold->makeup, &waits);
}

/* With no loop and no turns, a coroutine is still a task, unless it is a generator. Nobody is known
 * to wait for it, so only a long call counts, and alone. */
static bool blocks_lone_task(const struct lp_holds *holds, const struct lp_step *wait) {
    return wait->amount > holds->rules->threshold && wait->flags & LP_STEP_IN_COROUTINE &&
           !holds->expects_loop && !holds->loop.key && !holds->task_level &&
           !lp_site_at(holds->rules->sites, wait->what)->handed_on;
}

static struct lp_finding lone_stall_of(const struct lp_holds *holds, const struct lp_step *wait) {
    struct lp_hold hold = {LP_HOLD_SLICE, {wait->begin}};
    struct lp_site_waits waits = waits_of(wait);
    lp_makeup_add_waits(&hold.makeup, &waits);
    struct lp_finding stall = stall_of(holds, &hold, (struct lp_clocks){wait->at.time});
    lp_makeup_free(&hold.makeup);
    return stall;
}

/* The thread's clocks when a wait began. */
static struct lp_clocks start_of(const struct lp_holds *holds, const struct lp_step *wait) {
    uint64_t time = LP_MAX(wait->begin, holds->at.time), passed = time - holds->at.time;
    return (struct lp_clocks){time, LP_MIN(wait->at.cpu_ns, holds->at.cpu_ns + passed),
                              LP_MIN(wait->at.runnable_ns, holds->at.runnable_ns + passed)};
}

static void end_frame(struct lp_holds *holds, uint64_t end) {
    uint64_t length = holds->frame_begin ? end + 1 - holds->frame_begin : 0;
    add_frame(holds, end);
    holds->frame_period =
        holds->frame_period ? LP_MIN(length, holds->frame_period * 5 / 4) : length;
    holds->frame_begin = end + 1;
}

/* A frame may wait twice, for the display and for its time. Another place sets the pace from when
 * it has waited twice in a row. */
static void note_frame(struct lp_holds *holds, const struct lp_step *step) {
    uint32_t key = holds->loop.key;
    if (!holds->loop.is_paced || step->kind == LP_STEP_MARK) return;
    if (key != holds->frame_key && key == holds->last_paced)
        end_frame(holds, holds->last_paced_end);
    if (!holds->frame_key || key == holds->last_paced) holds->frame_key = key;
    if (key == holds->frame_key) end_frame(holds, step->at.time);
    holds->figures.is_woken_for_frames = holds->loop.kind == LP_KIND_LOCK;
    holds->last_paced = key;
    holds->last_paced_end = step->at.time;
}

static void take_idle_wait(struct lp_holds *holds, const struct lp_step *step,
                           const struct lp_place *place) {
    struct lp_clocks begin = start_of(holds, step);
    bool is_same_loop = place->first <= holds->loop.until;
    bool is_one_wait = place->key == holds->loop.key && step->what != holds->turn_site &&
                       begin.cpu_ns - holds->hold.begin.cpu_ns < SAME_CALL &&
                       !holds->hold.makeup.asleep_ns;
    close_hold(holds, begin, is_same_loop ? SURE : AFTER_LAST_WAIT);
    if (place->stack != holds->loop.stack) holds->call_count = holds->proven = 0;
    if (!is_same_loop && holds->stalled_until != begin.time) holds->frame_begin = 0;
    while (holds->proven < holds->call_count && holds->called_by[holds->proven] <= step->at.time)
        holds->proven++;
    holds->loop = *place;
    holds->loop.level = step->level;
    holds->figures.has_loop |= place->is_proven;
    if (holds->start_up.may_resume) start_up_waits(holds, begin, step);
    if (step->kind == LP_STEP_WAIT) {
        lp_site_at(holds->rules->sites, step->what)->is_idle = true;
        if (is_same_loop && !is_one_wait) add_turn(holds, begin.time);
        holds->turn_begin = step->at.time + 1;
        holds->turn_site = step->what;
    }
    if (!holds->start_up.goes_on) note_frame(holds, step);
    open_hold(holds, step->at, LP_NO_HOLD);
}

static const struct lp_place *idle_place_of(const struct lp_holds *holds,
                                            const struct lp_journal *journal,
                                            const struct lp_step *step) {
    const struct lp_wait_site *site = lp_site_at(holds->rules->sites, step->what);
    uint32_t key = step->kind == LP_STEP_MARK ? LP_PLACE_OF_MARKS
                                              : lp_place_key(site->key, site->stack, step->level);
    return lp_idle_place(&journal->places, names_of(holds), key, step->begin);
}

static void take_wait(struct lp_holds *holds, const struct lp_journal *journal,
                      const struct lp_step *step) {
    const struct lp_place *place = idle_place_of(holds, journal, step);
    if (place) {
        take_idle_wait(holds, step, place);
    } else if (blocks_lone_task(holds, step)) {
        holds->figures.has_tasks = true;
        holds->rules->found(holds, lone_stall_of(holds, step), false);
    } else {
        see_stack(holds, lp_site_at(holds->rules->sites, step->what)->stack, step->at.time);
        add_wait(holds, &holds->hold, step);
    }
    struct lp_site_waits waits = waits_of(step);
    if (holds->start_up.may_resume && step->amount)
        lp_makeup_add_waits(&holds->start_up.whole.makeup, &waits);
}

/* The end of a file that the host starts with is the end of start-up, so far. */
static void note_start_up_file(struct lp_holds *holds, const struct lp_step *leave) {
    if (leave->level || !is_start_up_file(holds, leave) || holds->start_up.goes_on) return;
    end_start_up(holds, leave->at);
    holds->hold.kind = LP_NO_HOLD;
}

static inline void take(struct lp_holds *holds, const struct lp_journal *journal,
                        const struct lp_step *step) {
    switch (step->kind) {
    case LP_STEP_CALL:
    case LP_STEP_RESUME: take_entry(holds, step); break;
    case LP_STEP_LEAVE:
        if (holds->start_up.may_resume) note_start_up_file(holds, step);
        take_leave(holds, step);
        break;
    case LP_STEP_SAMPLE: take_sample(holds, step); break;
    case LP_STEP_PAUSE: take_pause(holds, step); break;
    case LP_STEP_GAP:
        close_hold(holds, step->at, AFTER_LAST_WAIT);
        holds->turn_begin = holds->frame_begin = 0;
        break;
    default: take_wait(holds, journal, step);
    }
    if (holds->loop.key || holds->task_level)
        holds->figures.judged_ns += step->at.time - holds->at.time;
    holds->at = step->at;
}

void lp_holds_begin(struct lp_holds *holds, struct lp_hold_rules *rules, struct lp_clocks at,
                    bool is_born) {
    holds->rules = rules;
    holds->at = at;
    holds->start_up.goes_on = holds->start_up.may_resume = is_born;
    reset(&holds->start_up.whole, LP_HOLD_GAME_FRAME, at);
}

/* Takes in what has been learnt of the places since the last steps were judged. */
static void catch_up(struct lp_holds *holds, const struct lp_places *places) {
    const struct lp_place *first = lp_first_idle_place(places, names_of(holds));
    const struct lp_place *loop = lp_place_with(places, holds->loop.key);
    uint32_t level = holds->loop.level;
    holds->task_level = places->task_level;
    holds->figures.has_tasks |= places->task_level != 0;
    holds->expects_loop = first && (first->is_proven || !places->task_level);
    if (first) holds->first = *first;
    if (loop) {
        holds->loop = *loop;
        holds->loop.level = level;
    } else if (first && !holds->loop.key && !holds->start_up.goes_on) {
        holds->loop = *first;
        holds->figures.has_loop |= first->is_proven;
        if (!holds->hold.kind) open_hold(holds, holds->at, LP_HOLD_CALL);
    }
}

void lp_holds_take(struct lp_holds *holds, const struct lp_journal *journal, size_t count) {
    catch_up(holds, &journal->places);
    for (size_t i = 0; i < count; i++) take(holds, journal, &journal->steps.items[i]);
}

bool lp_holds_await(struct lp_holds *holds, const struct lp_journal *journal,
                    const struct lp_step *wait) {
    const struct lp_place *place = idle_place_of(holds, journal, wait);
    if (!place) return false;
    lp_site_at(holds->rules->sites, wait->what)->is_idle = true;
    close_hold(holds, start_of(holds, wait),
               place->first <= holds->loop.until ? SURE : AFTER_LAST_WAIT);
    return true;
}

bool lp_holds_peek(struct lp_holds *holds, struct lp_clocks now, const struct lp_step *wait,
                   struct lp_finding *stall) {
    struct lp_hold hold = holds->hold;
    bool is_stall = false;
    if (holds->start_up.may_resume && !holds->start_up.asleep_ns && holds->expects_loop &&
        !holds->loop.stack && !holds->loop.is_proven)
        return false;
    if (wait && blocks_lone_task(holds, wait)) {
        *stall = lone_stall_of(holds, wait);
        return true;
    }
    hold.makeup = (struct lp_makeup){holds->hold.makeup.samples, holds->hold.makeup.pauses};
    LP_EACH (waits, holds->hold.makeup.waits) lp_makeup_add_waits(&hold.makeup, waits);
    if (wait) add_wait(holds, &hold, wait);
    if (is_long(holds, &hold, now)) {
        *stall = stall_of(holds, &hold, now);
        is_stall = judge(holds, stall, AFTER_LAST_WAIT) != NO_STALL;
        if (!is_stall) lp_finding_free(stall);
    }
    lp_makeup_clear(&hold.makeup);
    free(hold.makeup.waits.items);
    return is_stall;
}

/* The last turn, and the last frame, are known only as far as a stall shows them. */
void lp_holds_end(struct lp_holds *holds, struct lp_clocks at) {
    close_hold(holds, at, AFTER_LAST_WAIT);
    if (holds->stalled_until >= holds->turn_begin) add_turn(holds, holds->stalled_until);
    if (holds->stalled_until >= holds->frame_begin) add_frame(holds, holds->stalled_until);
    if (holds->start_up.goes_on && holds->loop.key) end_start_up(holds, holds->at);
}

void lp_loop_figures_free(struct lp_loop_figures *figures) {
    lp_latency_free(&figures->turns);
    lp_latency_free(&figures->frames);
    lp_parts_free(&figures->start_up.parts);
    lp_makeup_free(&figures->brief);
    free(figures->each_frame.items);
}

void lp_holds_free(struct lp_holds *holds) {
    lp_loop_figures_free(&holds->figures);
    lp_makeup_free(&holds->hold.makeup);
    lp_makeup_free(&holds->start_up.whole.makeup);
    lp_map_free(&holds->start_up.files);
}
