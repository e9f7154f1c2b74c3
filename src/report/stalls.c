#include "src/report/stalls.h"

#include <string.h>

#include "src/wire/stamp.h"

/* When a journal has so many steps, the older half is judged. */
#define STEPS 8192
#define STEPS_WITHOUT_LUA 512

#define GRAIN 64                            /* times shorter than a stall */
#define BRIEF_SLEEP (5 * LP_MS)             /* a longer one in no known call may have been a stop */
#define AT_THE_END (2 * LP_MS)              /* of a thread */
#define NEXT_STEP_WITHIN (10 * LP_MS)       /* or the last step is judged without it */
#define HINDSIGHT (300 * LP_MS)             /* that a listener has, while no loop is known */
#define LONGEST_FIRST_SLEEP (3 * LP_SECOND) /* that may yet prove to be a loop's */

/* Brief waits are a finding from so many, and from one part in so many of their loop's time. */
#define MANY_WAITS 10
#define LARGE_SHARE 10

struct lp_stall_thread {
    struct lp_holds holds;
    struct lp_journal journal;
    struct lp_stalls *stalls;
    int32_t pid, tid;
    uint64_t cpu_ns, runnable_ns; /* in its spans that have closed */
    uint64_t last_left;           /* when a slice last ended, plus 1 */
    uint32_t last_level;          /* of that slice */
    uint64_t reader;              /* the coroutine that has read in its slice, or 0 */
    uint32_t read_site;
    uint64_t loop_like_end; /* of the last wait that may_be_loop, plus 1 */
};

struct lp_last_stall {
    struct lp_finding stall;
    int32_t pid, tid;
};

static inline struct lp_clocks clocks_of(const struct lp_stalls *stalls,
                                         const struct lp_stall_thread *own,
                                         const struct lp_thread *thread, uint64_t time) {
    uint64_t since = LP_MAX(thread->since, stalls->observer.model->window.begin);
    uint64_t open = time - LP_MIN(since, time);
    return (struct lp_clocks){time, own->cpu_ns + (thread->state == LP_ON_CPU ? open : 0),
                              own->runnable_ns + (thread->state == LP_RUNNABLE ? open : 0)};
}

static const struct lp_coroutine *running(const struct lp_model *model,
                                          const struct lp_thread *thread) {
    return thread->top ? &model->coroutines.items[thread->top] : NULL;
}

static void judge_steps(struct lp_stalls *stalls, struct lp_stall_thread *own, size_t count) {
    lp_places_rank(&own->journal.places, stalls->rules.lens);
    lp_holds_take(&own->holds, &own->journal, count);
    lp_journal_drop(&own->journal, count);
}

static struct lp_stall_thread *add_thread(struct lp_stalls *stalls,
                                          const struct lp_thread *thread) {
    struct lp_stall_thread *own = *LP_AT(stalls->threads, thread->handle) = lp_alloc(sizeof *own);
    uint64_t begin = LP_MAX(thread->born, stalls->observer.model->window.begin);
    own->stalls = stalls;
    own->pid = thread->pid;
    own->tid = thread->tid;
    own->journal.grain = stalls->rules.threshold / GRAIN;
    lp_holds_begin(&own->holds, &stalls->rules, (struct lp_clocks){begin},
                   begin == thread->born && !thread->is_under_way);
    return own;
}

static inline struct lp_stall_thread *thread_of(struct lp_stalls *stalls,
                                                const struct lp_thread *thread) {
    struct lp_stall_thread *own = *LP_AT(stalls->threads, thread->handle);
    return own ? own : add_thread(stalls, thread);
}

