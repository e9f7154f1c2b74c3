#include "src/view/foreign.h"

#include <string.h>

#define MAX_TAGS 100000 /* beyond these, only states are told apart */

struct converter {
    struct lp_sheet *sheet;
    const struct lp_statemap_file *file;
    struct lp_window window;
    struct lp_map tag_index;
};

/* A state lasts until the entity's next datum, or the file's last. */
static struct lp_piece piece_at(const struct converter *converter, const struct lp_entity *entity,
                                size_t index) {
    uint64_t end =
        index + 1 < entity->data.count ? entity->data.items[index + 1].time : converter->file->end;
    uint64_t begin = LP_MAX(entity->data.items[index].time, converter->window.begin);
    return (struct lp_piece){begin, LP_MAX(begin, LP_MIN(end, converter->window.end)), 0,
                             entity->data.items[index].state};
}

static struct lp_row measure(const struct converter *converter, const struct lp_entity *entity) {
    struct lp_row row = {0};
    for (size_t i = 0; i < entity->data.count; i++) {
        struct lp_piece piece = piece_at(converter, entity, i);
        if (piece.end == piece.begin) continue;
        row.spans++;
        row.lifetime_ns += piece.end - piece.begin;
        row.states |= 1u << piece.state % 32;
    }
    return row;
}

static uint32_t tag_of(struct converter *converter, struct lp_datum datum) {
    uint64_t key = lp_pair(datum.state, datum.tag);
    if (!lp_map_get(&converter->tag_index, key) && converter->sheet->tag_count >= MAX_TAGS)
        key = lp_pair(datum.state, datum.tag = 0);
    uint32_t tag = lp_map_get(&converter->tag_index, key);
    if (tag) return tag;
    uint32_t note = lp_map_get(&converter->file->tag_notes, key);
    tag = lp_sheet_add_tag(converter->sheet, datum.state, 0, "",
                           lp_text_of(&converter->file->names, note ? note : datum.tag));
    lp_map_put(&converter->tag_index, key, tag);
    return tag;
}

/* "PID/TID" and "PID/coN" are grouped as in a recording. */
static void name_row(struct lp_sheet_row *row, const char *entity, const char *description) {
    size_t digits = strspn(entity, "0123456789");
    bool in_process = digits && entity[digits] == '/';
    row->entity = lp_copy(entity);
    if (in_process) row->process = lp_format("process %.*s", (int)digits, entity);
    row->kind = !in_process                               ? LP_ROW_OTHER
                : strncmp(entity + digits, "/co", 3) == 0 ? LP_ROW_COROUTINE
                                                          : LP_ROW_THREAD;
    *(row->kind == LP_ROW_COROUTINE ? &row->group : &row->label) = lp_copy(description);
}

static void add_row(struct converter *converter, const struct lp_entity *entity,
                    const struct lp_row *plan) {
    const struct lp_names *names = &converter->file->names;
    struct lp_sheet_row *row = LP_APPEND(converter->sheet->rows);
    name_row(row, lp_text_of(names, entity->name), lp_text_of(names, entity->description));
    row->run = plan->run;
    row->long_span = plan->long_span;
    for (size_t i = 0; i < entity->data.count; i++) {
        struct lp_piece piece = piece_at(converter, entity, i);
        if (piece.end > piece.begin) piece.tag = tag_of(converter, entity->data.items[i]);
        lp_row_add(row, piece);
    }
}

void lp_sheet_of_statemap(struct lp_sheet *sheet, const struct lp_statemap_file *file,
                          struct lp_window window, uint64_t pieces) {
    struct converter converter = {
        sheet, file, {window.begin, LP_MAX(window.begin, LP_MIN(window.end, file->end))}};
    struct lp_row *plans = lp_alloc(file->entities.count * sizeof *plans);
    lp_json_text(sheet->facts, "title", lp_text_of(&file->names, file->title));
    lp_json_text(sheet->facts, "host", lp_text_of(&file->names, file->host));
    lp_json_integer(sheet->facts, "begin", converter.window.begin);
    lp_json_integer(sheet->facts, "end", converter.window.end);
    for (uint32_t i = 0; i < file->state_count; i++)
        lp_sheet_add_state(sheet, lp_text_of(&file->names, file->states[i].name),
                           lp_text_of(&file->names, file->states[i].colour));
    for (size_t i = 0; i < file->entities.count; i++)
        plans[i] = measure(&converter, &file->entities.items[i]);
    lp_share_data(plans, file->entities.count, pieces);
    for (size_t i = 0; i < file->entities.count; i++)
        add_row(&converter, &file->entities.items[i], &plans[i]);
    lp_map_free(&converter.tag_index);
    free(plans);
}
