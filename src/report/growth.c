/* growth.c: what a line has retained at some moment is the least that it has live from then on, so
 * garbage and passing peaks count for nothing. That curve must go on rising, and the floors of a
 * heap must bear it out. */
#include "src/report/growth.h"

#include "src/wire/stamp.h"

#define LEAST_SPAN (50 * LP_MS)
#define LEAST_SAMPLES 8
#define LEAST_BYTES (256 << 10)
#define LEAST_BYTES_OF_FLOORS (4 << 20)
#define LEAST_RISES 3
#define MANY_RISES 12
#define LEAST_TURNS 16 /* of a loop, or the growth is one piece of work that loads something */
#define DEVIATIONS 4   /* of the sampling error */

/* An array that has just doubled takes twice as long to do so again, and a heap to be collected.
 * So in steady growth the last of those steps is at least about half-way. */
#define NEXT_STEP 2.2
#define HALF_WAY 0.45

/* The last part of a run, in which growth must still go on. An idle loop does some work too. */
static const double last_part[LP_PROGRESSES] = {1.0 / 12, 1.0 / 8, 1.0 / 8};

/* One measure of progress, on which the judged part lies between 0 and 1. */
struct axis {
    struct lp_growth_terms terms;
    enum lp_progress by;
    size_t last;
    double places[LP_MOMENTS];
};

/* It never falls. The first point is where it starts from. */
struct curve {
    struct heap_point {
        size_t moment;
        double place, level;
    } points[LP_MOMENTS];
    size_t count;
    double given_back; /* the most that had been live for a whole period, and was freed later */
    double early_peak; /* the most that was live for a whole period, up to about the middle */
};

static const struct lp_moment *moment_at(const struct axis *axis, size_t number) {
    return &axis->terms.chronicle->moments.items[number];
}

/* Returns false if that measure cannot be used. */
static bool lay_axis(struct axis *axis, struct lp_growth_terms terms, enum lp_progress by) {
    *axis = (struct axis){terms, by, terms.chronicle->moments.count - 1};
    const struct lp_moment *first = moment_at(axis, terms.first),
                           *end = moment_at(axis, axis->last);
    uint64_t length = end->progress[by] - first->progress[by];
    if (!length || end->time - first->time < LEAST_SPAN || (by != LP_IN_TIME && !terms.has_loop))
        return false;
    if (by != LP_IN_DISPATCHES) length -= LP_MIN(terms.closing_ns, length / 3);
    for (size_t i = terms.first; i <= axis->last; i++)
        axis->places[i] = LP_MIN(
            (double)(moment_at(axis, i)->progress[by] - first->progress[by]) / (double)length, 1);
    return true;
}

static struct heap_point end_of(const struct curve *curve) {
    return curve->points[curve->count - 1];
}

static void add_point(struct curve *curve, const struct axis *axis, size_t moment, int64_t level) {
    curve->points[curve->count++] =
        (struct heap_point){moment, axis->places[moment], (double)level};
}

/* Up to the moment `last`, when it had `value`. It has a point for each rise. */
static void trace_retained(struct curve *curve, const struct axis *axis,
                           const struct lp_live_series *series, size_t last, int64_t value) {
    int64_t levels[LP_MOMENTS];
    curve->count = 0;
    curve->given_back = curve->early_peak = 0;
    levels[last] = value;
    for (size_t i = last; i > axis->terms.first; i--) {
        levels[i - 1] = LP_MIN(levels[i], series->periods[i].low);
        if (axis->places[i] < (1 - HALF_WAY) * axis->places[last])
            curve->early_peak = LP_MAX(curve->early_peak, (double)series->periods[i].low);
        if (axis->places[i] > 0.25)
            curve->given_back =
                LP_MAX(curve->given_back, (double)(series->periods[i].low - levels[i - 1]));
    }
    for (size_t i = axis->terms.first; i <= last; i++)
        if (!curve->count || levels[i] > levels[i - 1]) add_point(curve, axis, i, levels[i]);
}

/* It has a point for each period with a floor, and so may have none. */
static void trace_floors(struct curve *curve, const struct axis *axis,
                         const struct lp_period *floors) {
    curve->count = 0;
    curve->early_peak = 0;
    for (size_t i = axis->terms.first + 1; i <= axis->last; i++)
        if (floors[i].low != LP_NO_READING) add_point(curve, axis, i, floors[i].low);
    for (size_t i = curve->count; i > 1; i--) {
        struct heap_point *point = &curve->points[i - 2];
        if (point->place < (1 - HALF_WAY) * end_of(curve).place)
            curve->early_peak = LP_MAX(curve->early_peak, point->level);
        point->level = LP_MIN(point->level, point[1].level);
    }
}

