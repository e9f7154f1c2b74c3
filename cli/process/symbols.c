#include "cli/process/symbols.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/lua/function.h"
#include "src/source/naming.h"
#include "src/wire/records.h"

#define MAX_SOURCE_FILE (16 << 20)

enum progress { UNSEEN, OPEN_TO_CALL_SITES, SETTLED };

/* The path is the target's word. Only a regular file is opened: opening a device may act on it. */
static bool load(struct lp_source_file *file, char *path) {
    struct stat info;
    bool regular = stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 &&
                   info.st_size <= MAX_SOURCE_FILE;
    int fd = regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    free(path);
    if (fd < 0) return false;
    file->content = lp_alloc((size_t)info.st_size);
    ssize_t size = read(fd, file->content, (size_t)info.st_size);
    file->size = size > 0 ? (size_t)size : 0;
    close(fd);
    return true;
}

/* The process may have changed its folder or its root since it loaded the file, or have ended. */
static struct lp_slice source_file(struct lp_symbols_cache *cache, struct lp_whereabouts where,
                                   uint32_t path_id) {
    struct lp_source_file *file = cache->files;
    while (file < cache->files + LP_CACHED_SOURCES && file->path != path_id) file++;
    if (file == cache->files + LP_CACHED_SOURCES) {
        const char *path = lp_text_of(cache->names, path_id);
        bool absolute = path[0] == '/';
        file = &cache->files[cache->next_file++ % LP_CACHED_SOURCES];
        free(file->content);
        *file = (struct lp_source_file){.path = path_id};
        if (!(!absolute && where.folder[0] && load(file, lp_format("%s/%s", where.folder, path))) &&
            !(where.pid && lp_has_proc() &&
              load(file, lp_format("/proc/%d/%s/%s", where.pid, absolute ? "root" : "cwd", path))))
            load(file, lp_copy(path));
    }
    return (struct lp_slice){file->content ? file->content : "", file->size};
}

/* The recording's copy has an index of its lines, but the file may have been edited since. */
static struct lp_slice defining_line(const struct lp_names *names, struct lp_function function,
                                     struct lp_slice source) {
    struct lp_slice line = lp_names_source_line(names, function.file, (uint32_t)function.defined);
    const struct lp_source *kept = line.text ? &names->sources.items[function.file] : NULL;
    if (kept && kept->size == source.length && memcmp(kept->text, source.text, kept->size) == 0)
        return line;
    return lp_source_line(source, function.defined);
}

static enum progress name_from_source(struct lp_symbols_cache *cache, struct lp_whereabouts where,
                                      struct lp_function function) {
    const char *file = lp_text_of(cache->names, function.file);
    struct lp_slice source = {file, file[0] == '=' ? 0 : strlen(file)}, name = {"main chunk", 10};
    if (function.origin == LP_FROM_FILE) source = source_file(cache, where, function.file);
    if (source.length) lp_names_add_source(cache->names, function.file, source.text, source.length);
    if (function.defined) {
        struct lp_slice line = defining_line(cache->names, function, source);
        if (!lp_name_in_line(line, function.shape & LP_SHAPE_HAS_CHILDREN, &name))
            return OPEN_TO_CALL_SITES;
    }
    char *text = lp_format("%.*s", (int)LP_MIN(name.length, LP_MAX_NAME), name.text);
    function.name = lp_names_text(cache->names, text);
    lp_names_function(cache->names, function);
    free(text);
    return SETTLED;
}

uint32_t lp_symbols_lua_function(struct lp_symbols_cache *cache, struct lp_whereabouts where,
                                 uint32_t chunk, int32_t defined, uint32_t shape) {
    const char *text = lp_text_of(cache->names, chunk);
    struct lp_function function = {0, chunk, LP_MAX(defined, 0), shape, LP_FROM_CHUNK};
    if (text[0] == '@' && text[1]) {
        function.file = lp_names_text(cache->names, text + 1);
        function.origin = LP_FROM_FILE;
    } else if (!text[0]) {
        function.file = lp_names_text(cache->names, "=?"); /* as Lua calls a stripped chunk */
    }
    uint32_t id = lp_names_function(cache->names, function);
    if (*LP_AT(cache->progress, id) == UNSEEN)
        cache->progress.items[id] = name_from_source(cache, where, function);
    return id;
}

uint32_t lp_symbols_c_function(struct lp_symbols_cache *cache, const char *name) {
    struct lp_function function = {.name = lp_names_text(cache->names, name), .origin = LP_FROM_C};
    function.file = lp_names_text(cache->names, "[C]");
    return lp_names_function(cache->names, function);
}

uint32_t lp_symbols_remark(struct lp_symbols_cache *cache, const char *remark) {
    return lp_names_function(cache->names,
                             (struct lp_function){.name = lp_names_text(cache->names, remark),
                                                  .origin = LP_FROM_NOWHERE});
}

uint32_t lp_symbols_gap(struct lp_symbols_cache *cache) {
    return lp_symbols_remark(cache, "(frames left out)");
}

uint32_t lp_symbols_called_as(struct lp_symbols_cache *cache, uint32_t id, const char *name) {
    struct lp_function function = *lp_function_of(cache->names, id);
    if (function.name || !name[0]) return id;
    if (function.origin == LP_FROM_C) return lp_symbols_c_function(cache, name);
    if (*LP_AT(cache->progress, id) != OPEN_TO_CALL_SITES) return id;
    function.name = lp_names_text(cache->names, name);
    return lp_names_function(cache->names, function);
}

void lp_symbols_free(struct lp_symbols_cache *cache) {
    for (size_t i = 0; i < LP_CACHED_SOURCES; i++) free(cache->files[i].content);
    free(cache->progress.items);
}
