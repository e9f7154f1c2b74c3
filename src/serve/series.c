#include "src/serve/series.h"

#include <string.h>

#include "src/base/text.h"
#include "src/wire/stamp.h"

#define STALE_AFTER (3600 * LP_SECOND)
#define LONGEST_TEXT 120 /* characters */
#define OTHER "(other)"

static struct lp_labelled *with_text(const struct lp_label_set *set, const char *text) {
    LP_EACH (each, set->all)
        if (strcmp(each->text, text) == 0) return each;
    return NULL;
}

static struct lp_labelled *start(struct lp_labelled *place, const char *text) {
    free(place->text);
    *place = (struct lp_labelled){lp_copy(text)};
    return place;
}

static struct lp_labelled *add(struct lp_label_set *set, const char *text, uint64_t now) {
    if (set->all.count < LP_MOST_LABELS) return start(LP_APPEND(set->all), text);
    LP_EACH (each, set->all)
        if (each->used_at + STALE_AFTER < now && strcmp(each->text, OTHER) != 0) {
            lp_map_free(&set->known);
            return start(each, text);
        }
    struct lp_labelled *other = with_text(set, OTHER);
    return other ? other : start(LP_APPEND(set->all), OTHER);
}

struct lp_labelled *lp_labelled_at(struct lp_label_set *set, uint32_t key, uint64_t now,
                                   lp_labeller *labeller, const void *context) {
    uint32_t number = lp_map_get(&set->known, key);
    struct lp_labelled *found = number ? &set->all.items[number - 1] : NULL;
    if (!found) {
        char *text = labeller(context, key);
        lp_shorten(text, LONGEST_TEXT);
        if (!(found = with_text(set, text))) found = add(set, text, now);
        lp_map_put(&set->known, key, (uint32_t)(found - set->all.items) + 1);
        free(text);
    }
    found->used_at = now;
    return found;
}

void lp_label_set_free(struct lp_label_set *set) {
    LP_EACH (each, set->all) free(each->text);
    free(set->all.items);
    lp_map_free(&set->known);
}
