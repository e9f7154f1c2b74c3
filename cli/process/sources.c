#include "cli/process/sources.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/wire/stamp.h"

#define MAX_SOURCE_FILE (16 << 20)
#define MAX_BYTES (64 << 20) /* of other chunks' texts; past it, all are forgotten */
#define MAX_HOMES 8
#define START_TIME_FIELD 22
#define STAMPS LP_MAX_EDITIONS
#define LOOK_INTERVAL (LP_MS / 4)
#define CLOCK_GRAIN (20 * LP_MS) /* two writes this close may leave a file the same times */

struct lp_chunk_texts {
    struct lp_editions editions;
    LP_ARRAY(char *) homes;  /* the paths that the search of the folders has found */
    size_t searched;         /* folders */
    uint64_t stamps[STAMPS]; /* of the files that need not be read again */
    unsigned stamp_count;
    uint64_t looked_at;
    pid_t looked_for;
    bool has_looked_everywhere;
};

/* One look for one function. */
struct look {
    struct lp_sources *sources;
    struct lp_chunk_texts *chunk;
    const struct lp_loaded_function *function;
    struct lp_whereabouts where;
};

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * LP_SECOND + (uint64_t)time.tv_nsec;
}

/* Changes with the file's content. 0 while the file is too new for that to be sure. */
static uint64_t stamp_of(const struct stat *info) {
    uint64_t changed = nanoseconds(info->st_ctim);
    if (lp_clock_ns(CLOCK_REALTIME) - changed < CLOCK_GRAIN) return 0;
    uint64_t key = lp_mix(lp_mix(lp_mix(info->st_dev, 0), info->st_ino), (uint64_t)info->st_size);
    return lp_mix(lp_mix(key, changed), nanoseconds(info->st_mtim)) | 1;
}

/* Whether the file was written after the process began, which /proc tells in ticks since boot. */
static bool is_late(const struct stat *info, pid_t pid) {
    char status[1024];
    if (!pid || !lp_read_file(status, sizeof status, "/proc/%d/stat", pid)) return false;
    const char *field = strrchr(status, ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field) return false;
    uint64_t began = (strtoull(field, NULL, 10) + 1) * (LP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t booted = lp_clock_ns(CLOCK_REALTIME) - lp_clock_ns(CLOCK_BOOTTIME);
    return nanoseconds(info->st_ctim) > booted + began;
}

static bool is_known(const struct lp_chunk_texts *chunk, uint64_t stamp) {
    for (size_t i = 0; stamp && i < STAMPS; i++)
        if (chunk->stamps[i] == stamp) return true;
    return false;
}

static bool is_compiled(struct lp_slice source) {
    struct lp_lexer lexer = lp_lexer_for(source);
    return lp_token_is(lp_next_token(&lexer), "\033");
}

/* The text is NULL if the file cannot be read. */
static struct lp_slice load(const char *path, size_t most) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) return (struct lp_slice){0};
    char *text = lp_alloc(most);
    ssize_t size = read(fd, text, most);
    close(fd);
    if (size > 0) return (struct lp_slice){text, (size_t)size};
    free(text);
    return (struct lp_slice){0};
}

static bool has_function(const struct look *look) {
    LP_EACH (edition, look->chunk->editions.list)
        if (lp_edition_match(edition, look->function).likeness != LP_OTHER_TEXT) return true;
    return false;
}

static bool matches(struct lp_slice source, const struct lp_loaded_function *function) {
    struct lp_outline outline = lp_outline_of(source);
    bool is_same = lp_match_in(&outline, function).likeness >= LP_SAME_LINES;
    lp_outline_free(&outline);
    return is_same;
}

/* Returns whether the path has a text that belongs to the chunk, which a guess must prove. The path
 * is the target's word. Only a regular file is opened: opening a device may act on it. */
static bool take_in(const struct look *look, const char *path, bool is_guess) {
    struct lp_chunk_texts *chunk = look->chunk;
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size <= 0 ||
        info.st_size > MAX_SOURCE_FILE)
        return false;
    uint64_t stamp = stamp_of(&info);
    if (is_known(chunk, stamp)) return true;
    struct lp_slice source = load(path, (size_t)info.st_size);
    if (!source.text) return false; /* a path in /proc ends with its process; another may serve */
    bool belongs = !is_compiled(source) && (!is_guess || matches(source, look->function));
    if (belongs)
        lp_editions_add(&chunk->editions, source)->is_late |= is_late(&info, look->where.pid);
    if (stamp && (belongs || !is_guess)) chunk->stamps[chunk->stamp_count++ % STAMPS] = stamp;
    free((char *)source.text);
    return belongs;
}

/* Frees the path, and returns whether the look can end. */
static bool try_path(const struct look *look, char *path) {
    bool is_there = take_in(look, path, false);
    free(path);
    return is_there && has_function(look);
}

