#include "src/source/editions.h"

#define SPARE_MATCHES 1024

static bool is_same(struct lp_slice a, struct lp_slice b) {
    return a.length == b.length && (!a.length || memcmp(a.text, b.text, a.length) == 0);
}

static size_t bytes_of(const struct lp_edition *edition) {
    const struct lp_outline *outline = &edition->outline;
    return 1024 + outline->source.length + 4 * outline->definitions.count * sizeof(struct lp_match);
}

static void free_edition(struct lp_edition *edition) {
    free((char *)edition->outline.source.text);
    lp_outline_free(&edition->outline);
    free(edition->matches.items);
    lp_map_free(&edition->tried);
    lp_map_free(&edition->claims);
}

struct lp_edition *lp_editions_add(struct lp_editions *editions, struct lp_slice source) {
    LP_EACH (known, editions->list)
        if (is_same(known->outline.source, source)) return known;
    if (editions->list.count == LP_MAX_EDITIONS) {
        struct lp_edition *oldest = editions->list.items;
        editions->bytes -= bytes_of(oldest);
        free_edition(oldest);
        memmove(oldest, oldest + 1, --editions->list.count * sizeof *oldest);
    }
    source.text = memcpy(lp_alloc(source.length + 1), source.text, source.length);
    struct lp_edition *edition = LP_APPEND(editions->list);
    *edition = (struct lp_edition){lp_outline_of(source), lp_hash_text(source.length, source.text)};
    editions->bytes += bytes_of(edition);
    return edition;
}

struct lp_match lp_edition_match(struct lp_edition *edition,
                                 const struct lp_loaded_function *function) {
    uint32_t place = lp_map_get(&edition->tried, function->fingerprint);
    if (place) return edition->matches.items[place - 1];
    if (edition->matches.count > 2 * edition->outline.definitions.count + SPARE_MATCHES) {
        edition->matches.count = 0;
        lp_map_free(&edition->tried);
    }
    struct lp_match match = lp_match_in(&edition->outline, function);
    *LP_APPEND(edition->matches) = match;
    lp_map_put(&edition->tried, function->fingerprint, (uint32_t)edition->matches.count);
    return match;
}

struct candidate {
    struct lp_edition *edition;
    struct lp_match match;
    int standing; /* 1 if its text has been this function's before, and -1 if another's */
};

static uint32_t claim_of(const struct lp_loaded_function *function) {
    return (uint32_t)function->fingerprint | 1;
}

static struct candidate candidate_in(struct lp_edition *edition,
                                     const struct lp_loaded_function *function) {
    struct lp_match match = lp_edition_match(edition, function);
    uint32_t claim = lp_map_get(&edition->claims, (uint64_t)match.text.text);
    return (struct candidate){edition, match, claim == claim_of(function) ? 1 : claim ? -1 : 0};
}

/* An edit that no clue shows leaves several editions that match. One text compiles to one function,
 * which often tells them apart. */
struct lp_choice lp_editions_choose(struct lp_editions *editions,
                                    const struct lp_loaded_function *function) {
    struct candidate best = {0};
    bool is_untested = false, is_tied = false;
    for (size_t i = editions->list.count; i--;) {
        struct candidate next = candidate_in(&editions->list.items[i], function);
        is_untested |= next.match.likeness == LP_UNTESTED;
        if (next.match.likeness < LP_SAME_LINES) continue;
        if (best.edition && best.standing >= 0 && next.standing >= 0 &&
            (next.match.likeness != best.match.likeness ||
             !is_same(next.match.name, best.match.name)))
            return (struct lp_choice){LP_OTHER_TEXT, .is_disputed = true};
        if (!best.edition || next.standing > best.standing) {
            best = next;
            is_tied = false;
        } else if (next.standing == best.standing) {
            is_tied |= !is_same(next.match.text, best.match.text);
        }
    }
    if (!best.edition) return (struct lp_choice){is_untested ? LP_UNTESTED : LP_OTHER_TEXT};
    if (!is_tied)
        lp_map_put(&best.edition->claims, (uint64_t)best.match.text.text, claim_of(function));
    return (struct lp_choice){best.match.likeness, best.match.name, is_tied ? NULL : best.edition,
                              best.match.words};
}

void lp_editions_free(struct lp_editions *editions) {
    LP_EACH (edition, editions->list) free_edition(edition);
    free(editions->list.items);
    *editions = (struct lp_editions){0};
}
