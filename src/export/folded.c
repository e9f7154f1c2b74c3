#include "src/export/folded.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/text.h"

struct spot_sum {
    struct lp_amount total;
    const struct lp_weighted_stack *last; /* in the total */
};

/* Stacks that read the same are one line, so they are folded again by their frames' texts. */
struct folder {
    const struct lp_names *names;
    enum lp_grouping by;
    struct lp_map spot_index; /* a spot's key to its place in `sums` plus 1 */
    LP_ARRAY(struct spot_sum) sums;
    struct lp_names folded;     /* its frames hold a text in place of a function */
    LP_ARRAY(uint32_t) stacks;  /* in `folded`, by stack in `names` */
    LP_ARRAY(uint64_t) amounts; /* by stack in `folded` */
};

static struct spot_sum *sum_at(struct folder *folder, uint32_t stack) {
    uint64_t key = lp_spot_key(folder->names, folder->by, stack);
    if (!lp_map_get(&folder->spot_index, key))
        lp_map_put(&folder->spot_index, key, (uint32_t)folder->spot_index.count + 1);
    return LP_AT(folder->sums, lp_map_get(&folder->spot_index, key) - 1);
}

static void add_to_sums(struct folder *folder, const struct lp_weighted_stack *item) {
    uint32_t doubtful = lp_doubtful_frame(folder->names, item->stack);
    struct lp_entry_cost cost = lp_cost_of(item->amount, item->doubts);
    for (uint32_t at = item->stack; at; at = lp_frame_of(folder->names, at)->caller) {
        struct spot_sum *sum = sum_at(folder, at);
        if (sum->last != item)
            lp_amount_add(&sum->total, lp_amount_at(folder->by, cost, at == doubtful));
        sum->last = item;
    }
}

/* A spot is marked as an estimate in all its stacks or in none, so that it stays one box. */
static char *frame_label(struct folder *folder, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(folder->names, stack);
    char *label = folder->by == LP_BY_FILE   ? lp_spot_label(folder->names, LP_BY_FILE, stack)
                  : folder->by == LP_BY_LINE ? lp_frame_label(folder->names, stack)
                                             : lp_function_label(folder->names, frame->function);
    if (!lp_is_estimate(sum_at(folder, stack)->total)) return label;
    char *marked = lp_format("%s (estimated)", label);
    free(label);
    return marked;
}

/* The format has no escapes. flamegraph.pl takes a number after a frame's last space for the first
 * of two counts. */
static char *frame_text(struct folder *folder, uint32_t stack) {
    char *label = frame_label(folder, stack);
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
            uint32_t id = lp_names_text(&folder->folded, text);
            bool stays =
                folder->by == LP_BY_FILE && lp_frame_of(&folder->folded, caller)->function == id;
            *known = stays ? caller : lp_names_stack(&folder->folded, caller, id, 0);
            free(text);
        }
        caller = *known;
    }
    return caller;
}

static void write_line(const struct lp_names *folded, uint32_t stack, uint64_t sum, FILE *out) {
    uint32_t path[LP_MAX_DEPTH];
    for (size_t depth = lp_stack_path(folded, stack, path); depth--;) {
        fputs(lp_text_of(folded, lp_frame_of(folded, path[depth])->function), out);
        fputc(depth ? ';' : ' ', out);
    }
    fprintf(out, "%" PRIu64 "\n", sum);
}

void lp_write_folded(const struct lp_weights *weights, enum lp_grouping by, FILE *out) {
    /* A wait is at one line, but lines would shred a flame graph of CPU time. */
    if (!by) by = weights->weight == LP_WEIGHT_CPU ? LP_BY_FUNCTION : LP_BY_LINE;
    struct folder folder = {weights->names, by};
    lp_names_init(&folder.folded);
    LP_EACH (item, weights->stacks) add_to_sums(&folder, item);
    LP_EACH (item, weights->stacks) {
        uint32_t stack = fold(&folder, item->stack);
        *LP_AT(folder.amounts, stack) += item->amount;
    }
    for (uint32_t stack = 1; stack < folder.amounts.count; stack++)
        if (folder.amounts.items[stack])
            write_line(&folder.folded, stack, folder.amounts.items[stack], out);
    lp_map_free(&folder.spot_index);
    free(folder.sums.items);
    free(folder.stacks.items);
    free(folder.amounts.items);
    lp_names_free(&folder.folded);
}
