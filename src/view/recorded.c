#include "src/view/recorded.h"
#include "src/report/row_labels.h"

#include <inttypes.h>
#include <string.h>

#include "src/export/conceal.h"
#include "src/view/annotations.h"
#include "src/view/counterparts.h"
#include "src/view/crowd.h"
#include "src/view/memory.h"
#include "src/view/zones.h"

#define MAX_TAGS 30000      /* beyond these, waits lose their targets; beyond twice, their stacks */
#define MAX_CROWD_TAGS 1500 /* in all crowds; beyond these, only states are told apart */
#define MAX_CROWDS 100      /* the rest share one */
#define HEAP_TRACKS 3
#define SEVERAL UINT32_MAX

/* A page has room for so many states to each zone or name, and to each frame, value or line. */
#define STATES_A_ZONE 6
#define STATES_AN_ANNOTATION 24

/* Where an entity's spans go. */
struct entity_rows {
    uint64_t ordinal;
    uint32_t row;     /* plus 1; 0 for a thread that is left out */
    uint32_t crowd;   /* plus 1; 0 for an entity with its own row */
    uint32_t gpu_row; /* plus 1; 0 until a thread has a GPU zone */
    uint64_t renamed; /* when a coroutine's name last changed, or 0 */
};

struct builder {
    struct lp_observer observer;
    struct lp_sheet *sheet;
    struct lp_report *report; /* of the first replay */
    const struct lp_plan *plan;
    struct lp_window window;
    LP_ARRAY(struct entity_rows) threads, coroutines; /* by handle */
    LP_ARRAY(struct lp_crowd) crowds;
    LP_ARRAY(uint32_t) unsampled_stacks; /* by body */
    struct lp_map tag_index, crowd_index, process_names, only_tasks;
    size_t crowd_tags;
    uint64_t live_at_start; /* coroutines that are older than the window */
    struct lp_view_samples samples;
    struct lp_view_memory memory;
    struct lp_view_zones zones, names;
    struct lp_view_annotations annotations;
    struct lp_row_labels labels;
    struct lp_counter_track tracks[1 + HEAP_TRACKS]; /* live coroutines, then the largest heaps */
};

static uint32_t tag_of(struct builder *builder, struct lp_span span) {
    for (;;) {
        uint32_t count = builder->sheet->tag_count;
        const char *call = span.wait ? span.wait->call : "";
        const char *target = span.wait && count < MAX_TAGS ? span.wait->target : "";
        if (span.is_collecting && !span.wait) target = LP_COLLECTOR;
        uint64_t key = lp_pair(span.state, span.stack);
        if (span.wait || span.is_collecting) key = lp_hash_text(lp_hash_text(key, call), target);
        uint32_t tag = lp_map_get(&builder->tag_index, key);
        if (tag) return tag;
        if (count >= 2 * MAX_TAGS && span.stack) {
            span.stack = 0;
            continue;
        }
        tag = lp_sheet_add_tag(builder->sheet, span.state, span.stack, call, target);
        lp_map_put(&builder->tag_index, key, tag);
        return tag;
    }
}

/* A process goes by the name of its first thread. */
static char *process_label(const struct builder *builder, int32_t pid) {
    uint32_t number = lp_map_get(&builder->process_names, (uint32_t)pid);
    return lp_format(
        "%s %d", number ? builder->report->totals.threads.items[number - 1].name : "process", pid);
}

/* A body that only wraps one function of the user's goes by that function. */
static char *group_label(const struct builder *builder, uint32_t body) {
    const struct lp_names *names = &builder->report->model.names;
    uint32_t task = lp_map_get(&builder->only_tasks, body);
    if (!task || task == SEVERAL) return lp_function_label(names, body);
    char *place = lp_place_label(names, body, lp_function_of(names, body)->defined);
    char *label = lp_format("%s via %s", lp_function_name(names, task), place);
    free(place);
    return label;
}

