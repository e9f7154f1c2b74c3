#include "cli/collect/tracks/intake.h"

#include "cli/process/procfs.h"

#define LONG_PAUSE (40 * LP_MS)

/* How long the launcher has run, or waited for a CPU; 0 if the kernel does not say. */
static uint64_t time_awake(void) {
    char text[96], *at = text;
    lp_read_file(text, sizeof text, "/proc/thread-self/schedstat");
    uint64_t cpu_ns = strtoull(at, &at, 10);
    return cpu_ns + strtoull(at, NULL, 10);
}

/* A launcher that was only busy, or starved of CPU, has not paused. */
void lp_intake_advance(struct lp_intake *intake) {
    uint64_t last = LP_MAX(intake->now, intake->glanced_at);
    intake->now = lp_timebase_update(&intake->timebase);
    if (intake->now - intake->awake.read_at < LONG_PAUSE / 2) return;
    uint64_t awake_ns = time_awake(), gap = intake->now - last;
    if (gap > LONG_PAUSE && gap > awake_ns - intake->awake.ns + LONG_PAUSE / 4)
        intake->pause = (struct lp_gap){last, intake->now};
    intake->awake.ns = awake_ns;
    intake->awake.read_at = intake->now;
}

static uint64_t distance(uint64_t a, uint64_t b) {
    return LP_MAX(a, b) - LP_MIN(a, b);
}

/* On a busy machine the two get a CPU at different moments, both before a stop and after it. */
bool lp_was_frozen(const struct lp_intake *intake, uint64_t begin, uint64_t end) {
    struct lp_gap pause = intake->pause;
    uint64_t slack = LP_MIN((pause.end - pause.begin) / 4, LONG_PAUSE);
    return distance(begin, pause.begin) < slack && distance(end, pause.end) < slack;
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
