#include "src/report/journal.h"

#include <string.h>

#include "src/wire/stamp.h"

#define AT_ONCE LP_MS

static inline size_t slot_of(uint32_t level) {
    return LP_MIN(level, LP_LEVELS - 1);
}

static inline void follow_leave(struct lp_journal *journal, uint64_t time, unsigned flags) {
    if (!journal->last_leave || journal->last_leave > journal->steps.count) return;
    struct lp_step *leave = &journal->steps.items[journal->last_leave - 1];
    leave->flags |=
        (flags & LP_STEP_AGAIN) | (time - leave->at.time < AT_ONCE ? LP_STEP_FOLLOWED : 0);
    journal->last_leave = 0;
}

void lp_journal_call(struct lp_journal *journal, struct lp_clocks at) {
    follow_leave(journal, at.time, 0);
    journal->has_lua = true;
    lp_places_dispatch(&journal->places, ++journal->level, false, 0);
    journal->last_runs[slot_of(journal->level)].is_recent = false;
    lp_journal_add(journal, at, LP_STEP_CALL, 0);
}

/* A coroutine that is woken after another has run is a task, unless that other was a generator that
 * began and was used while it waited. Returns the flags of the resume. */
static inline unsigned note_resume(struct lp_journal *journal, uint32_t level,
                                   const struct lp_coroutine *coroutine) {
    const struct lp_last_run *last = &journal->last_runs[slot_of(level)];
    struct lp_places *places = &journal->places;
    journal->has_lua = true;
    if (level <= LP_LEVELS && places->open[level - 1] | places->unwoken[level - 1])
        lp_places_dispatch(places, level, coroutine->has_yielded, coroutine->since);
    if (last->ordinal == coroutine->ordinal) return last->is_recent ? LP_STEP_AGAIN : 0;
    if (!coroutine->has_yielded || !last->ordinal ||
        (last->has_yielded && last->born > coroutine->since))
        return 0;
    if (!places->task_level || level < places->task_level) places->task_level = level;
    return LP_STEP_TURN;
}

static inline uint64_t waited(const struct lp_coroutine *coroutine, uint64_t time) {
    return coroutine->has_yielded ? LP_MAX(time - LP_MIN(coroutine->since, time), 1) : 0;
}

static inline void add_resume(struct lp_journal *journal, struct lp_clocks at, unsigned flags,
                              const struct lp_coroutine *coroutine) {
    follow_leave(journal, at.time, flags);
    journal->level++;
    struct lp_step *step = lp_journal_add(journal, at, LP_STEP_RESUME, coroutine->body);
    step->flags = (uint8_t)flags;
    step->amount = waited(coroutine, at.time);
}

void lp_journal_resume(struct lp_journal *journal, struct lp_clocks at,
                       const struct lp_coroutine *coroutine, bool is_among_others) {
    unsigned flags = note_resume(journal, journal->level + 1, coroutine);
    add_resume(journal, at, flags | (is_among_others ? LP_STEP_AMONG : 0), coroutine);
}

/* Only a coroutine that is resumed a second time is known to have yielded. */
static inline void note_run(struct lp_journal *journal, uint32_t level,
                            const struct lp_coroutine *coroutine) {
    journal->last_runs[slot_of(level)] =
        (struct lp_last_run){coroutine->ordinal, coroutine->born, coroutine->has_yielded, true};
}

void lp_journal_leave(struct lp_journal *journal, struct lp_clocks at, uint32_t function,
                      const struct lp_coroutine *coroutine) {
    if (coroutine) note_run(journal, journal->level, coroutine);
    if (journal->level + 1 < LP_LEVELS) journal->last_runs[journal->level + 1].ordinal = 0;
    journal->level -= journal->level != 0;
    lp_journal_add(journal, at, LP_STEP_LEAVE, function)->amount =
        coroutine ? coroutine->ordinal : 0;
    journal->last_leave = journal->steps.count;
}

void lp_journal_slice(struct lp_journal *journal, struct lp_clocks at, uint64_t length,
                      const struct lp_coroutine *coroutine, bool is_among_others) {
    struct lp_clocks end = {at.time + length, at.cpu_ns + length, at.runnable_ns};
    unsigned flags = note_resume(journal, journal->level + 1, coroutine);
    size_t count = journal->steps.count;
    struct lp_step *steps = journal->steps.items;
    if (count >= 2 && journal->last_leave == count && steps[count - 2].kind == LP_STEP_RESUME &&
        end.time - steps[count - 2].at.time < journal->grain) {
        struct lp_step *resume = &steps[count - 2];
        resume->flags |= flags & LP_STEP_TURN;
        resume->amount = LP_MAX(resume->amount, waited(coroutine, at.time));
        resume[1].at = end;
        note_run(journal, journal->level + 1, coroutine);
        return;
    }
    add_resume(journal, at, flags | (is_among_others ? LP_STEP_AMONG : 0), coroutine);
    lp_journal_leave(journal, end, coroutine->body, coroutine);
}

void lp_journal_wait(struct lp_journal *journal, struct lp_clocks at, struct lp_sites *sites,
                     const struct lp_wait *wait, const struct lp_coroutine *waiter) {
    uint32_t number = wait->call ? lp_site_number(sites, wait) : 0;
    enum lp_fitness fitness = wait->call ? lp_fitness_of(sites->names, wait) : LP_NEVER_IDLE;
    uint32_t stack = lp_site_at(sites, number)->stack;
    uint64_t site = lp_site_at(sites, number)->key;
    if (fitness >= LP_IDLE_FOR_ONE)
        journal->last_runs[slot_of(journal->level + 1)].is_recent = false;
    journal->has_lua |= stack != 0;
    if (number)
        lp_places_visit(&journal->places, lp_place_key(site, stack, journal->level),
                        &(struct lp_visit){site, stack, journal->level, fitness, wait->kind,
                                           wait->begin, at.time, wait->asleep_ns, waiter});
    struct lp_step *step = lp_journal_add(journal, at, LP_STEP_WAIT, number);
    step->begin = wait->begin;
    step->amount = wait->asleep_ns;
    step->flags = waiter ? LP_STEP_IN_COROUTINE : 0;
    if (wait->asleep_ns && wait->target[0]) step->target = lp_copy(wait->target);
}

void lp_journal_mark(struct lp_journal *journal, struct lp_clocks at) {
    lp_places_visit(&journal->places, LP_PLACE_OF_MARKS,
                    &(struct lp_visit){.level = journal->level,
                                       .fitness = LP_IDLE_FOR_TIME,
                                       .begin = at.time,
                                       .end = at.time});
    lp_journal_add(journal, at, LP_STEP_MARK, 0)->begin = at.time;
}

void lp_journal_drop(struct lp_journal *journal, size_t count) {
    if (!count) return;
    for (size_t i = 0; i < count; i++) free(journal->steps.items[i].target);
    journal->steps.count -= count;
    journal->last_leave -= LP_MIN(journal->last_leave, count);
    memmove(journal->steps.items, journal->steps.items + count,
            journal->steps.count * sizeof *journal->steps.items);
}

void lp_journal_free(struct lp_journal *journal) {
    lp_journal_drop(journal, journal->steps.count);
    free(journal->steps.items);
    free(journal->places.all.items);
}