static struct lp_sheet_row *new_row(struct builder *builder, struct entity_rows *place,
                                    enum lp_row_kind kind, int32_t pid) {
    uint32_t planned = lp_map_get(&builder->plan->row_index, place->ordinal);
    struct lp_sheet_row *row = LP_APPEND(builder->sheet->rows);
    place->row = (uint32_t)builder->sheet->rows.count;
    row->kind = kind;
    row->unsampled = lp_names_unsampled(&builder->report->model.names, 0);
    row->process = process_label(builder, pid);
    if (planned) row->run = builder->plan->rows.items[planned - 1].run;
    if (planned) row->long_span = builder->plan->rows.items[planned - 1].long_span;
    if (planned) row->wholes = builder->plan->rows.items[planned - 1].wholes;
    return row;
}

static struct entity_rows *thread_place(struct builder *builder, const struct lp_thread *thread) {
    struct entity_rows *place = LP_AT(builder->threads, thread->handle);
    if (place->ordinal == thread->ordinal) return place;
    *place = (struct entity_rows){thread->ordinal, 0, 0};
    if (lp_map_get(&builder->plan->row_index, thread->ordinal))
        new_row(builder, place, LP_ROW_THREAD, thread->pid)->entity =
            lp_format("%d/%d", thread->pid, thread->tid);
    return place;
}

static void join_crowd(struct builder *builder, struct entity_rows *place, int32_t pid,
                       uint32_t body, uint32_t unsampled) {
    uint64_t key = lp_pair((uint32_t)pid, body);
    if (!lp_map_get(&builder->crowd_index, key) && builder->crowds.count >= MAX_CROWDS) key = 0;
    if (!(place->crowd = lp_map_get(&builder->crowd_index, key))) {
        struct lp_sheet_row *row = new_row(builder, place, LP_ROW_COROUTINE, pid);
        row->group = key ? group_label(builder, body) : lp_copy("all other coroutines");
        if (key) row->unsampled = unsampled;
        LP_APPEND(builder->crowds)->row = place->row;
        lp_map_put(&builder->crowd_index, key, place->crowd = (uint32_t)builder->crowds.count);
    }
    place->row = builder->crowds.items[place->crowd - 1].row;
    builder->sheet->rows.items[place->row - 1].members++;
}

static struct entity_rows *coroutine_place(struct builder *builder,
                                           const struct lp_coroutine *coroutine) {
    struct entity_rows *place = LP_AT(builder->coroutines, coroutine->handle);
    if (place->ordinal == coroutine->ordinal) return place;
    struct lp_names *names = &builder->report->model.names;
    uint32_t body = lp_frame_of(names, coroutine->body)->function;
    uint32_t *unsampled = LP_AT(builder->unsampled_stacks, coroutine->body);
    if (!*unsampled) *unsampled = lp_names_unsampled(names, coroutine->body);
    *place = (struct entity_rows){coroutine->ordinal, 0, 0};
    if (lp_map_get(&builder->plan->row_index, coroutine->ordinal)) {
        struct lp_sheet_row *row = new_row(builder, place, LP_ROW_COROUTINE, coroutine->pid);
        row->entity = lp_format("%d/co%" PRIu64, coroutine->pid, coroutine->number);
        row->group = group_label(builder, body);
        row->unsampled = *unsampled;
    } else {
        join_crowd(builder, place, coroutine->pid, body, *unsampled);
    }
    return place;
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct builder *builder = (struct builder *)observer;
    uint32_t row = thread_place(builder, thread)->row;
    if (row && span->end > span->begin)
        lp_row_add(&builder->sheet->rows.items[row - 1],
                   (struct lp_piece){span->begin, span->end, tag_of(builder, *span), span->state});
}

