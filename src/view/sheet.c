#include "src/view/sheet.h"

#include <string.h>

#include "src/report/state_labels.h"

enum piece_kind { PLAIN, PLAIN_WITH_RUNNER, MIXTURE, MIXTURE_PART };

void lp_put_number(struct lp_bytes *bytes, uint64_t number) {
    size_t at = bytes->count;
    if (at + 10 > bytes->capacity) LP_AT(*bytes, at + 10);
    for (; number > 0x7f; number >>= 7) bytes->items[at++] = (uint8_t)(number | 0x80);
    bytes->items[at++] = (uint8_t)number;
    bytes->count = at;
}

void lp_sheet_init(struct lp_sheet *sheet, const char *path, uint64_t offset) {
    *sheet = (struct lp_sheet){.facts = lp_must(cJSON_CreateObject())};
    lp_json_text(sheet->facts, "path", path);
    lp_json_integer(sheet->facts, "offset", offset);
    lp_json_add(sheet->facts, "states", cJSON_CreateArray());
    sheet->tags = lp_json_add(sheet->facts, "tags", cJSON_CreateArray());
}

void lp_sheet_add_state(struct lp_sheet *sheet, const char *name, const char *colour) {
    cJSON *state =
        lp_json_add(cJSON_GetObjectItem(sheet->facts, "states"), NULL, cJSON_CreateArray());
    lp_json_text(state, NULL, name);
    lp_json_text(state, NULL, colour);
    const struct lp_state_info *ours = lp_state_named(name);
    if (!ours) return;
    lp_json_text(state, NULL, ours->light_colour);
    lp_json_text(state, NULL, ours->dark_colour);
    lp_json_text(state, NULL, lp_state_label((enum lp_state)(ours - lp_states)));
}

uint32_t lp_sheet_add_tag(struct lp_sheet *sheet, uint32_t state, uint32_t stack, const char *call,
                          const char *note) {
    cJSON *tag = lp_json_add(sheet->tags, NULL, cJSON_CreateArray());
    lp_json_integer(tag, NULL, state);
    lp_json_integer(tag, NULL, stack);
    lp_json_text(tag, NULL, call);
    lp_json_text(tag, NULL, note);
    return ++sheet->tag_count;
}

static void put_head(struct lp_sheet_row *row, uint32_t tag, enum piece_kind kind) {
    lp_put_number(&row->bytes, (uint64_t)tag * 4 + kind);
    row->pieces++;
}

/* Starts the row, or bridges a gap in it, and writes the head of a piece. */
static void begin_piece(struct lp_sheet_row *row, uint64_t begin, uint64_t end, uint32_t tag,
                        enum piece_kind kind) {
    if (!row->bytes.count) {
        lp_put_number(&row->bytes, begin);
    } else if (begin > row->end) {
        put_head(row, 0, PLAIN);
        lp_put_number(&row->bytes, begin - row->end);
    }
    put_head(row, tag, kind);
    lp_put_number(&row->bytes, end - begin);
    row->end = end;
}

void lp_row_add_mixture(struct lp_sheet_row *row, uint64_t begin, uint64_t end,
                        const struct lp_row_part *parts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i)
            put_head(row, parts[i].tag, MIXTURE_PART);
        else
            begin_piece(row, begin, end, parts[i].tag, MIXTURE);
        lp_put_number(&row->bytes, parts[i].weight);
    }
}

static void flush_run(struct lp_sheet_row *row) {
    uint64_t length = 0;
    LP_EACH (part, row->parts) length += part->weight;
    lp_row_add_mixture(row, row->merged_end - length, row->merged_end, row->parts.items,
                       row->parts.count);
    row->merged = row->parts.count = 0;
}

static struct lp_row_part *part_for(struct lp_sheet_row *row, struct lp_piece piece) {
    LP_EACH (part, row->parts)
        if (part->tag == piece.tag) return part;
    if (row->parts.count >= LP_MIXTURE_PARTS)
        LP_EACH (part, row->parts)
            if (part->state == piece.state) return part;
    struct lp_row_part *part = LP_APPEND(row->parts);
    *part = (struct lp_row_part){piece.tag, piece.state, 0};
    return part;
}