/* A window, a fork or an attachment may find calls and coroutines running. */
static void catch_up(struct lp_stalls *stalls, struct lp_stall_thread *own,
                     const struct lp_thread *thread) {
    struct lp_journal *journal = &own->journal;
    const struct lp_coroutine *top = running(stalls->observer.model, thread);
    struct lp_clocks at =
        journal->steps.count ? journal->steps.items[journal->steps.count - 1].at : own->holds.at;
    if (top && top->slice_begin > LP_MAX(at.time, thread->since))
        at = clocks_of(stalls, own, thread, top->slice_begin);
    while (journal->level > thread->calls + thread->resumes) lp_journal_leave(journal, at, 0, NULL);
    while (journal->level < thread->calls + thread->resumes) {
        journal->level++;
        journal->has_lua = true;
        lp_journal_add(journal, at, top ? LP_STEP_RESUME : LP_STEP_CALL, top ? top->body : 0);
    }
}

/* The thread's journal, ready for another step. */
static inline struct lp_stall_thread *follow(struct lp_stalls *stalls,
                                             const struct lp_thread *thread) {
    struct lp_stall_thread *own = thread_of(stalls, thread);
    size_t count = own->journal.steps.count;
    if (count >= (own->journal.has_lua ? STEPS : STEPS_WITHOUT_LUA))
        judge_steps(stalls, own, count / 2);
    if (own->journal.level != thread->calls + thread->resumes) catch_up(stalls, own, thread);
    return own;
}

static inline struct lp_clocks now_of(const struct lp_stalls *stalls,
                                      const struct lp_stall_thread *own,
                                      const struct lp_thread *thread) {
    return clocks_of(stalls, own, thread, stalls->observer.model->now);
}

/* The observer */

#define FOLLOW(observer, thread)                                                                   \
    struct lp_stalls *stalls = (struct lp_stalls *)(observer);                                     \
    struct lp_stall_thread *own = follow(stalls, thread);                                          \
    struct lp_clocks now = now_of(stalls, own, thread)

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    uint64_t length = span->end - span->begin;
    if (!length) return;
    FOLLOW(observer, thread);
    own->cpu_ns = now.cpu_ns;
    own->runnable_ns = now.runnable_ns;
    if (span->state == LP_UNKNOWN) lp_journal_add(&own->journal, now, LP_STEP_GAP, 0);
    if (thread->cpu == LP_CPU_ASLEEP && lp_state_is_asleep(span->state) && !span->wait &&
        length < BRIEF_SLEEP)
        lp_journal_wait(&own->journal, now, &stalls->sites,
                        &(struct lp_wait){.target = "", .begin = span->begin, .asleep_ns = length},
                        NULL);
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    FOLLOW(observer, thread);
    lp_journal_resume(&own->journal, now, coroutine,
                      observer->model->live_coroutines > thread->resumes + 1);
}

static void on_slice_end(struct lp_observer *observer, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine) {
    FOLLOW(observer, thread);
    stalls->handed_on = own->reader == coroutine->ordinal ? own->read_site : 0;
    lp_site_at(&stalls->sites, stalls->handed_on)->handed_on += stalls->handed_on != 0;
    if (stalls->handed_on) own->reader = 0;
    own->last_left = now.time + 1;
    own->last_level = own->journal.level;
    lp_journal_leave(&own->journal, now, coroutine->body, coroutine);
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    const struct lp_thread *thread = &observer->model->threads.items[slice->thread];
    struct lp_stall_thread *own = follow(stalls, thread);
    lp_journal_slice(&own->journal, clocks_of(stalls, own, thread, slice->begin),
                     slice->end - slice->begin, coroutine, observer->model->live_coroutines > 1);
    own->last_left = slice->end + 1;
    own->last_level = own->journal.level + 1;
}

static void on_depth(struct lp_observer *observer, const struct lp_thread *thread, uint32_t depth,
                     uint32_t callee) {
    FOLLOW(observer, thread);
    for (uint32_t at = thread->calls; at < depth; at++) lp_journal_call(&own->journal, now);
    for (uint32_t at = thread->calls; at > depth; at--)
        lp_journal_leave(&own->journal, now, callee, NULL);
}

static void on_poll(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_wait *wait) {
    FOLLOW(observer, thread);
    lp_journal_wait(&own->journal, now, &stalls->sites, wait, running(observer->model, thread));
}

