#include "src/report/incidents.h"

#include <string.h>

#include "src/report/wording.h"
#include "src/wire/stamp.h"

#define ADMITS_FOR (3 * LP_SECOND) /* or a stream of stalls would never be saved */
#define FIRST_DRAFT LP_SECOND
#define FOLLOW_FOR (300 * LP_SECOND)
#define LATEST_VERDICT (4 * LP_SECOND) /* past the threshold, on whether something is a stall */

static char *label_of_request(struct lp_lens *lens, const struct lp_finding *slow) {
    char *task = lp_function_label(lens->names, slow->task);
    char *parts = lp_parts_text(lens, &slow->parts, slow->tally.max_ns);
    char *label = lp_format("in %s: %s", task, parts);
    free(parts);
    free(task);
    return label;
}

static char *label_of(struct lp_lens *lens, const struct lp_finding *stall) {
    if (stall->kind == LP_FOUND_SLOW) return label_of_request(lens, stall);
    char *place = lp_stack_label(lens->names, lens, stall->stack, 1);
    char *call = stall->call ? lp_short_call_label(stall->call, stall->target) : NULL;
    char *label = lp_format("%s%s%s%s%s", lp_finding_kind_name(stall->kind), place[0] ? " in " : "",
                            place, call ? ": " : "", call ? call : "");
    free(call);
    free(place);
    return label;
}

static bool admits_more(const struct lp_incidents *incidents) {
    return incidents->list.count < incidents->most ||
           (incidents->most && incidents->keeping != LP_KEEP_FIRST);
}

/* One that outlasts `longest` stays with the incident that gave up on it. */
static struct lp_incident *incident_of(struct lp_incidents *incidents,
                                       const struct lp_finding *stall) {
    bool is_endless = stall->end - stall->begin > incidents->longest;
    for (size_t i = is_endless ? 0 : incidents->first_open; i < incidents->list.count; i++) {
        struct lp_incident *incident = &incidents->list.items[i];
        if (stall->begin <= incident->admits_until &&
            (!incident->is_closed || (is_endless && stall->begin >= incident->begin)))
            return incident;
    }
    if (!admits_more(incidents)) return NULL;
    struct lp_incident *incident = LP_APPEND(incidents->list);
    *incident = (struct lp_incident){stall->begin, stall->end, stall->end + ADMITS_FOR,
                                     stall->begin + FIRST_DRAFT,
                                     .is_of_request = stall->kind == LP_FOUND_SLOW};
    return incident;
}

static struct lp_incident *join(struct lp_incidents *incidents, const struct lp_finding *stall,
                                bool goes_on) {
    struct lp_incident *incident = incident_of(incidents, stall);
    if (!incident || incident->is_closed) return incident;
    incident->begin = LP_MIN(incident->begin, stall->begin);
    incident->end = LP_MAX(incident->end, stall->end);
    if (stall->tally.max_ns >= incident->worst.length || (incident->worst.goes_on && !goes_on)) {
        free(incident->worst.label);
        incident->worst.label = label_of(incidents->lens, stall);
        incident->worst.length = stall->tally.max_ns;
        incident->worst.goes_on = goes_on;
    }
    return incident;
}

static void on_found(struct lp_stall_listener *listener, const struct lp_finding *stall) {
    struct lp_incidents *incidents = (struct lp_incidents *)listener;
    if (stall->end < incidents->kept_from) {
        incidents->too_late++;
        return;
    }
    struct lp_incident *incident = join(incidents, stall, false);
    if (incident)
        incident->stalls++;
    else
        incidents->beyond_most++;
}

void lp_incidents_add_request(struct lp_incidents *incidents, const struct lp_finding *slow) {
    on_found(&incidents->listener, slow);
}

static void on_goes_on(struct lp_stall_listener *listener, const struct lp_finding *stall) {
    join((struct lp_incidents *)listener, stall, true);
}

void lp_incidents_init(struct lp_incidents *incidents, struct lp_lens *lens, uint64_t threshold,
                       size_t most) {
    *incidents = (struct lp_incidents){
        {on_found, on_goes_on}, lens, threshold + FOLLOW_FOR, most, LP_KEEP_FIRST};
}

