#include "src/export/trace_annotations.h"

#include "src/report/zones.h"

#define FIRST_ANNOTATION_ID 1000000000 /* above those of coroutines */

#define GPU_TRACKS_TRIED 64 /* or a pile of overlapping zones would take quadratic time */

struct gpu_zone {
    uint64_t begin, end;
    uint32_t path, depth;
};

struct lp_zone_owner {
    struct lp_trace_track track;         /* its tid is 0 until there is a zone */
    uint64_t cpu_ns;                     /* of its outermost zones that have ended */
    LP_ARRAY(struct gpu_zone) gpu_zones; /* they come in any order, so wait for the thread's end */
};

struct lp_game_frame_track {
    struct lp_trace_track track;
    uint64_t end;
};

struct gpu_track {
    struct lp_trace_track track;
    LP_ARRAY(struct gpu_zone) open;
};

static struct lp_trace_track new_track(struct lp_trace_annotations *annotations, int32_t pid) {
    return (struct lp_trace_track){FIRST_ANNOTATION_ID + annotations->tracks++, pid};
}

static void take_track_name(struct lp_trace_annotations *annotations, struct lp_trace_track track,
                            char *name) {
    lp_trace_name(annotations->out, "thread_name", track, name);
    free(name);
}

static const char *label_of(struct lp_trace_annotations *annotations, uint32_t path) {
    char **label = LP_AT(annotations->labels, path);
    if (*label) return *label;
    char *name = lp_trace_given_name(lp_zone_name(annotations->names, path));
    cJSON *list = lp_must(cJSON_CreateArray());
    lp_trace_text(list, NULL, name);
    *label = lp_must(cJSON_PrintUnformatted(list->child));
    cJSON_Delete(list);
    free(name);
    return *label;
}

static void write_edge(struct lp_trace_annotations *annotations, struct lp_trace_track track,
                       char phase, uint64_t time, uint32_t path, const uint64_t *cpu_ns) {
    lp_trace_edge(annotations->out, track,
                  (struct lp_trace_edge){phase, time, label_of(annotations, path), "{}", cpu_ns});
}

/* Zones are told at their ends, so the begins of a zone and of those around it are written then.
 * An outer zone gets no CPU time while an inner one is open. Returns the clock at the begin. */
static uint64_t begin_zones(struct lp_trace_annotations *annotations,
                            const struct lp_zone_owner *owner, uint32_t innermost) {
    const struct lp_model *model = annotations->observer.model;
    const struct lp_zone *zones = model->zones.items;
    LP_ARRAY(uint32_t) unwritten = {0};
    for (uint32_t at = innermost; at && !*LP_AT(annotations->begun, at); at = zones[at].outer)
        *LP_APPEND(unwritten) = at;
    for (size_t i = unwritten.count; i--;) {
        uint32_t at = unwritten.items[i], outer = zones[at].outer;
        uint64_t clock =
            outer ? annotations->begun.items[outer] - 1 + zones[outer].cpu_ns : owner->cpu_ns;
        annotations->begun.items[at] = clock + 1;
        write_edge(annotations, owner->track, 'B', LP_MAX(zones[at].begin, model->window.begin),
                   zones[at].path, &clock);
    }
    free(unwritten.items);
    return annotations->begun.items[innermost] - 1;
}

static void on_zone(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_zone_span *span) {
    struct lp_trace_annotations *annotations = (struct lp_trace_annotations *)observer;
    struct lp_zone_owner *owner = coroutine ? LP_AT(annotations->coroutines, coroutine->handle)
                                            : LP_AT(annotations->threads, thread->handle);
    bool is_kept = lp_trace_keeps(annotations->detail, span->end - span->begin);
    if (span->on_gpu) {
        if (is_kept)
            *LP_APPEND(owner->gpu_zones) =
                (struct gpu_zone){span->begin, span->end, span->path,
                                  lp_frame_of(annotations->names, span->path)->depth};
        return;
    }
    uint32_t innermost = coroutine ? coroutine->zone : thread->zone;
    if (!is_kept && !*LP_AT(annotations->begun, innermost)) return;
    if (!owner->track.tid)
        owner->track = new_track(annotations, coroutine ? coroutine->pid : thread->pid);
    uint64_t clock = begin_zones(annotations, owner, innermost) + span->cpu_ns;
    annotations->begun.items[innermost] = 0;
    if (!observer->model->zones.items[innermost].outer) owner->cpu_ns = clock;
    write_edge(annotations, owner->track, 'E', span->end, span->path, &clock);
    if (span->ending == LP_ZONE_FAILED || span->ending == LP_ZONE_UNBALANCED)
        lp_trace_instant(annotations->out, owner->track, span->end,
                         span->ending == LP_ZONE_FAILED ? "zone failed" : "zone unbalanced", "zone",
                         lp_zone_name(annotations->names, span->path));
}

static int outer_first(const void *left, const void *right) {
    const struct gpu_zone *a = left, *b = right;
    if (a->begin != b->begin) return LP_DESCENDING(b->begin, a->begin);
    return a->end != b->end ? LP_DESCENDING(a->end, b->end) : LP_DESCENDING(b->depth, a->depth);
}

