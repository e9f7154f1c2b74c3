#include "cli/process/namer.h"

#include <inttypes.h>

#define MAX_CHANGED_FILES 3 /* that a warning names */

/* Code that is made at run time may put ever new functions at one place. Past so many, they have no
 * lines, and those of one name count as one. */
#define MAX_VARIANTS 8

#define MAX_LATE_DEFINITIONS (1 << 20)

static struct lp_slice slice_of(const char *text) {
    return (struct lp_slice){text, strlen(text)};
}

static uint32_t variant_for(const char *name) {
    return (uint32_t)lp_hash_text(0, name) | 1;
}

static void note_change(struct lp_namer *namer, uint32_t file) {
    LP_EACH (known, namer->changed)
        if (*known == file) return;
    if (namer->changed.count <= MAX_CHANGED_FILES) *LP_APPEND(namer->changed) = file;
}

/* A file's first text is kept under its name, and a later one under its hash. */
static uint32_t keep_source(struct lp_names *names, uint32_t file, struct lp_edition *edition) {
    struct lp_slice source = edition->outline.source;
    if (lp_names_add_source(names, file, source.text, source.length)) return file;
    char *hash = lp_format("@%016" PRIx64, edition->hash);
    uint32_t text = lp_names_text(names, hash);
    free(hash);
    return text && lp_names_add_source(names, text, source.text, source.length) ? text
                                                                                : LP_NO_SOURCE;
}

static uint64_t definition_key(uint32_t file, uint32_t words, struct lp_slice name) {
    name = lp_last_part(name);
    return lp_mix(lp_mix(lp_pair(file, words), 0), lp_word_key(name.text, name.length));
}

static void note_late_definitions(struct lp_namer *namer, uint32_t file,
                                  const struct lp_outline *outline) {
    if (namer->late_definitions.count > MAX_LATE_DEFINITIONS) lp_map_free(&namer->late_definitions);
    LP_EACH (each, outline->definitions)
        lp_map_put(&namer->late_definitions, definition_key(file, each->words, each->name), 1);
}

static uint32_t source_for(struct lp_namer *namer, uint32_t file, struct lp_edition *edition) {
    if (!edition) return LP_NO_SOURCE;
    if (!edition->label) {
        edition->label = keep_source(namer->names, file, edition);
        if (edition->is_late) note_late_definitions(namer, file, &edition->outline);
    }
    return edition->label == file ? 0 : edition->label;
}

/* Whether a function is one of the first few at its place. */
static bool admit(struct lp_namer *namer, struct lp_function function,
                  const struct lp_edition *edition) {
    uint64_t place = lp_mix(lp_mix(function.shape, 0), lp_pair(function.file, function.defined));
    uint64_t key = lp_mix(lp_mix(place, function.variant), edition ? edition->hash : 0);
    if (lp_map_get(&namer->variants, key)) return true;
    uint32_t count = lp_map_get(&namer->variants, place);
    if (count == MAX_VARIANTS) return false;
    if (namer->variants.count > 2 * namer->names->functions.count) return true; /* it is full */
    lp_map_put(&namer->variants, place, count + 1);
    lp_map_put(&namer->variants, key, 1);
    return true;
}

static uint32_t identify(struct lp_namer *namer, struct lp_function function,
                         struct lp_sourcing found, uint64_t fingerprint) {
    struct lp_choice choice = found.choice;
    struct lp_naming naming = {LP_BY_SOURCE, choice.words};
    if (!function.defined || choice.likeness == LP_SAME_FUNCTION) {
        struct lp_slice slice = function.defined ? choice.name : slice_of("main chunk");
        char *name = lp_format("%.*s", (int)LP_MIN(slice.length, LP_MAX_NAME), slice.text);
        function.name = lp_names_text(namer->names, name);
        function.variant = variant_for(name);
        free(name);
    } else {
        naming.how = LP_BY_FIRST_CALL;
        function.variant = (uint32_t)lp_mix(fingerprint, choice.is_disputed ? found.newest : 0) | 1;
    }
    if (admit(namer, function, choice.edition)) {
        function.source = source_for(namer, function.file, choice.edition);
    } else if (naming.how == LP_BY_FIRST_CALL) {
        naming.how = LP_BY_EACH_CALL;
        function.variant = 0;
    }
    uint32_t id = lp_names_function(namer->names, function);
    if (id) *LP_AT(namer->namings, id) = naming;
    return id;
}