/* A coroutine that has never yielded, and waits as a loop does, may be the others' loop. */
static bool may_be_loop(const struct lp_stalls *stalls, const struct lp_coroutine *waiter,
                        const struct lp_wait *wait) {
    if (!waiter || waiter->has_yielded || !wait->call) return false;
    enum lp_fitness fitness = lp_fitness_of(stalls->sites.names, wait);
    return fitness == LP_IDLE_FOR_MANY ||
           (fitness == LP_IDLE_FOR_TIME && wait->asleep_ns < LONGEST_FIRST_SLEEP);
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    struct lp_stall_thread *own = thread_of(stalls, thread);
    const struct lp_coroutine *waiter = running(observer->model, thread);
    if (may_be_loop(stalls, waiter, &thread->wait)) own->loop_like_end = observer->model->now + 1;
    if (waiter && lp_is_reading(&thread->wait)) {
        own->reader = waiter->ordinal;
        own->read_site = lp_site_number(&stalls->sites, &thread->wait);
    }
    on_poll(observer, thread, &thread->wait);
}

static void on_game_frame(struct lp_observer *observer, const struct lp_thread *thread,
                          uint64_t length) {
    (void)length;
    FOLLOW(observer, thread);
    lp_journal_mark(&own->journal, now);
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    if (!thread || !sample->stack) return;
    FOLLOW(observer, thread);
    own->journal.has_lua |= lp_frame_of(&observer->model->names, sample->stack)->caller != 0;
    lp_places_see(&own->journal.places, &observer->model->names, sample->stack);
    lp_journal_add(&own->journal, now, LP_STEP_SAMPLE, sample->stack)->flags =
        (uint8_t)sample->flags;
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    (void)coroutine;
    FOLLOW(observer, thread);
    lp_journal_add(&own->journal, now, LP_STEP_PAUSE, pause->stack)->amount = pause->cpu_ns;
}

/* Where the recording is too short to show turns, a coroutine that runs to its end leaves those
 * that are suspended waiting for good. */
static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    const struct lp_model *model = observer->model;
    bool is_alone = model->live_coroutines == 1 && stalls->left_waiting <= model->now;
    if (coroutine->state == LP_ON_CPU && stalls->handed_on &&
        !(fate == LP_FATE_OUTLIVED && is_alone))
        lp_site_at(&stalls->sites, stalls->handed_on)->handed_on--; /* that was no yield */
    if (fate == LP_FATE_OUTLIVED && coroutine->state == LP_SUSPENDED && coroutine->has_yielded) {
        stalls->left_waiting = observer->model->now + 1;
        stalls->left_waiting_pid = coroutine->pid;
    }
}

static void add_shares(struct lp_stalls *stalls, const struct lp_loop_figures *figures) {
    LP_EACH (waits, figures->brief.waits) {
        const struct lp_wait_site *site = lp_site_at(&stalls->sites, waits->site);
        struct lp_tally tally = waits->tally;
        if (!site->stack || tally.count < MANY_WAITS || tally.total_ns <= stalls->rules.threshold ||
            tally.total_ns * LARGE_SHARE < figures->judged_ns)
            continue;
        double share = (double)tally.total_ns / (double)LP_MAX(figures->judged_ns, tally.total_ns);
        lp_findings_add(stalls->findings,
                        (struct lp_finding){LP_FOUND_BLOCKED, lp_site_key(site->stack, site->call),
                                            tally, site->stack, waits->worst_end - tally.max_ns,
                                            waits->worst_end, lp_copy(site->call),
                                            lp_copy(waits->target ? waits->target : ""),
                                            .share = share});
    }
}