/* The process may have changed its folder or its root since it loaded the file, or have ended. */
static bool look_nearby(const struct look *look, const char *name) {
    struct lp_whereabouts where = look->where;
    bool is_absolute = name[0] == '/';
    if (!is_absolute && where.folder[0] && try_path(look, lp_format("%s/%s", where.folder, name)))
        return true;
    if (where.pid && lp_has_proc() &&
        try_path(look, lp_format("/proc/%d/%s/%s", where.pid, is_absolute ? "root" : "cwd", name)))
        return true;
    LP_EACH (home, look->chunk->homes)
        if (try_path(look, lp_copy(*home))) return true;
    return try_path(look, lp_copy(name));
}

static bool look_in_folders(const struct look *look, const char *name) {
    struct lp_chunk_texts *chunk = look->chunk;
    struct lp_folders *folders = &look->sources->folders;
    if (name[0] == '/' || has_function(look)) return false;
    lp_folders_add_process(folders, look->where);
    while (chunk->searched < folders->list.count || lp_folders_widen(folders)) {
        const struct lp_folder *folder = &folders->list.items[chunk->searched++];
        char *path = lp_format("%s/%s", folder->path, name);
        bool is_there = take_in(look, path, folder->is_guess);
        if (is_there && chunk->homes.count < MAX_HOMES) *LP_APPEND(chunk->homes) = lp_copy(path);
        free(path);
        if (is_there && has_function(look)) return true;
    }
    return false;
}

static void look_on_disk(const struct look *look, const char *name) {
    struct lp_whereabouts where = look->where;
    struct lp_chunk_texts *chunk = look->chunk;
    if (lp_clock_ns(CLOCK_MONOTONIC) < chunk->looked_at + LOOK_INTERVAL &&
        where.pid == chunk->looked_for && (chunk->has_looked_everywhere || has_function(look)))
        return;
    if (name[0] != '/') lp_folders_add_working(&look->sources->folders, where);
    chunk->has_looked_everywhere = !look_nearby(look, name) && !look_in_folders(look, name);
    chunk->looked_at = lp_clock_ns(CLOCK_MONOTONIC);
    chunk->looked_for = where.pid;
}

static void forget_texts(struct lp_sources *sources) {
    LP_EACH (chunk, sources->chunks) {
        lp_editions_free(&(*chunk)->editions);
        LP_EACH (home, (*chunk)->homes) free(*home);
        free((*chunk)->homes.items);
        free(*chunk);
    }
    sources->chunks.count = sources->bytes = 0;
    lp_map_free(&sources->places);
}

static struct lp_chunk_texts *texts_of(struct lp_sources *sources, const char *chunk) {
    uint64_t key = lp_hash_text(0, chunk);
    uint32_t place = lp_map_get(&sources->places, key);
    size_t own = place ? sources->chunks.items[place - 1]->editions.bytes : 0;
    if (sources->bytes - own > MAX_BYTES) forget_texts(sources);
    if (!lp_map_get(&sources->places, key)) {
        *LP_APPEND(sources->chunks) = lp_alloc(sizeof(struct lp_chunk_texts));
        lp_map_put(&sources->places, key, (uint32_t)sources->chunks.count);
        sources->bytes += sizeof(struct lp_chunk_texts);
    }
    return sources->chunks.items[lp_map_get(&sources->places, key) - 1];
}

/* A chunk may be named after a text in another language, from which its Lua was made. And a host
 * may put code of its own around a file, which changes only the main chunk. */
static bool should_match(const char *chunk, const struct lp_editions *editions, bool is_main) {
    const struct lp_edition *newest = &editions->list.items[editions->list.count - 1];
    bool has_matched = false;
    LP_EACH (edition, editions->list) has_matched |= edition->claims.count > 0;
    if (chunk[0] != '@' || newest->outline.is_foreign || (is_main && !newest->is_late))
        return false;
    return fnmatch("*.lua", chunk, 0) == 0 || !strchr(basename(chunk), '.') ||
           (has_matched && editions->list.count > 1);
}

struct lp_sourcing lp_sources_find(struct lp_sources *sources, struct lp_whereabouts where,
                                   const char *chunk, const struct lp_loaded_function *function) {
    struct look look = {sources, texts_of(sources, chunk), function, where};
    struct lp_editions *editions = &look.chunk->editions;
    sources->bytes -= editions->bytes;
    if (chunk[0] == '@')
        look_on_disk(&look, chunk + 1);
    else if (!editions->list.count)
        lp_editions_add(editions, (struct lp_slice){chunk, strlen(chunk)});
    sources->bytes += editions->bytes;
    if (!editions->list.count) return (struct lp_sourcing){0};
    struct lp_choice choice = lp_editions_choose(editions, function);
    return (struct lp_sourcing){choice,
                                choice.likeness == LP_OTHER_TEXT &&
                                    should_match(chunk, editions, !function->defined),
                                editions->list.items[editions->list.count - 1].hash};
}

void lp_sources_free(struct lp_sources *sources) {
    forget_texts(sources);
    free(sources->chunks.items);
    lp_folders_free(&sources->folders);
}
