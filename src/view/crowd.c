#include "src/view/crowd.h"

/* A piece adds to the two slots at its ends, and marks where it starts and stops covering whole
 * slots, so its cost does not depend on its length. */
struct lp_crowd_tag {
    uint32_t tag;
    struct slot {
        uint64_t partial_ns;
        int64_t covering;
    } * slots;
};

static uint64_t slot_length(struct lp_window window) {
    return (window.end - window.begin) / LP_CROWD_SLOTS + 1;
}

void lp_crowd_add(struct lp_crowd *crowd, struct lp_window window, struct lp_piece piece) {
    if (!lp_map_get(&crowd->tag_index, piece.tag)) {
        *LP_APPEND(crowd->tags) =
            (struct lp_crowd_tag){piece.tag, lp_alloc((LP_CROWD_SLOTS + 1) * sizeof(struct slot))};
        lp_map_put(&crowd->tag_index, piece.tag, (uint32_t)crowd->tags.count);
    }
    struct slot *slots = crowd->tags.items[lp_map_get(&crowd->tag_index, piece.tag) - 1].slots;
    uint64_t length = slot_length(window), begin = piece.begin - window.begin,
             end = piece.end - window.begin;
    uint64_t first = begin / length, last = end / length;
    if (first == last) {
        slots[first].partial_ns += end - begin;
        return;
    }
    slots[first].partial_ns += (first + 1) * length - begin;
    slots[last].partial_ns += end - last * length;
    slots[first + 1].covering++;
    slots[last].covering--;
}

void lp_crowd_finish(struct lp_crowd *crowd, struct lp_window window, struct lp_sheet_row *row) {
    LP_ARRAY(struct lp_row_part) parts = {0};
    uint64_t length = slot_length(window);
    for (uint64_t slot = 0, begin = window.begin; begin < window.end; slot++, begin += length) {
        parts.count = 0;
        LP_EACH (tag, crowd->tags) {
            if (slot) tag->slots[slot].covering += tag->slots[slot - 1].covering;
            uint64_t weight =
                tag->slots[slot].partial_ns + (uint64_t)tag->slots[slot].covering * length;
            if (weight) *LP_APPEND(parts) = (struct lp_row_part){tag->tag, 0, weight};
        }
        lp_row_add_mixture(row, begin, LP_MIN(begin + length, window.end), parts.items,
                           parts.count);
    }
    LP_EACH (tag, crowd->tags) free(tag->slots);
    free(crowd->tags.items);
    lp_map_free(&crowd->tag_index);
    free(parts.items);
}
