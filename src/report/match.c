#include "src/report/match.h"

#include <fnmatch.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/lens.h"
#include "src/source/outline.h"

/* A name with brackets may be written as it is. */
static bool fits(const char *glob, const char *text) {
    return strcmp(glob, text) == 0 || fnmatch(glob, text, 0) == 0;
}

static bool fits_place(const char *glob, const char *file, int32_t defined) {
    char *place = lp_format("%s:%d", file, defined);
    bool found = fits(glob, place) || (place[0] == '=' && fits(glob, place + 1));
    for (const char *slash = place; !found && (slash = strchr(slash, '/'));)
        found = fits(glob, ++slash);
    free(place);
    return found;
}

bool lp_matches(const char *glob, const struct lp_names *names, uint32_t id) {
    const struct lp_function *function = lp_function_of(names, id);
    if (fits(glob, lp_function_name(names, id))) return true;
    if (function->origin <= LP_FROM_CHUNK &&
        fits_place(glob, lp_text_of(names, function->file), function->defined))
        return true;
    if (!strchr(glob, ' ')) return false;
    char *label = lp_function_row_label(names, id);
    bool found = fits(glob, label);
    free(label);
    return found;
}

bool lp_matches_frame(const char *glob, const struct lp_names *names, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(names, stack);
    const struct lp_function *function = lp_function_of(names, frame->function);
    const char *file = lp_text_of(names, function->file);
    char *any_line = lp_format("%s:*", glob), *label = lp_frame_label(names, stack);
    bool found =
        lp_matches(glob, names, frame->function) || (strchr(glob, ' ') && fits(glob, label)) ||
        (file[0] && (fits_place(glob, file, frame->line) || fits_place(any_line, file, 0)));
    free(any_line);
    free(label);
    return found;
}

/* A place may follow the name after a space. */
static const char *last_part(const char *name) {
    return lp_last_part((struct lp_slice){name, strcspn(name, " ")}).text;
}

/* A last part of only wildcards, as in "World.*", would match every function. */
bool lp_matches_other_name(const char *glob, const struct lp_names *names, uint32_t id) {
    const struct lp_function *function = lp_function_of(names, id);
    const char *name = lp_text_of(names, function->name), *part = last_part(glob);
    if (function->origin == LP_FROM_NOWHERE || !name[0] || strchr(name, ' ')) return false;
    if (last_part(name) == name)
        return function->source == LP_NO_SOURCE && strcspn(part, "*?[ ") == strcspn(part, " ") &&
               lp_matches(part, names, id);
    char *label = lp_function_label(names, id);
    bool found = fits(glob, last_part(name)) || (strchr(glob, ' ') && fits(glob, last_part(label)));
    free(label);
    return found;
}

static bool matches_either_name(const char *glob, const struct lp_names *names, uint32_t id) {
    return lp_matches(glob, names, id) || lp_matches_other_name(glob, names, id);
}

lp_matcher *lp_matcher_for(const char *glob, const struct lp_names *names) {
    for (uint32_t id = 1; id < names->functions.count; id++)
        if (lp_function_of(names, id)->origin != LP_FROM_NOWHERE && lp_matches(glob, names, id))
            return lp_matches;
    return matches_either_name;
}

/* NULL for a text that JSON cannot hold. */
static char *literal(const char *text, const char *suffix) {
    char *clean = lp_clean(text, LP_FOR_JSON);
    bool is_valid = strcmp(clean, text) == 0;
    free(clean);
    if (!is_valid) return NULL;
    char *glob = lp_alloc(2 * strlen(text) + strlen(suffix) + 1), *out = glob;
    for (; *text; text++) {
        if (strchr("*?[\\", *text)) *out++ = '\\';
        *out++ = *text;
    }
    stpcpy(out, suffix);
    return glob;
}

char *lp_lasting_match(const struct lp_names *names, uint32_t id) {
    const struct lp_function *function = lp_function_of(names, id);
    const char *file = lp_text_of(names, function->file);
    if (function->name && (function->defined || function->origin == LP_FROM_C))
        return literal(lp_text_of(names, function->name), "");
    return function->origin == LP_FROM_FILE ? literal(basename(file), ":*") : NULL;
}
