#include "cli/collect/tracks/intake.h"

#define LONG_PAUSE (40 * LP_MS)
#define SAME_MOMENT (5 * LP_MS)

void lp_intake_advance(struct lp_intake *intake) {
    uint64_t last = intake->now;
    intake->now = lp_timebase_update(&intake->timebase);
    if (intake->now - last > LONG_PAUSE) intake->pause = (struct lp_gap){last, intake->now};
}

static bool is_near(uint64_t a, uint64_t b) {
    return LP_MAX(a, b) - LP_MIN(a, b) < SAME_MOMENT;
}

bool lp_was_frozen(const struct lp_intake *intake, uint64_t begin, uint64_t end) {
    return intake->pause.end && is_near(begin, intake->pause.begin) &&
           is_near(end, intake->pause.end);
}

void lp_tell_runtime(struct lp_intake *intake, pid_t pid, enum lp_route route, const char *version,
                     const char *file) {
    char *text = lp_format("%.*s\n%s", (int)strcspn(version, "\n"), version, file);
    lp_tell_fact(&intake->lanes, (struct lp_event){.kind = LP_EVENT_RUNTIME,
                                                   .value = (uint32_t)pid,
                                                   .extra = route,
                                                   .text = text});
    intake->has_lua = true;
    free(text);
}

void lp_warn(const struct lp_intake *intake, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments);
    va_end(arguments);
    lp_tell_fact(&intake->lanes, (struct lp_event){.kind = LP_EVENT_WARNING, .text = text});
    free(text);
}

void lp_warn_blind_spot(const struct lp_intake *intake, const char *text) {
    lp_warn(intake, "%s", text);
    lp_tell_fact(&intake->lanes, (struct lp_event){.kind = LP_EVENT_BLIND_SPOT, .text = text});
}

void lp_warn_miscount(const struct lp_intake *intake, const char *reason) {
    if (!intake->counts) return;
    lp_tell_fact(&intake->lanes, (struct lp_event){.kind = LP_EVENT_COUNTING, .text = reason});
    lp_warn(intake, "The count of instructions cannot be trusted: %s.", reason);
}

void lp_intake_free(struct lp_intake *intake) {
    lp_targets_free(&intake->lanes.targets);
    lp_map_free(&intake->lanes.labels.all);
    lp_map_free(&intake->roots);
    lp_map_free(&intake->track_of_tid);
    lp_namer_free(&intake->namer);
    free(intake->lanes.all.items);
    free(intake->tracks.items);
    free(intake->images.items);
}