static void free_thread(struct lp_stall_thread *own) {
    if (!own) return;
    lp_journal_free(&own->journal);
    lp_holds_free(&own->holds);
    free(own);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    FOLLOW(observer, thread);
    struct lp_loop_figures *figures = &own->holds.figures;
    if (!own->journal.places.task_level && stalls->left_waiting_pid == thread->pid &&
        own->last_left >= stalls->left_waiting && own->loop_like_end + AT_THE_END < own->last_left)
        own->journal.places.task_level = own->last_level;
    stalls->cut_off = thread->is_cut_off ? now.time + 1 : 0;
    own->holds.is_final = true;
    judge_steps(stalls, own, own->journal.steps.count);
    lp_holds_end(&own->holds, now);
    stalls->cut_off = 0;
    if (!stalls->listener && own->journal.has_lua && (own->holds.loop.key || figures->has_tasks)) {
        add_shares(stalls, figures);
        *LP_APPEND(stalls->loops) = (struct lp_loop){thread->pid, thread->tid, *figures};
        *figures = (struct lp_loop_figures){0};
    }
    free_thread(own);
    stalls->threads.items[thread->handle] = NULL;
}

static void keep(struct lp_stalls *stalls, struct lp_last_stall found) {
    const struct lp_finding *stall = &found.stall;
    *LP_APPEND(stalls->cases) =
        (struct lp_stall_case){found.pid,    found.tid,  stall->kind,     stall->stack,
                               stall->begin, stall->end, stall->estimated};
    lp_findings_add(stalls->findings, found.stall);
}

/* A host's other threads may pace themselves too. Their late frames are not Lua's, unless the
 * program has marked them. */
static bool concerns_lua(const struct lp_stall_thread *own, const struct lp_finding *stall) {
    return own->journal.has_lua || own->holds.loop.key == LP_PLACE_OF_MARKS ||
           lp_stack_is_lua(own->stalls->sites.names, stall->stack);
}

static void on_found(struct lp_holds *holds, struct lp_finding stall, bool is_in_doubt) {
    const struct lp_stall_thread *own = (struct lp_stall_thread *)holds;
    struct lp_stalls *stalls = own->stalls;
    struct lp_last_stall found = {stall, own->pid, own->tid};
    if (!concerns_lua(own, &stall)) {
        lp_finding_free(&stall);
        return;
    }
    found.stall.is_ongoing = stalls->cut_off && stall.end + AT_THE_END >= stalls->cut_off;
    is_in_doubt &= !found.stall.is_ongoing;
    if (!stalls->listener && is_in_doubt) {
        *LP_APPEND(stalls->last_stalls) = found;
    } else if (!stalls->listener) {
        keep(stalls, found);
    } else {
        stalls->listener->pid = own->pid;
        if (!is_in_doubt) stalls->listener->found(stalls->listener, &stall);
        lp_finding_free(&stall);
    }
}

static int longest_turn_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_loop *)a)->figures.turns.max_ns,
                         ((const struct lp_loop *)b)->figures.turns.max_ns);
}

/* A program that ends well was shutting down. One that fails may have been interrupted. */
static void on_finish(struct lp_observer *observer) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    const struct lp_model *model = observer->model;
    LP_EACH (last, stalls->last_stalls)
        if (model->run.has_status && model->run.wait_status &&
            last->stall.end + LP_SECOND / 10 >= model->now)
            keep(stalls, *last);
        else
            lp_finding_free(&last->stall);
    stalls->last_stalls.count = 0;
    LP_SORT(stalls->loops, longest_turn_first);
}

/* Snapshots */

static void on_retell(struct lp_observer *observer, struct lp_sink *sink) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    const struct lp_model *model = observer->model;
    for (uint32_t handle = 0; handle < stalls->threads.count; handle++) {
        struct lp_stall_thread *own = stalls->threads.items[handle];
        if (!own) continue;
        lp_places_rank(&own->journal.places, stalls->rules.lens);
        lp_places_retell(&own->journal.places, model, handle, sink);
    }
    if (stalls->rules.threshold < LP_DEFAULT_STALL)
        sink->put(sink, &(struct lp_event){model->now, LP_EVENT_STALL_LIMIT,
                                           .value = stalls->rules.threshold});
}

static void on_recall(struct lp_observer *observer, const struct lp_event *event) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    if (event->kind == LP_EVENT_STALL_LIMIT && stalls->may_lower && event->value)
        stalls->rules.threshold = LP_MIN(stalls->rules.threshold, event->value);
    if (event->kind != LP_EVENT_LOOP || observer->model->now > observer->model->window.begin)
        return;
    struct lp_stall_thread *own = thread_of(stalls, &observer->model->threads.items[event->thread]);
    own->holds.start_up.goes_on = own->holds.start_up.may_resume = false;
    lp_places_recall(&own->journal.places, event);
}