static void forget(struct lp_incidents *incidents, struct lp_incident *incident) {
    incidents->first_open -= incident < incidents->list.items + incidents->first_open;
    const struct lp_incident *end = incidents->list.items + --incidents->list.count;
    free(incident->worst.label);
    memmove(incident, incident + 1, (size_t)(end - incident) * sizeof *incident);
}

void lp_incidents_displace(struct lp_incidents *incidents, struct lp_incident *incident) {
    incidents->beyond_most += incident->stalls;
    forget(incidents, incident);
}

/* Of the saved ones that are closed, that which would go first, if `least` or more are saved. */
static struct lp_incident *weakest(const struct lp_incidents *incidents, size_t least) {
    struct lp_incident *found = NULL;
    size_t saved = 0;
    LP_EACH (each, incidents->list) {
        saved += each->number != 0;
        if (each->number && each->is_closed &&
            (!found ||
             (incidents->keeping == LP_KEEP_WORST && each->worst.length < found->worst.length)))
            found = each;
    }
    return saved >= least ? found : NULL;
}

struct lp_incident *lp_incidents_surplus(struct lp_incidents *incidents) {
    return weakest(incidents, incidents->most + 1);
}

static bool is_outdone(const struct lp_incidents *incidents, const struct lp_incident *incident) {
    if (incidents->keeping != LP_KEEP_WORST || incident->number) return false;
    const struct lp_incident *rival = weakest(incidents, incidents->most);
    return rival && rival->worst.length >= incident->worst.length;
}

/* Drafts come at doubling intervals, so that all of them cost no more than the last. */
static bool is_due(const struct lp_incidents *incidents, struct lp_incident *incident,
                   uint64_t now) {
    if (now >= incident->end + LP_INCIDENT_MARGIN) {
        incident->is_closed = true;
        return incident->stalls != 0;
    }
    incident->is_closed = incident->end - incident->begin > incidents->longest;
    bool is_hung = incident->worst.goes_on && incident->worst.length >= FIRST_DRAFT / 2 &&
                   incident->end >= incident->next_draft;
    if (is_hung) incident->next_draft = incident->end + (incident->end - incident->begin);
    return incident->is_closed || is_hung;
}

struct lp_incident *lp_incidents_due(struct lp_incidents *incidents, uint64_t now) {
    for (size_t i = incidents->first_open; i < incidents->list.count; i++) {
        struct lp_incident *incident = &incidents->list.items[i];
        if (incident->is_closed && !incident->number && incidents->keeping != LP_KEEP_FIRST) {
            forget(incidents, incident); /* its file could not be written */
            i--;
        } else if (incident->is_closed) {
            incidents->first_open += i == incidents->first_open;
        } else if (is_due(incidents, incident, now) && !is_outdone(incidents, incident)) {
            return incident;
        } else if (incident->is_closed && !incident->number) {
            /* It is outdone, or what looked like a stall while it went on has proved to be none. */
            lp_incidents_displace(incidents, incident);
            i--;
        }
    }
    return NULL;
}

uint64_t lp_incident_from(const struct lp_incident *incident) {
    return incident->begin - LP_MIN(incident->begin, LP_INCIDENT_MARGIN);
}

/* A hog that shares its CPU takes longer than the threshold to reach it. */
uint64_t lp_incidents_need(const struct lp_incidents *incidents, uint64_t now) {
    uint64_t unnoticed = 4 * (incidents->longest - FOLLOW_FOR) + LATEST_VERDICT;
    uint64_t earliest = admits_more(incidents) ? now - LP_MIN(now, unnoticed) : UINT64_MAX;
    for (size_t i = incidents->first_open; i < incidents->list.count; i++)
        if (!incidents->list.items[i].is_closed)
            earliest = LP_MIN(earliest, lp_incident_from(&incidents->list.items[i]));
    return earliest;
}

void lp_incidents_free(struct lp_incidents *incidents) {
    LP_EACH (incident, incidents->list) free(incident->worst.label);
    free(incidents->list.items);
}