static const struct heap_point *point_before(const struct curve *curve, double place) {
    const struct heap_point *point = curve->points;
    while (point + 1 < curve->points + curve->count && point[1].place <= place) point++;
    return point;
}

static double level_at(const struct curve *curve, double place) {
    return point_before(curve, place)->level;
}

/* As if each step had been made evenly since the one before. */
static double smooth_level_at(const struct curve *curve, double place) {
    const struct heap_point *from = point_before(curve, place);
    if (from + 1 == curve->points + curve->count || place <= from->place) return from->level;
    return from->level +
           (from[1].level - from->level) * (place - from->place) / (from[1].place - from->place);
}

static size_t rises_of(const struct curve *curve) {
    size_t rises = 0;
    for (size_t i = 1; i < curve->count; i++)
        rises += curve->points[i].level > curve->points[i - 1].level;
    return rises;
}

/* The first quarter may hold loading that the same line did. */
static double gain_of(const struct curve *curve) {
    return end_of(curve).level - smooth_level_at(curve, end_of(curve).place / 4);
}

static bool starts_steeply(const struct curve *curve) {
    return level_at(curve, end_of(curve).place / 4) - curve->points[0].level > gain_of(curve) / 2;
}

/* Whether `bytes` is beyond so many standard errors of a sampled figure of `size`. */
static bool is_beyond_noise(const struct axis *axis, double bytes, double errors, double size) {
    return bytes > 0 && bytes * bytes >= errors * errors * size * (double)axis->terms.rate;
}

/* A line that fills a table also doubles it. Among many small steps, that one says nothing of the
 * pace. This is the largest in the middle half. */
static double leap_of(const struct curve *curve) {
    double leap = 0, end = end_of(curve).place;
    if (rises_of(curve) < MANY_RISES) return 0;
    for (const struct heap_point *to = curve->points + 1; to < curve->points + curve->count; to++)
        if (to[-1].place >= end / 4 && to->place <= end * 3 / 4)
            leap = LP_MAX(leap, to->level - to[-1].level);
    return leap > gain_of(curve) / 8 ? leap : 0;
}

/* Even growth makes a third of its gain in the last quarter. What has slowed down once is given no
 * benefit of the doubt. */
static bool keeps_pace(const struct curve *curve, const struct axis *axis) {
    double gain = gain_of(curve) - leap_of(curve);
    double spare =
        end_of(curve).level - smooth_level_at(curve, end_of(curve).place * 3 / 4) - gain / 5;
    return is_beyond_noise(axis, spare, starts_steeply(curve) ? 1 : 0, gain / 3);
}

/* Those in which it made all but the first and the last eighth of its gain. */
static uint64_t turns_of_gain(const struct curve *curve, const struct axis *axis) {
    const struct heap_point *from = curve->points, *to = curve->points;
    double end = end_of(curve).level, gain = gain_of(curve);
    while (from->level < end - gain * 7 / 8) from++;
    while (to->level < end - gain / 8) to++;
    return moment_at(axis, to->moment)->turns - moment_at(axis, from->moment)->turns;
}

/* Up to its last point, it neither flattens out nor rises only at the very end. */
static bool is_steady(const struct curve *curve, const struct axis *axis, double least) {
    if (rises_of(curve) < LEAST_RISES) return false;
    struct heap_point end = end_of(curve);
    double gain = gain_of(curve), late = end.place * 3 / 4;
    return end.place >= HALF_WAY && gain >= least && keeps_pace(curve, axis) &&
           level_at(curve, late) - level_at(curve, end.place / 4) >= gain / 8 &&
           (axis->by == LP_IN_TIME || turns_of_gain(curve, axis) >= LEAST_TURNS);
}

static double longest_recent_step(const struct curve *curve) {
    double longest = 0;
    for (size_t i = curve->count - 1; i > 1 && i + LEAST_RISES >= curve->count; i--)
        longest = LP_MAX(longest, curve->points[i].place - curve->points[i - 1].place);
    return longest;
}

