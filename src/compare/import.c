#include "src/compare/import.h"

#include <string.h>

#define NAMED_BY_PLACE "(C function called at "

static void import_head(const struct lp_import *import, uint32_t file, struct lp_function copy) {
    for (uint32_t i = 0; copy.defined > 0 && i < LP_HEAD_LINES; i++) {
        const char *text = lp_line_of(import->from, file, (uint32_t)copy.defined + i);
        if (text) lp_names_add_line(import->to, copy.file, (uint32_t)copy.defined + i, text);
    }
}

uint32_t lp_import_function(struct lp_import *import, uint32_t id) {
    if (!id || *LP_AT(import->functions, id)) return id ? import->functions.items[id] : 0;
    const struct lp_function *function = lp_function_of(import->from, id);
    struct lp_function copy = *function;
    const char *name = lp_text_of(import->from, function->name);
    if (strncmp(name, NAMED_BY_PLACE, strlen(NAMED_BY_PLACE)) == 0) name = "(C function)";
    copy.name = lp_names_text(import->to, name);
    copy.file = lp_names_text(import->to, lp_text_of(import->from, function->file));
    copy.source = 0;
    /* A sample that catches Lua freeing a function makes a variant of it, in that run alone. */
    if (copy.origin == LP_FROM_FILE) copy.variant = 0;
    import_head(import, lp_source_of(function), copy);
    return import->functions.items[id] = lp_names_function(import->to, copy);
}

uint32_t lp_import_stack(struct lp_import *import, uint32_t stack) {
    uint32_t missing[LP_MAX_DEPTH], count = 0;
    for (; stack && !*LP_AT(import->stacks, stack);
         stack = lp_frame_of(import->from, stack)->caller)
        missing[count++] = stack;
    uint32_t copy = stack ? import->stacks.items[stack] : 0;
    while (count--) {
        uint32_t function = lp_frame_of(import->from, missing[count])->function;
        copy = lp_names_stack(import->to, copy, lp_import_function(import, function), 0);
        import->stacks.items[missing[count]] = copy;
    }
    return copy;
}

void lp_import_free(struct lp_import *import) {
    free(import->functions.items);
    free(import->stacks.items);
}