void lp_stalls_init(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                    struct lp_findings *findings, uint64_t threshold) {
    *stalls = (struct lp_stalls){
        .observer = {.thread_span = on_thread_span,
                     .resume = on_resume,
                     .slice_end = on_slice_end,
                     .whole_slice = on_whole_slice,
                     .sample = on_sample,
                     .pause = on_pause,
                     .game_frame = on_game_frame,
                     .wait_end = on_wait_end,
                     .depth = on_depth,
                     .poll = on_poll,
                     .thread_end = on_thread_end,
                     .coroutine_end = on_coroutine_end,
                     .finish = on_finish,
                     .retell = on_retell,
                     .recall = on_recall},
        .rules = {lens, &stalls->sites, threshold ? threshold : LP_DEFAULT_STALL, true, on_found},
        .sites.names = &model->names,
        .may_lower = !threshold,
        .findings = findings};
    lp_model_observe(model, &stalls->observer);
}

/* A running program */

static void on_turn(struct lp_holds *holds, uint64_t length) {
    const struct lp_stall_thread *own = (struct lp_stall_thread *)holds;
    if (own->journal.has_lua) own->stalls->listener->turn(own->stalls->listener, length);
}

void lp_stalls_listen(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                      struct lp_stall_listener *listener, uint64_t threshold) {
    lp_stalls_init(stalls, model, lens, NULL, threshold);
    stalls->rules.keeps_figures = false;
    stalls->rules.turn = listener->turn ? on_turn : NULL;
    stalls->listener = listener;
}

static bool has_waiting_coroutine(const struct lp_model *model, int32_t pid) {
    LP_EACH (each, model->coroutines)
        if (each->ordinal && each->pid == pid && each->state == LP_SUSPENDED && each->has_yielded)
            return true;
    return false;
}

/* The wait that the thread is in, as it would be if it ended now. */
static struct lp_wait wait_so_far(const struct lp_thread *thread, uint64_t now) {
    struct lp_wait wait = thread->wait;
    if (thread->cpu == LP_CPU_ASLEEP) wait.asleep_ns += now - thread->since;
    return wait;
}

/* Judges the steps up to `until`, but for a leave whose flags the next step may yet set. */
static void judge_so_far(struct lp_stall_thread *own, uint64_t time, uint64_t until, bool waits) {
    struct lp_journal *journal = &own->journal;
    size_t count = journal->steps.count;
    while (count && journal->steps.items[count - 1].at.time > until) count--;
    if (count && journal->last_leave == count && !waits &&
        time < journal->steps.items[count - 1].at.time + NEXT_STEP_WITHIN)
        count--;
    lp_holds_take(&own->holds, journal, count);
    lp_journal_drop(journal, count);
}

/* `wait` is the one that the thread is in, or NULL. It `is_evident` if no loop or generator would
 * wait like that. */
static void tell(struct lp_stalls *stalls, struct lp_stall_thread *own, struct lp_clocks now,
                 const struct lp_step *wait, bool is_evident) {
    struct lp_places *places = &own->journal.places;
    struct lp_finding stall;
    lp_places_rank(places, stalls->rules.lens);
    bool is_known = places->task_level || lp_first_idle_place(places, stalls->rules.lens->names);
    judge_so_far(own, now.time, now.time - (is_known ? 0 : LP_MIN(HINDSIGHT, now.time)), wait);
    if (!is_known && !is_evident) return;
    if ((wait && lp_holds_await(&own->holds, &own->journal, wait)) || !stalls->listener->goes_on ||
        !lp_holds_peek(&own->holds, now, wait, &stall))
        return;
    stalls->listener->pid = own->pid;
    stalls->listener->goes_on(stalls->listener, &stall);
    lp_finding_free(&stall);
}

