#include "src/serve/captions.h"

#include <string.h>

#include "src/base/text.h"

#define CODE_OPENS "[string \""
#define CODE_CLOSES "\"]"

/* The code may hold the closing marks too, so it is taken to end at the last. */
char *lp_caption(char *label) {
    char *begin = strstr(label, CODE_OPENS);
    if (begin) {
        const char *rest = strchr(begin, '\0');
        for (char *at = begin; (at = strstr(at + 1, CODE_CLOSES));) rest = at + strlen(CODE_CLOSES);
        char *code = lp_must(strndup(begin, (size_t)(rest - begin)));
        char *whole = label;
        label = lp_format("%.*s[string %06x]%s", (int)(begin - whole), whole,
                          (unsigned)(lp_hash_text(0, code) >> 40), rest);
        free(code);
        free(whole);
    }
    char *clean = lp_clean(label, LP_FOR_TERMINAL);
    free(label);
    return clean;
}

uint32_t lp_served_task(struct lp_lens *lens, const struct lp_coroutine *coroutine,
                        uint32_t stack) {
    uint32_t body = coroutine ? lp_shown_as(lens->names, coroutine) : 0;
    return coroutine && coroutine->label ? body : lp_task_of(lens, body, stack);
}

char *lp_task_caption(const struct lp_names *names, uint32_t task) {
    return task ? lp_caption(lp_function_label(names, task)) : lp_copy("(none)");
}

static uint32_t take_text(struct lp_captioned *copy, char *text) {
    uint32_t id = lp_names_text(&copy->names, text);
    free(text);
    return id;
}

static uint32_t copy_function(struct lp_captioned *copy, uint32_t id) {
    uint32_t known = lp_map_get(&copy->functions, id);
    if (known || !id) return known;
    struct lp_function function = *lp_function_of(copy->from, id);
    char *file = function.origin == LP_FROM_CHUNK ? lp_caption(lp_place_label(copy->from, id, 0))
                                                  : lp_copy(lp_text_of(copy->from, function.file));
    function.name = take_text(copy, lp_caption(lp_copy(lp_text_of(copy->from, function.name))));
    function.file =
        take_text(copy, lp_format("%s%s", function.origin == LP_FROM_CHUNK ? "=" : "", file));
    function.source = function.variant = 0;
    free(file);
    lp_map_put(&copy->functions, id, known = lp_names_function(&copy->names, function));
    return known;
}

uint32_t lp_captioned_stack(struct lp_captioned *copy, uint32_t stack) {
    uint32_t missing[LP_MAX_DEPTH], count = 0;
    for (; stack && !lp_map_get(&copy->stacks, stack);
         stack = lp_frame_of(copy->from, stack)->caller)
        missing[count++] = stack;
    uint32_t made = lp_map_get(&copy->stacks, stack);
    while (count--) {
        const struct lp_frame *frame = lp_frame_of(copy->from, missing[count]);
        made =
            lp_names_stack(&copy->names, made, copy_function(copy, frame->function), frame->line);
        lp_map_put(&copy->stacks, missing[count], made);
    }
    return made;
}

void lp_captioned_free(struct lp_captioned *copy) {
    lp_names_free(&copy->names);
    lp_map_free(&copy->functions);
    lp_map_free(&copy->stacks);
}