/* Ends the track's zones that are over when `next` begins. Returns whether it nests in the rest. */
static bool make_way(struct lp_trace_annotations *annotations, struct gpu_track *gpu,
                     struct gpu_zone next) {
    for (; gpu->open.count; gpu->open.count--) {
        struct gpu_zone top = gpu->open.items[gpu->open.count - 1];
        if (top.end > next.begin) return next.end <= top.end && next.depth > top.depth;
        write_edge(annotations, gpu->track, 'E', top.end, top.path, NULL);
    }
    return true;
}

/* Work that overlaps without nesting goes to further tracks. */
static void write_gpu_zones(struct lp_trace_annotations *annotations, struct lp_zone_owner *owner,
                            const struct lp_thread *thread, const char *name) {
    LP_ARRAY(struct gpu_track) gpus = {0};
    LP_SORT(owner->gpu_zones, outer_first);
    LP_EACH (zone, owner->gpu_zones) {
        size_t at = gpus.count - LP_MIN(gpus.count, GPU_TRACKS_TRIED);
        while (at < gpus.count && !make_way(annotations, &gpus.items[at], *zone)) at++;
        struct gpu_track *gpu = LP_AT(gpus, at);
        if (!gpu->track.tid) gpu->track = new_track(annotations, thread->pid);
        *LP_APPEND(gpu->open) = *zone;
        write_edge(annotations, gpu->track, 'B', zone->begin, zone->path, NULL);
    }
    LP_EACH (gpu, gpus) {
        make_way(annotations, gpu, (struct gpu_zone){UINT64_MAX});
        take_track_name(annotations, gpu->track, lp_format("%s GPU", name));
        free(gpu->open.items);
    }
    free(gpus.items);
}

static void end_owner(struct lp_trace_annotations *annotations, struct lp_zone_owner *owner,
                      char *name) {
    if (owner->track.tid) take_track_name(annotations, owner->track, lp_format("%s zones", name));
    free(owner->gpu_zones.items);
    free(name);
    *owner = (struct lp_zone_owner){0};
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_trace_annotations *annotations = (struct lp_trace_annotations *)observer;
    struct lp_zone_owner *owner = LP_AT(annotations->threads, thread->handle);
    char *name = lp_trace_thread_name(thread);
    write_gpu_zones(annotations, owner, thread, name);
    end_owner(annotations, owner, name);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_trace_annotations *annotations = (struct lp_trace_annotations *)observer;
    struct lp_zone_owner *owner = LP_AT(annotations->coroutines, coroutine->handle);
    (void)fate;
    if (owner->track.tid)
        end_owner(annotations, owner, lp_trace_coroutine_name(annotations->names, coroutine));
}

static void on_game_frame(struct lp_observer *observer, const struct lp_thread *thread,
                          uint64_t length) {
    struct lp_trace_annotations *annotations = (struct lp_trace_annotations *)observer;
    uint64_t now = observer->model->now;
    uint32_t number = lp_map_get(&annotations->frame_index, (uint32_t)thread->pid);
    if (!number) {
        struct lp_game_frame_track added = {new_track(annotations, thread->pid),
                                            observer->model->window.begin};
        lp_trace_name(annotations->out, "thread_name", added.track, "Frames");
        *LP_APPEND(annotations->frames) = added;
        number = (uint32_t)annotations->frames.count;
        lp_map_put(&annotations->frame_index, (uint32_t)thread->pid, number);
    }
    struct lp_game_frame_track *frames = &annotations->frames.items[number - 1];
    uint64_t begin = now - LP_MIN(length, now - frames->end);
    frames->end = now;
    if (!lp_trace_keeps(annotations->detail, now - begin)) return;
    lp_trace_edge(annotations->out, frames->track,
                  (struct lp_trace_edge){'B', begin, "\"frame\"", "{}"});
    lp_trace_edge(annotations->out, frames->track,
                  (struct lp_trace_edge){'E', now, "\"frame\"", "{}"});
}

void lp_trace_annotations_init(struct lp_trace_annotations *annotations, struct lp_model *model,
                               const struct lp_names *names, struct lp_trace_detail *detail,
                               FILE *out) {
    *annotations = (struct lp_trace_annotations){{.zone = on_zone,
                                                  .game_frame = on_game_frame,
                                                  .thread_end = on_thread_end,
                                                  .coroutine_end = on_coroutine_end},
                                                 names,
                                                 detail,
                                                 out};
    lp_model_observe(model, &annotations->observer);
}

void lp_trace_annotations_free(struct lp_trace_annotations *annotations) {
    LP_EACH (owner, annotations->threads) free(owner->gpu_zones.items);
    LP_EACH (label, annotations->labels) cJSON_free(*label);
    free(annotations->threads.items);
    free(annotations->coroutines.items);
    free(annotations->begun.items);
    free(annotations->labels.items);
    free(annotations->frames.items);
    lp_map_free(&annotations->frame_index);
}