/* The thread is judged as if the recording ended now. A wait that is not over is noted on a copy of
 * the places, since it will be noted again at its end. */
static void look_at(struct lp_stalls *stalls, const struct lp_thread *thread, uint64_t time) {
    const struct lp_model *model = stalls->observer.model;
    const struct lp_coroutine *top = running(model, thread);
    struct lp_stall_thread *own = follow(stalls, thread);
    struct lp_journal *journal = &own->journal;
    struct lp_clocks now = clocks_of(stalls, own, thread, time);
    struct lp_wait wait = wait_so_far(thread, time);
    if (top && !journal->places.task_level && time - top->slice_begin > stalls->rules.threshold &&
        !may_be_loop(stalls, top, &wait) && has_waiting_coroutine(model, thread->pid))
        journal->places.task_level = journal->level;
    if (!wait.call) {
        tell(stalls, own, now, NULL, false);
        return;
    }
    struct lp_places known = journal->places;
    memset(&journal->places.all, 0, sizeof known.all);
    LP_EACH (place, known.all) *LP_APPEND(journal->places.all) = *place;
    lp_journal_wait(journal, now, &stalls->sites, &wait, top);
    struct lp_step last = journal->steps.items[--journal->steps.count];
    tell(stalls, own, now, &last, !may_be_loop(stalls, top, &wait) && !lp_is_reading(&wait));
    free(last.target);
    free(journal->places.all.items);
    journal->places = known;
}

void lp_stalls_look(struct lp_stalls *stalls, uint64_t now) {
    const struct lp_model *model = stalls->observer.model;
    LP_EACH (thread, model->threads)
        if (thread->ordinal) look_at(stalls, thread, LP_MAX(now, model->now));
}

size_t lp_stalls_judged_threads(const struct lp_stalls *stalls) {
    size_t count = 0;
    LP_EACH (own, stalls->threads)
        count += *own && (*own)->journal.has_lua &&
                 ((*own)->holds.loop.key || (*own)->holds.figures.has_tasks);
    return count;
}

/* The results */

const struct lp_start_up *lp_longest_start_up(const struct lp_stalls *stalls) {
    const struct lp_start_up *longest = NULL;
    LP_EACH (loop, stalls->loops)
        if (loop->figures.start_up.duration_ns > (longest ? longest->duration_ns : 0))
            longest = &loop->figures.start_up;
    return longest;
}

/* Several threads that are woken to a beat are workers with a timer, and no game. */
static bool is_one_of_a_pool(const struct lp_stalls *stalls, const struct lp_loop *loop) {
    if (!loop->figures.is_woken_for_frames) return false;
    LP_EACH (other, stalls->loops)
        if (other != loop && other->pid == loop->pid && other->figures.is_woken_for_frames)
            return true;
    return false;
}

const struct lp_loop *lp_paced_loop(const struct lp_stalls *stalls) {
    const struct lp_loop *most = NULL;
    LP_EACH (loop, stalls->loops)
        if (loop->figures.frames.count > (most ? most->figures.frames.count : 0) &&
            !is_one_of_a_pool(stalls, loop))
            most = loop;
    return most;
}

bool lp_stalls_have_loop(const struct lp_stalls *stalls) {
    LP_EACH (loop, stalls->loops)
        if (loop->figures.has_loop) return true;
    return false;
}

bool lp_stalls_were_judged(const struct lp_stalls *stalls) {
    LP_EACH (loop, stalls->loops)
        if (loop->figures.has_tasks) return true;
    return stalls->cases.count || lp_stalls_have_loop(stalls);
}

void lp_stalls_free(struct lp_stalls *stalls) {
    LP_EACH (own, stalls->threads) free_thread(*own);
    LP_EACH (last, stalls->last_stalls) lp_finding_free(&last->stall);
    LP_EACH (loop, stalls->loops) lp_loop_figures_free(&loop->figures);
    free(stalls->threads.items);
    free(stalls->last_stalls.items);
    free(stalls->cases.items);
    free(stalls->loops.items);
    lp_sites_free(&stalls->sites);
}