uint32_t lp_namer_lua_function(struct lp_namer *namer, struct lp_whereabouts where, uint32_t chunk,
                               struct lp_loaded_function loaded) {
    const char *text = lp_text_of(namer->names, chunk);
    struct lp_sourcing found = {0};
    loaded.defined = LP_MAX(loaded.defined, 0);
    lp_take_fingerprint(&loaded);
    struct lp_function function = {0,           chunk, loaded.defined, loaded.shape, LP_FROM_CHUNK,
                                   LP_NO_SOURCE};
    if (text[0] == '@' && text[1]) {
        function.file = lp_names_text(namer->names, text + 1);
        function.origin = LP_FROM_FILE;
    } else if (!text[0]) {
        function.file = lp_names_text(namer->names, "=?"); /* as Lua calls a stripped chunk */
    }
    if (function.file && text[0] && text[0] != '=' && loaded.clue_count)
        found = lp_sources_find(&namer->sources, where, text, &loaded);
    if (found.has_changed) note_change(namer, function.file);
    return identify(namer, function, found, loaded.fingerprint);
}

uint32_t lp_namer_c_function(struct lp_namer *namer, const char *name) {
    struct lp_function function = {.name = lp_names_text(namer->names, name), .origin = LP_FROM_C};
    function.file = lp_names_text(namer->names, "[C]");
    return lp_names_function(namer->names, function);
}

uint32_t lp_namer_remark(struct lp_namer *namer, const char *remark) {
    return lp_names_function(namer->names,
                             (struct lp_function){.name = lp_names_text(namer->names, remark),
                                                  .origin = LP_FROM_NOWHERE});
}

uint32_t lp_namer_gap(struct lp_namer *namer) {
    return lp_namer_remark(namer, "(frames left out)");
}

/* An edit may move a function to the lines of one that looks the same. Only a call tells then. */
static bool is_look_alike(const struct lp_namer *namer, struct lp_function function, uint32_t words,
                          const char *called) {
    uint64_t key = definition_key(function.file, words, slice_of(called));
    struct lp_slice own = slice_of(lp_text_of(namer->names, function.name));
    return function.defined && lp_map_get(&namer->late_definitions, key) &&
           key != definition_key(function.file, words, own);
}

uint32_t lp_namer_called_as(struct lp_namer *namer, uint32_t id, const char *name) {
    struct lp_function function = *lp_function_of(namer->names, id);
    struct lp_naming naming = *LP_AT(namer->namings, id);
    if (!name[0]) return id;
    if (function.origin == LP_FROM_C) return function.name ? id : lp_namer_c_function(namer, name);
    if (naming.how == LP_BY_SOURCE && is_look_alike(namer, function, naming.words, name)) {
        note_change(namer, function.file);
        function.source = LP_NO_SOURCE;
    } else if (naming.how < LP_BY_FIRST_CALL || function.name) {
        return id;
    }
    if (naming.how != LP_BY_FIRST_CALL) function.variant = variant_for(name);
    function.name = lp_names_text(namer->names, name);
    return lp_names_function(namer->names, function);
}

char *lp_namer_next_warning(struct lp_namer *namer) {
    if (namer->warned == namer->changed.count) return NULL;
    const char *file = lp_text_of(namer->names, namer->changed.items[namer->warned++]);
    if (namer->warned > MAX_CHANGED_FILES)
        return lp_copy("More files have changed since they were loaded.");
    return lp_format("%s has changed since it was loaded, or is not the file that was loaded. "
                     "Functions that differ from it are named after their calls, and their source "
                     "is not shown.",
                     file);
}

void lp_namer_free(struct lp_namer *namer) {
    lp_sources_free(&namer->sources);
    lp_map_free(&namer->variants);
    lp_map_free(&namer->late_definitions);
    free(namer->namings.items);
    free(namer->changed.items);
}