void lp_row_add(struct lp_sheet_row *row, struct lp_piece piece) {
    if (piece.end == piece.begin) return;
    if (row->run > 1 && piece.end - piece.begin < row->long_span &&
        !lp_is_kept_whole(row->wholes, piece.begin, piece.end)) {
        part_for(row, piece)->weight += piece.end - piece.begin;
        row->merged_end = piece.end;
        if (++row->merged == row->run) flush_run(row);
        return;
    }
    if (row->merged) flush_run(row);
    bool new_runner = piece.tid && (piece.tid != row->tid || piece.resumer != row->resumer);
    begin_piece(row, piece.begin, piece.end, piece.tag, new_runner ? PLAIN_WITH_RUNNER : PLAIN);
    if (!new_runner) return;
    lp_put_number(&row->bytes, row->tid = piece.tid);
    lp_put_number(&row->bytes, row->resumer = piece.resumer);
}

static void describe_row(cJSON *rows, const struct lp_sheet_row *row) {
    cJSON *item = lp_json_add(rows, NULL, cJSON_CreateArray());
    const char *texts[] = {row->entity, row->label, row->task, row->process, row->group};
    uint64_t numbers[] = {row->kind, row->members, row->failed, row->pieces, row->unsampled};
    for (size_t i = 0; i < LP_COUNT(texts); i++) lp_json_text(item, NULL, texts[i] ? texts[i] : "");
    for (size_t i = 0; i < LP_COUNT(numbers); i++) lp_json_integer(item, NULL, numbers[i]);
}

/* Without a "<", nothing in it can end the script element or open a comment. */
static void write_json(const cJSON *facts, FILE *out) {
    char *text = lp_must(cJSON_PrintUnformatted(facts));
    for (const char *at = text; *at;) {
        size_t plain = strcspn(at, "<");
        fwrite(at, 1, plain, out);
        if (at[plain]) fputs("\\u003c", out);
        at += plain + (at[plain] != '\0');
    }
    cJSON_free(text);
}

static void write_base64(const struct lp_bytes *bytes, FILE *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->count; at += 3) {
        size_t left = LP_MIN(bytes->count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < left; i++) group |= (uint32_t)bytes->items[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= left ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

static void append(struct lp_bytes *all, const struct lp_bytes *more) {
    size_t at = all->count;
    if (!more->count) return;
    LP_AT(*all, at + more->count - 1);
    memcpy(all->items + at, more->items, more->count);
}

/* The numbers are those of each row, then of each part, after its size. */
void lp_sheet_write(struct lp_sheet *sheet, FILE *out) {
    cJSON *rows = lp_json_add(sheet->facts, "rows", cJSON_CreateArray());
    struct lp_bytes all = {0};
    LP_EACH (row, sheet->rows) {
        flush_run(row);
        describe_row(rows, row);
        append(&all, &row->bytes);
    }
    for (size_t i = 0; i < LP_SHEET_PARTS; i++) {
        lp_put_number(&all, sheet->parts[i].count);
        append(&all, &sheet->parts[i]);
    }
    fputs("<script type=\"application/json\" class=\"facts\">", out);
    write_json(sheet->facts, out);
    fputs("</script>\n<script type=\"text/plain\" class=\"numbers\">", out);
    write_base64(&all, out);
    fputs("</script>\n", out);
    free(all.items);
    lp_sheet_free(sheet);
}

void lp_sheet_free(struct lp_sheet *sheet) {
    LP_EACH (row, sheet->rows) {
        free(row->entity);
        free(row->label);
        free(row->task);
        free(row->process);
        free(row->group);
        free(row->bytes.items);
        free(row->parts.items);
    }
    free(sheet->rows.items);
    for (size_t i = 0; i < LP_SHEET_PARTS; i++) free(sheet->parts[i].items);
    cJSON_Delete(sheet->facts);
    *sheet = (struct lp_sheet){0};
}