static void add_to_crowd(struct builder *builder, struct lp_crowd *crowd, struct lp_piece piece) {
    if (!lp_map_get(&crowd->tag_index, piece.tag) && builder->crowd_tags++ >= MAX_CROWD_TAGS)
        piece.tag = tag_of(builder, (struct lp_span){.state = piece.state});
    lp_crowd_add(crowd, builder->window, piece);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    struct builder *builder = (struct builder *)observer;
    const struct lp_model *model = observer->model;
    const struct entity_rows *place = coroutine_place(builder, coroutine);
    if (span->end == span->begin) return;
    struct lp_piece piece = {span->begin, span->end, tag_of(builder, *span), span->state};
    if (coroutine->thread) piece.tid = (uint32_t)model->threads.items[coroutine->thread].tid;
    if (coroutine->resumer) piece.resumer = model->coroutines.items[coroutine->resumer].number;
    if (place->crowd)
        add_to_crowd(builder, &builder->crowds.items[place->crowd - 1], piece);
    else
        lp_row_add(&builder->sheet->rows.items[place->row - 1], piece);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct builder *builder = (struct builder *)observer;
    uint32_t row = thread_place(builder, thread)->row;
    if (row) builder->sheet->rows.items[row - 1].label = lp_copy(thread->name);
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    struct builder *builder = (struct builder *)observer;
    (void)thread, (void)coroutine;
    if (builder->tracks[0].value != observer->model->live_coroutines)
        lp_counter_track_set(&builder->tracks[0], builder->window, observer->model->now,
                             observer->model->live_coroutines);
}

static uint32_t gpu_row(struct builder *builder, const struct lp_thread *thread) {
    struct entity_rows *place = thread_place(builder, thread), own = {0};
    if (place->gpu_row || !place->row) return place->gpu_row;
    struct lp_sheet_row *row = new_row(builder, &own, LP_ROW_GPU, thread->pid);
    row->entity = lp_format("%d/gpu%d", thread->pid, thread->tid);
    row->label = lp_copy("GPU");
    return place->gpu_row = own.row;
}

static void on_zone(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_zone_span *span) {
    struct builder *builder = (struct builder *)observer;
    const struct entity_rows *place =
        coroutine ? coroutine_place(builder, coroutine) : thread_place(builder, thread);
    lp_view_zones_add(&builder->zones, span->on_gpu ? gpu_row(builder, thread) : place->row,
                      place->crowd, span);
}

/* The time under a name is kept as a zone is. */
static void end_name(struct lp_observer *observer, const struct lp_coroutine *coroutine) {
    struct builder *builder = (struct builder *)observer;
    struct entity_rows *place = coroutine_place(builder, coroutine);
    uint64_t begin = LP_MAX(place->renamed, LP_MAX(coroutine->born, builder->window.begin));
    place->renamed = observer->model->now;
    if (!coroutine->label) return;
    lp_view_zones_add(&builder->names, place->row, place->crowd,
                      &(struct lp_zone_span){coroutine->label, begin, place->renamed});
    if (place->crowd) return;
    char **label = &builder->sheet->rows.items[place->row - 1].label;
    free(*label);
    *label = lp_copy(lp_zone_name(&observer->model->names, coroutine->label));
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct builder *builder = (struct builder *)observer;
    uint32_t row = coroutine_place(builder, coroutine)->row;
    end_name(observer, coroutine);
    if (!coroutine_place(builder, coroutine)->crowd)
        builder->sheet->rows.items[row - 1].task = lp_short_row_label(&builder->labels, coroutine);
    builder->sheet->rows.items[row - 1].failed |= fate == LP_FATE_FAILED;
    builder->live_at_start += coroutine->born <= builder->window.begin;
    lp_counter_track_set(&builder->tracks[0], builder->window, observer->model->now,
                         observer->model->live_coroutines - 1);
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct builder *builder = (struct builder *)observer;
    struct lp_names *names = &builder->report->model.names;
    struct lp_view_sample kept = {observer->model->now, sample->cpu_ns, .stack = sample->stack};
    if (!sample->cpu_ns) return;
    if (!kept.stack) {
        uint32_t stack = lp_names_unsampled(names, sample->body);
        *LP_AT(builder->samples.unsampled, stack) += sample->cpu_ns;
        return;
    }
    kept.native = lp_detailed_stack(names, kept.stack, sample->native, LP_NATIVE_FRAMES);
    kept.is_estimate = lp_doubts_function(sample->flags);
    kept.has_unsure_line = sample->flags & LP_SAMPLE_ESTIMATED;
    if (thread) kept.thread_row = thread_place(builder, thread)->row;
    if (sample->coroutine) kept.coroutine_row = coroutine_place(builder, sample->coroutine)->row;
    lp_view_samples_add(&builder->samples, kept);
}

