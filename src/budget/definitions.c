#include "src/budget/definitions.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "src/base/load.h"
#include "src/report/lens.h"
#include "src/report/match.h"
#include "src/source/outline.h"
#include "src/wire/mix.h"

#define LARGEST_SOURCE (8 << 20)

struct source_file {
    char *path;
    size_t size;
};

struct sources {
    LP_ARRAY(struct source_file) files;
    struct lp_map known;
};

static void add_file(struct sources *sources, const char *path) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size ||
        info.st_size > LARGEST_SOURCE)
        return;
    uint64_t key = lp_mix(lp_mix(info.st_dev, 0), info.st_ino);
    if (lp_map_get(&sources->known, key)) return;
    lp_map_put(&sources->known, key, 1);
    *LP_APPEND(sources->files) = (struct source_file){lp_copy(path), (size_t)info.st_size};
}

/* The program's package.path is not known, so the usual places are tried. */
static void add_module(struct sources *sources, const char *from, char *module) {
    char *beside = lp_format("%.*s", (int)(basename(from) - from), from);
    const char *const folders[] = {"", beside, "src/", "lib/", "lua/"};
    for (char *dot = module; (dot = strchr(dot, '.'));) *dot = '/';
    for (size_t i = 0; i < 2 * LP_COUNT(folders); i++) {
        char *path = lp_format("%s%s%s.lua", folders[i / 2], module, i % 2 ? "/init" : "");
        add_file(sources, path);
        free(path);
    }
    free(beside);
}

static void add_required(struct sources *sources, const char *from, const char *source) {
    while ((source = strstr(source, "require"))) {
        source += strlen("require");
        source += strspn(source, " \t(,");
        if (*source != '"' && *source != '\'') continue;
        char *module = lp_format("%.*s", (int)strcspn(source + 1, "\"'\n"), source + 1);
        add_module(sources, from, module);
        free(module);
    }
}

static char *definition_in(const char *glob, const char *file, struct lp_slice source) {
    struct lp_outline outline = lp_outline_of(source);
    struct lp_names names;
    char *label = NULL;
    lp_names_init(&names);
    for (uint32_t i = 0; !label && i < outline.definitions.count; i++) {
        const struct lp_definition_in_text *definition = &outline.definitions.items[i];
        char *text = lp_format("%.*s", (int)definition->name.length, definition->name.text);
        struct lp_function function = {lp_names_text(&names, text), lp_names_text(&names, file),
                                       definition->line, i};
        uint32_t id = lp_names_function(&names, function);
        if (lp_matches(glob, &names, id) || lp_matches_other_name(glob, &names, id))
            label = lp_function_label(&names, id);
        free(text);
    }
    lp_names_free(&names);
    lp_outline_free(&outline);
    return label;
}

/* A host may name its chunks from a folder on its command line. */
static void add_chunk(struct sources *sources, const struct lp_run *run, const char *file) {
    add_file(sources, file);
    for (size_t i = 1; file[0] != '/' && i < run->command.count; i++) {
        char *path = lp_format("%s/%s", run->command.items[i], file);
        add_file(sources, path);
        free(path);
    }
}

char *lp_find_definition(const char *glob, const struct lp_model *model) {
    struct sources sources = {0};
    char *label = NULL;
    struct lp_map chunks = {0};
    LP_EACH (function, model->names.functions) {
        if (function->origin != LP_FROM_FILE || lp_map_get(&chunks, function->file)) continue;
        lp_map_put(&chunks, function->file, 1);
        add_chunk(&sources, &model->run, lp_text_of(&model->names, function->file));
    }
    lp_map_free(&chunks);
    LP_EACH (word, model->run.command)
        if (fnmatch("*.lua", *word, 0) == 0) add_file(&sources, *word);
    for (size_t i = 0; !label && i < sources.files.count; i++) {
        struct source_file file = sources.files.items[i];
        char *source = lp_load_file(file.path, file.size, &file.size);
        if (!source) continue;
        label = definition_in(glob, file.path, (struct lp_slice){source, file.size});
        add_required(&sources, file.path, source);
        free(source);
    }
    LP_EACH (file, sources.files) free(file->path);
    free(sources.files.items);
    lp_map_free(&sources.known);
    return label;
}
