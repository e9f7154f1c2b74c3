#include "src/model/names.h"

#include <string.h>

#include "src/wire/mix.h"

#define MAX_SOURCE_BYTES (64u << 20)
#define ITEM_BYTES 96 /* about what an item takes, with its places in tables */

void lp_names_init(struct lp_names *names) {
    *names = (struct lp_names){0};
    *LP_APPEND(names->texts) = NULL;
    LP_APPEND(names->functions)->origin = LP_FROM_NOWHERE;
    LP_APPEND(names->stacks)->depth = 0;
}

void lp_names_free(struct lp_names *names) {
    LP_EACH (text, names->texts) free(*text);
    LP_EACH (source, names->sources) {
        free(source->text);
        free(source->starts);
    }
    LP_EACH (line, names->lines) free(*line);
    free(names->sources.items);
    free(names->lines.items);
    lp_map_free(&names->line_index);
    free(names->texts.items);
    free(names->functions.items);
    free(names->stacks.items);
    lp_map_free(&names->text_ids);
    lp_map_free(&names->function_ids);
    lp_map_free(&names->stack_ids);
}

/* Takes `size` more bytes, if that leaves all within a `share`th of the budget. */
static bool make_room(struct lp_names *names, size_t size, size_t share) {
    bool fits = !names->budget || names->bytes + ITEM_BYTES + size <= names->budget / share;
    if (fits) names->bytes += ITEM_BYTES + size;
    names->has_refused |= !fits;
    return fits;
}

/* Code that is made at run time may never stop coming. It must leave room for files and names. */
static size_t share_of(const char *text) {
    bool is_chunk = !strchr("@(", text[0]) && strcmp(text, "=?") != 0 && strpbrk(text, "= \n");
    return is_chunk ? 4 : 1;
}

/* In all three, an item whose hash is taken by a different one moves on to the next hash. */
uint32_t lp_names_text(struct lp_names *names, const char *text) {
    uint64_t hash = lp_hash_text(0, text);
    uint32_t id;
    if (!text[0]) return 0;
    for (; (id = lp_map_get(&names->text_ids, hash)); hash++)
        if (strcmp(names->texts.items[id], text) == 0) return id;
    if ((id = (uint32_t)names->texts.count) == LP_MAX_IDS ||
        !make_room(names, strlen(text), share_of(text)))
        return 0;
    *LP_APPEND(names->texts) = lp_copy(text);
    lp_map_put(&names->text_ids, hash, id);
    return id;
}

uint32_t lp_names_function(struct lp_names *names, struct lp_function function) {
    bool by_name = function.origin >= LP_FROM_C;
    uint64_t hash =
        lp_mix(lp_mix(by_name ? function.name : function.shape, lp_pair(function.variant, 0)),
               lp_pair(lp_source_of(&function), (uint32_t)function.defined));
    hash = lp_mix(lp_mix(hash, function.file), function.address);
    uint32_t id;
    for (; (id = lp_map_get(&names->function_ids, hash)); hash++) {
        struct lp_function *known = &names->functions.items[id];
        if (known->file != function.file || known->defined != function.defined ||
            known->shape != function.shape || known->origin != function.origin ||
            known->source != function.source || known->variant != function.variant ||
            known->address != function.address || (by_name && known->name != function.name))
            continue;
        if (!known->name && function.name) {
            known->name = function.name;
            names->renames++;
        }
        return id;
    }
    if ((id = (uint32_t)names->functions.count) == LP_MAX_IDS || !make_room(names, 0, 1)) return 0;
    *LP_APPEND(names->functions) = function;
    lp_map_put(&names->function_ids, hash, id);
    return id;
}

uint32_t lp_names_stack(struct lp_names *names, uint32_t caller, uint32_t function, int32_t line) {
    uint64_t hash = lp_mix(lp_mix(lp_pair(caller, function), 0), (uint32_t)line);
    uint32_t id, depth = names->stacks.items[caller].depth + 1;
    for (; (id = lp_map_get(&names->stack_ids, hash)); hash++) {
        const struct lp_frame *known = &names->stacks.items[id];
        if (known->caller == caller && known->function == function && known->line == line)
            return id;
    }
    if ((id = (uint32_t)names->stacks.count) == LP_MAX_IDS || depth > LP_MAX_DEPTH ||
        !make_room(names, 0, 1))
        return caller;
    *LP_APPEND(names->stacks) = (struct lp_frame){caller, function, line, depth};
    lp_map_put(&names->stack_ids, hash, id);
    return id;
}

uint32_t lp_names_remark(struct lp_names *names, uint32_t caller, const char *text) {
    struct lp_function remark = {lp_names_text(names, text), .origin = LP_FROM_NOWHERE};
    return lp_names_stack(names, caller, lp_names_function(names, remark), 0);
}

uint32_t lp_names_kernel(struct lp_names *names, const char *call) {
    uint32_t name = lp_names_text(names, call), object = lp_names_text(names, LP_KERNEL);
    return lp_names_function(names, (struct lp_function){name, object, .origin = LP_FROM_NATIVE});
}

uint32_t lp_names_unsampled(struct lp_names *names, uint32_t body) {
    return lp_names_remark(names, body, LP_NOT_SAMPLED);
}

static void index_lines(struct lp_source *source) {
    LP_ARRAY(uint32_t) starts = {0};
    for (struct lp_slice rest = {source->text, source->size}; rest.length;)
        *LP_APPEND(starts) = (uint32_t)(lp_take_line(&rest).text - source->text);
    source->line_count = (uint32_t)starts.count;
    *LP_APPEND(starts) = source->size;
    source->starts = lp_must(realloc(starts.items, starts.count * sizeof *starts.items));
}

bool lp_names_add_source(struct lp_names *names, uint32_t file, const char *content, size_t size) {
    struct lp_source *source = LP_AT(names->sources, file);
    if (source->text) return source->size == size && memcmp(source->text, content, size) == 0;
    if (names->source_bytes + size > MAX_SOURCE_BYTES || memchr(content, '\0', size)) return false;
    *source = (struct lp_source){lp_must(strndup(content, size)), .size = (uint32_t)size};
    index_lines(source);
    names->source_bytes += size;
    return true;
}

struct lp_slice lp_names_source_line(const struct lp_names *names, uint32_t file, uint32_t line) {
    const struct lp_source *source =
        file < names->sources.count ? &names->sources.items[file] : NULL;
    if (!source || line - 1 >= source->line_count) return (struct lp_slice){0};
    const char *start = source->text + source->starts[line - 1];
    const char *end = source->text + source->starts[line];
    while (end > start && lp_is_break(end[-1])) end--;
    return (struct lp_slice){start, (size_t)(end - start)};
}

void lp_names_add_line(struct lp_names *names, uint32_t file, uint32_t line, const char *text) {
    if (lp_line_of(names, file, line)) return;
    *LP_APPEND(names->lines) = lp_copy(text);
    lp_map_put(&names->line_index, lp_pair(file, line), (uint32_t)names->lines.count);
}

const char *lp_line_of(const struct lp_names *names, uint32_t file, uint32_t line) {
    uint32_t number = lp_map_get(&names->line_index, lp_pair(file, line));
    return number ? names->lines.items[number - 1] : NULL;
}