static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct builder *builder = (struct builder *)observer;
    struct lp_view_sample kept = {observer->model->now, sample->amount,
                                  thread_place(builder, thread)->row, .stack = sample->stack};
    if (sample->coroutine) kept.coroutine_row = coroutine_place(builder, sample->coroutine)->row;
    lp_view_samples_add(&builder->memory.allocations, kept);
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    struct builder *builder = (struct builder *)observer;
    struct lp_view_pause kept = {pause->begin, pause->end, thread->pid,
                                 thread_place(builder, thread)->row};
    if (coroutine) kept.coroutine_row = coroutine_place(builder, coroutine)->row;
    lp_view_memory_pause(&builder->memory, kept);
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct builder *builder = (struct builder *)observer;
    for (size_t i = 1; i < LP_COUNT(builder->tracks) && builder->tracks[i].name; i++)
        if (strcmp(builder->tracks[i].name, name) == 0)
            lp_counter_track_set(&builder->tracks[i], builder->window, observer->model->now,
                                 (uint64_t)LP_MAX(value, 0));
}

static int largest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_counter_total *)a)->max,
                         ((const struct lp_counter_total *)b)->max);
}

static void prepare(struct builder *builder) {
    struct lp_report *report = builder->report;
    for (size_t i = report->totals.threads.count; i--;)
        lp_map_put(&builder->process_names, (uint32_t)report->totals.threads.items[i].pid,
                   (uint32_t)i + 1);
    LP_EACH (task, report->tasks.tasks)
        if (task->function != task->body && task->count)
            lp_map_put(&builder->only_tasks, task->body,
                       lp_map_get(&builder->only_tasks, task->body) ? SEVERAL : task->function);
    builder->tracks[0].name = "live coroutines";
    builder->tracks[0].unit = "";
    LP_SORT(report->annotations.counters, largest_first);
    size_t tracks = 1, data = builder->plan->limits.data;
    LP_EACH (counter, report->annotations.counters) {
        if (tracks == LP_COUNT(builder->tracks) || !lp_counter_is_heap(counter->name)) continue;
        builder->tracks[tracks].name = counter->name;
        builder->tracks[tracks++].unit = "bytes";
    }
    builder->zones = (struct lp_view_zones){builder->window, data / STATES_A_ZONE};
    builder->names = builder->zones;
}

/* The one whose warnings the page shows. */
static struct lp_run *shown_run(const struct builder *builder) {
    return &(builder->sheet->whole_run ? builder->sheet->whole_run : builder->report)->model.run;
}

static void finish_zones(struct builder *builder) {
    struct lp_sheet *sheet = builder->sheet;
    struct lp_model *model = &builder->report->model;
    lp_json_integer(sheet->facts, "zoneGrain", builder->zones.grain);
    if (builder->zones.is_full || builder->names.is_full)
        lp_run_warn(shown_run(builder),
                    "There are too many different zones or names to draw them all "
                    "under their rows. --begin and --duration show any part.");
    lp_view_zones_finish(&builder->zones, &model->names, &sheet->parts[LP_PART_ZONES]);
    lp_view_zones_finish(&builder->names, &model->names, &sheet->parts[LP_PART_NAMES]);
}

