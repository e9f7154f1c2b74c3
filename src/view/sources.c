#include "src/view/sources.h"

#include <string.h>

#define MAX_BYTES (4u << 20)

struct quoter {
    const struct lp_names *names;
    cJSON *sources;
    LP_ARRAY(cJSON *) files;
    struct lp_map file_index, quoted; /* to a place plus 1; of a file and a line */
    size_t bytes;
};

static cJSON *lines_of(struct quoter *quoter, uint32_t file) {
    if (!lp_map_get(&quoter->file_index, file)) {
        char key[16];
        snprintf(key, sizeof key, "%u", file);
        *LP_APPEND(quoter->files) = lp_json_add(quoter->sources, key, cJSON_CreateObject());
        lp_map_put(&quoter->file_index, file, (uint32_t)quoter->files.count);
    }
    return quoter->files.items[lp_map_get(&quoter->file_index, file) - 1];
}

static void quote_line(struct quoter *quoter, uint32_t file, uint32_t line) {
    const char *text = lp_line_of(quoter->names, file, line);
    char key[16];
    if (!text || lp_map_get(&quoter->quoted, lp_pair(file, line))) return;
    lp_map_put(&quoter->quoted, lp_pair(file, line), 1);
    quoter->bytes += strlen(text) + (size_t)snprintf(key, sizeof key, "%u", line);
    lp_json_text(lines_of(quoter, file), key, text);
}

static void quote_frame(struct quoter *quoter, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(quoter->names, stack);
    const struct lp_function *function = lp_function_of(quoter->names, frame->function);
    if (!lp_is_lua(function) || quoter->bytes > MAX_BYTES) return;
    if (function->defined > 0)
        quote_line(quoter, lp_source_of(function), (uint32_t)function->defined);
    for (int64_t line = LP_MAX((int64_t)frame->line - LP_CONTEXT_LINES, 1);
         frame->line > 0 && line <= (int64_t)frame->line + LP_CONTEXT_LINES; line++)
        quote_line(quoter, lp_source_of(function), (uint32_t)line);
}

void lp_view_add_sources(cJSON *facts, const struct lp_report *report) {
    const struct lp_names *names = &report->model.names;
    struct quoter quoter = {names, lp_json_add(facts, "sources", cJSON_CreateObject())};
    LP_EACH (finding, report->findings.list)
        for (uint32_t at = finding->stack; at; at = lp_frame_of(names, at)->caller)
            quote_frame(&quoter, at);
    for (uint32_t stack = 1; stack < names->stacks.count; stack++) quote_frame(&quoter, stack);
    free(quoter.files.items);
    lp_map_free(&quoter.file_index);
    lp_map_free(&quoter.quoted);
}
