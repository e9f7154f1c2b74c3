#include "src/export/folded.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/lens.h"

/* Stacks that read the same are one line, so they are folded again by their frames' texts. */
struct folder {
    const struct lp_names *names;
    bool by_line;
    struct lp_names folded;    /* its frames hold a text in place of a function */
    LP_ARRAY(uint32_t) stacks; /* in `folded`, by stack in `names` */
    LP_ARRAY(uint64_t) ns;     /* by stack in `folded` */
};

/* The format has no escapes. flamegraph.pl takes a number after a frame's last space for the first
 * of two counts. */
static char *frame_text(const struct folder *folder, uint32_t stack) {
    char *label = folder->by_line ? lp_frame_label(folder->names, stack)
                                  : lp_function_label(folder->names,
                                                      lp_frame_of(folder->names, stack)->function);
    char *text = lp_clean(label, LP_FOR_TERMINAL), *space = strrchr(text, ' ');
    for (char *at = text; (at = strchr(at, ';'));) *at = ',';
    if (space && !space[1 + strspn(space + 1, "0123456789.")]) *space = '_';
    free(label);
    return text;
}

static uint32_t fold(struct folder *folder, uint32_t stack) {
    uint32_t path[LP_MAX_DEPTH], caller = 0;
    for (size_t depth = lp_stack_path(folder->names, stack, path); depth--;) {
        uint32_t *known = LP_AT(folder->stacks, path[depth]);
        if (!*known) {
            char *text = frame_text(folder, path[depth]);
            *known =
                lp_names_stack(&folder->folded, caller, lp_names_text(&folder->folded, text), 0);
            free(text);
        }
        caller = *known;
    }
    return caller;
}

static void write_line(const struct lp_names *folded, uint32_t stack, uint64_t ns, FILE *out) {
    uint32_t path[LP_MAX_DEPTH];
    for (size_t depth = lp_stack_path(folded, stack, path); depth--;) {
        fputs(lp_text_of(folded, lp_frame_of(folded, path[depth])->function), out);
        fputc(depth ? ';' : ' ', out);
    }
    fprintf(out, "%" PRIu64 "\n", ns);
}

void lp_write_folded(const struct lp_weights *weights, FILE *out) {
    /* A wait is at one line, but lines would shred a flame graph of CPU time. */
    struct folder folder = {weights->names, weights->weight != LP_WEIGHT_CPU};
    lp_names_init(&folder.folded);
    LP_EACH (item, weights->stacks) {
        uint32_t stack = fold(&folder, item->stack);
        *LP_AT(folder.ns, stack) += item->ns;
    }
    for (uint32_t stack = 1; stack < folder.ns.count; stack++)
        if (folder.ns.items[stack]) write_line(&folder.folded, stack, folder.ns.items[stack], out);
    free(folder.stacks.items);
    free(folder.ns.items);
    lp_names_free(&folder.folded);
}