static void finish(struct builder *builder) {
    struct lp_sheet *sheet = builder->sheet;
    const struct lp_plan *plan = builder->plan;
    cJSON *tracks = lp_json_add(sheet->facts, "counters", cJSON_CreateArray());
    lp_counter_track_backfill(&builder->tracks[0], builder->live_at_start);
    for (size_t i = !builder->report->totals.coroutines;
         i < LP_COUNT(builder->tracks) && builder->tracks[i].name; i++)
        lp_counter_track_finish(&builder->tracks[i], builder->window, tracks);
    LP_EACH (crowd, builder->crowds)
        lp_crowd_finish(crowd, builder->window, &sheet->rows.items[crowd->row - 1]);
    lp_view_samples_finish(&builder->samples, sheet);
    lp_view_memory_finish(&builder->memory, &builder->report->model, sheet);
    lp_view_annotations_finish(&builder->annotations);
    finish_zones(builder);
    if (plan->best_threads.offered > plan->best_threads.count)
        lp_run_warn(shown_run(builder), "Only the %zu busiest of %" PRIu64 " threads are shown.",
                    plan->best_threads.count, plan->best_threads.offered);
    lp_sheet_add_report(sheet, builder->report);
    if (sheet->version) lp_view_version_keep(sheet->version, &builder->report->model.names);
    free(builder->unsampled_stacks.items);
    free(builder->threads.items);
    free(builder->coroutines.items);
    free(builder->crowds.items);
    lp_row_labels_free(&builder->labels);
    lp_map_free(&builder->tag_index);
    lp_map_free(&builder->crowd_index);
    lp_map_free(&builder->process_names);
    lp_map_free(&builder->only_tasks);
}

static char *build(struct lp_sheet *sheet, struct lp_recording *recording, struct lp_window window,
                   struct lp_report *report, const struct lp_plan *plan) {
    struct builder *builder = lp_alloc(sizeof *builder);
    struct lp_model model;
    builder->observer = (struct lp_observer){.thread_span = on_thread_span,
                                             .coroutine_span = on_coroutine_span,
                                             .resume = on_resume,
                                             .sample = on_sample,
                                             .weight = on_weight,
                                             .pause = on_pause,
                                             .counter = on_counter,
                                             .zone = on_zone,
                                             .rename = end_name,
                                             .thread_end = on_thread_end,
                                             .coroutine_end = on_coroutine_end};
    builder->sheet = sheet;
    builder->report = report;
    builder->plan = plan;
    builder->window = report->model.window;
    prepare(builder);
    lp_model_init(&model, window);
    lp_model_observe(&model, &builder->observer);
    lp_row_labels_init(&builder->labels, &model, &report->lens);
    lp_view_annotations_init(&builder->annotations, &model, sheet, report,
                             plan->limits.data / STATES_AN_ANNOTATION);
    char *problem = lp_replay(recording, &model);
    finish(builder);
    lp_model_free(&model);
    free(builder);
    return problem;
}

char *lp_sheet_of_recording(struct lp_sheet *sheet, struct lp_recording *recording,
                            struct lp_window window, struct lp_analysis_options options,
                            struct lp_limits limits) {
    struct lp_report report;
    struct lp_plan plan;
    lp_report_init(&report, window, options);
    lp_plan_init_beside(&plan, &report.model, limits, &report.requests);
    char *problem = lp_replay(recording, &report.model);
    if (!problem) {
        lp_report_conclude(&report);
        if (!sheet->shows_secrets) lp_conceal(&report.model);
        if (!sheet->shows_secrets) lp_conceal_findings(&report.findings);
        sheet->is_cut_off = !report.model.run.complete;
        problem = build(sheet, recording, window, &report, &plan);
    }
    lp_plan_free(&plan);
    lp_report_free(&report);
    return problem;
}