/* An array is full when other lines have stopped making what it holds. */
static bool others_have_stopped(const struct curve *curve, const struct axis *axis) {
    const struct lp_live_series *all = axis->terms.chronicle->whole;
    struct heap_point to = end_of(curve), from = curve->points[curve->count - 2];
    struct curve whole;
    trace_retained(&whole, axis, all, axis->last, all->value);
    double step = to.level - from.level;
    double beside = level_at(&whole, to.place) - level_at(&whole, from.place) - step;
    double lately = end_of(&whole).level - level_at(&whole, 1 - last_part[axis->by]);
    return beside > step / 2 && lately < beside / 32;
}

static bool is_overdue(const struct curve *curve, const struct axis *axis, double until) {
    double quiet = until - end_of(curve).place;
    return quiet > last_part[axis->by] && quiet > NEXT_STEP * longest_recent_step(curve);
}

/* Up to `until`, it has risen lately, or its next step is not yet due. */
static bool goes_on(const struct curve *curve, const struct axis *axis, double until) {
    return until - end_of(curve).place <= last_part[axis->by] ||
           (!is_overdue(curve, axis, until) && !others_have_stopped(curve, axis));
}

static bool is_lately(const struct axis *axis, uint64_t time) {
    size_t moment = lp_moment_from(axis->terms.chronicle, time);
    return moment > axis->terms.first && 1 - axis->places[moment] <= last_part[axis->by];
}

/* The heap may be building again what it has dropped before. */
static bool passes_peak(const struct curve *curve) {
    return end_of(curve).level >= curve->early_peak + gain_of(curve) / 4;
}

/* Minor floors show a heap that has levelled off since its last major collection. */
static bool floors_keep_rising(struct curve *major, const struct axis *axis,
                               const struct lp_floors *floors, double least) {
    struct curve any;
    trace_floors(major, axis, floors->major);
    trace_floors(&any, axis, floors->any);
    if (!major->count) return false;
    least = LP_MAX(least, end_of(major).level / 5);
    return is_steady(major, axis, least) && passes_peak(major) && is_steady(&any, axis, least);
}

static bool some_floors_keep_rising(const struct axis *axis, double least) {
    struct curve major;
    LP_EACH (heap, axis->terms.chronicle->heaps)
        if (floors_keep_rising(&major, axis, *heap, least)) return true;
    return false;
}

/* Where a line's blocks die old, what it has live after the last major collection may be garbage,
 * and its figure wanders as some samples take the place of others. So unless the floors show growth
 * by themselves, it is judged as of that collection, and must rise beyond such noise. Without such
 * a collection, what it gave back did not die old: it may be the old part of a table that grew. */
static bool keeps_rising(struct curve *curve, const struct axis *axis,
                         const struct lp_live_series *line) {
    const struct lp_chronicle *chronicle = axis->terms.chronicle;
    double least = LP_MAX(LEAST_SAMPLES * (double)axis->terms.rate, LEAST_BYTES);
    trace_retained(curve, axis, line, axis->last, line->value);
    bool rises = is_steady(curve, axis, least) && goes_on(curve, axis, 1);
    size_t last = lp_moment_from(chronicle, chronicle->last_major);
    if (curve->given_back <= gain_of(curve) / 8 || axis->places[last] < 0.25) return rises;
    if (rises && (curve->given_back <= gain_of(curve) / 2 || axis->places[last] > 0.9) &&
        some_floors_keep_rising(axis, gain_of(curve) / 4))
        return true;
    if (!is_lately(axis, line->last_sample)) return false;
    trace_retained(curve, axis, line, last, LP_MIN(lp_live_at_major(chronicle, line), line->value));
    return is_steady(curve, axis, least) && goes_on(curve, axis, axis->places[last]) &&
           is_beyond_noise(axis, gain_of(curve), DEVIATIONS, end_of(curve).level) &&
           passes_peak(curve);
}

/* How many floors rise, the last of them at least half-way. -1 if they show that the heap does not
 * grow with the line, which then only takes the place of other memory. `counted` is the share of
 * the line's bytes that a floor is sure to hold. */
static int rising_floors(const struct curve *line, double counted, const struct axis *axis,
                         const struct lp_period *periods) {
    struct curve floors;
    trace_floors(&floors, axis, periods);
    if (floors.count < 2 || end_of(&floors).place < HALF_WAY) return 0;
    const struct heap_point *from = floors.points;
    while (from->place < 0.25 && from + 2 < floors.points + floors.count) from++;
    double due = level_at(line, end_of(&floors).place) - level_at(line, from->place);
    if (end_of(&floors).level - (double)periods[from->moment].low <= counted * due / 3) return -1;
    return (int)rises_of(&floors) + 1;
}

/* It is not known which of a process's heaps is the line's. */
static enum lp_growth_verdict verdict_of_floors(const struct curve *line, double counted,
                                                const struct axis *axis) {
    enum lp_growth_verdict best = LP_NO_GROWTH;
    if (!axis->terms.chronicle->heaps.count) return LP_UNCOLLECTED;
    LP_EACH (heap, axis->terms.chronicle->heaps) {
        int majors = rising_floors(line, counted, axis, (*heap)->major);
        int all = rising_floors(line, counted, axis, (*heap)->any);
        if (majors >= 3) return LP_CONFIRMED;
        if (majors < 0 || all < 0) continue;
        best = LP_MAX(best, majors == 2 || all >= 3 ? LP_UNCONFIRMED : LP_UNCOLLECTED);
    }
    return best;
}

/* From where the curve sets off, or where loading in its first quarter has ended. */
static struct lp_growth growth_along(const struct curve *curve, const struct axis *axis,
                                     enum lp_growth_verdict verdict) {
    struct heap_point end = end_of(curve), from = curve->points[0];
    if (starts_steeply(curve))
        from = *point_before(curve, end.place / 4);
    else if (curve->points[1].place - from.place > NEXT_STEP * longest_recent_step(curve))
        from.moment = curve->points[1].moment - 1;
    return (struct lp_growth){verdict, (uint64_t)(end.level - from.level),
                              moment_at(axis, from.moment)->time,
                              moment_at(axis, end.moment)->time};
}

static double counted_share(struct lp_growth_terms terms, const struct lp_live_series *line) {
    return terms.omits_buffers && line->by_c >= (uint64_t)line->value / 2 ? 0 : 1;
}

struct lp_growth lp_growth_of_line(struct lp_growth_terms terms,
                                   const struct lp_live_series *line) {
    struct lp_growth best = {LP_NO_GROWTH};
    struct axis axis;
    struct curve curve = {0};
    if (line->value <= 0) return best;
    for (int by = 0; by < LP_PROGRESSES; by++) {
        if (!lay_axis(&axis, terms, by) || !keeps_rising(&curve, &axis, line)) continue;
        enum lp_growth_verdict verdict =
            verdict_of_floors(&curve, counted_share(terms, line), &axis);
        if (verdict > best.verdict) best = growth_along(&curve, &axis, verdict);
    }
    /* A period may reach far into an idle spell. */
    if (best.begin < line->last_sample && line->first_sample < best.end) {
        best.begin = LP_MAX(best.begin, line->first_sample);
        best.end = LP_MIN(best.end, line->last_sample);
    }
    return best;
}

/* The last floor may only show, long afterwards, the rest of what one turn loaded. */
static bool rose_in_one_turn(const struct curve *floors, const struct axis *axis) {
    const struct heap_point *end = &floors->points[floors->count - 1];
    return axis->terms.has_loop &&
           moment_at(axis, end[-1].moment)->turns == moment_at(axis, end[-2].moment)->turns;
}

struct lp_growth lp_growth_of_floors(struct lp_growth_terms terms, const struct lp_floors *floors) {
    struct axis axis;
    struct curve major;
    for (int by = 0; by < LP_PROGRESSES; by++)
        if (lay_axis(&axis, terms, by) && is_lately(&axis, floors->rose) &&
            floors_keep_rising(&major, &axis, floors, LEAST_BYTES_OF_FLOORS) &&
            !starts_steeply(&major) && !is_overdue(&major, &axis, 1) &&
            !rose_in_one_turn(&major, &axis))
            return growth_along(&major, &axis, LP_CONFIRMED);
    return (struct lp_growth){LP_NO_GROWTH};
}

bool lp_growth_can_be_judged(struct lp_growth_terms terms) {
    struct axis axis;
    struct curve floors;
    for (int by = 0; by < LP_PROGRESSES; by++) {
        if (!lay_axis(&axis, terms, by)) continue;
        LP_EACH (heap, terms.chronicle->heaps) {
            trace_floors(&floors, &axis, (*heap)->major);
            if (floors.count >= 3 && end_of(&floors).place >= HALF_WAY) return true;
        }
    }
    return false;
}
