#include "cli/io/spare.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/destination.h"
#include "cli/io/message.h"
#include "cli/io/path.h"
#include "src/export/statemap.h"
#include "src/record/format.h"

struct head {
    char text[4096];
};

static struct head head_of(const char *path) {
    struct head head = {""};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return head;
    if (read(fd, head.text, sizeof head.text - 1) < 0) head.text[0] = '\0';
    close(fd);
    return head;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

const char *lp_foreign(const char *path, enum lp_product product) {
    static const struct {
        const char *start, *mark, *complaint;
    } products[] = {
        [LP_A_RECORDING] = {LP_FORMAT_MAGIC, "",
                            "it exists, and is not a recording; choose another name with -o"},
        [LP_A_STATEMAP] = {"{\"start\":[", "\"entityKind\":\"" LP_STATEMAP_ENTITY_KIND "\"",
                           "it exists, and is not a statemap that luaprof wrote; choose another "
                           "name with -o"},
        [LP_A_PAGE] = {"<!doctype html>", "href=\"data:,\">\n<title>luaprof</title>",
                       "it exists, and is not a page that luaprof wrote; choose another name with "
                       "-o"},
    };
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size) return NULL;
    if (access(path, R_OK) != 0) return "it exists, and cannot be read";
    struct head head = head_of(path);
    bool is_ours = starts_with(head.text, products[product].start) &&
                   strstr(head.text, products[product].mark);
    return is_ours ? NULL : products[product].complaint;
}

/* Whether writing `path` would replace a file, which `info` then describes. */
static bool replaces(const char *path, struct stat *info) {
    return path && !lp_is_stream(path) && stat(path, info) == 0 && S_ISREG(info->st_mode);
}

static bool is_same(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

void lp_spare_input(const char *path, int fd) {
    struct stat info, input;
    if (replaces(path, &info) && fstat(fd, &input) == 0 && is_same(&info, &input))
        lp_fail("cannot write %s: it is the recording itself", path);
}

/* A recording names only the code that was seen running, and no output of ours looks like this. */
static bool looks_like_code(const char *path) {
    struct head head = head_of(path);
    char *real = lp_path_resolve(path);
    bool is_code = ends_with(path, ".lua") || ends_with(real, ".lua") ||
                   starts_with(head.text, "#!") || starts_with(head.text, ELFMAG) ||
                   starts_with(head.text, "\033L"); /* bytecode */
    free(real);
    return is_code;
}

static bool names(const char *name, const struct stat *file) {
    struct stat info;
    return stat(name, &info) == 0 && is_same(&info, file);
}

void lp_spare_command(const char *path, char *const *command) {
    struct stat info;
    if (!replaces(path, &info)) return;
    if (looks_like_code(path)) lp_fail("cannot write %s: it is a program or Lua source", path);
    for (; *command; command++)
        if (names(*command, &info))
            lp_fail("cannot write %s: the profiled command names that file", path);
}

/* A relative chunk name may count from any folder. */
static bool may_be_chunk(const char *real, const char *chunk) {
    while (starts_with(chunk, "./") || starts_with(chunk, "../")) chunk = strchr(chunk, '/') + 1;
    size_t before = strlen(real) - strlen(chunk);
    return ends_with(real, chunk) && (!before || real[before - 1] == '/');
}

void lp_spare_sources(const char *path, const struct lp_model *model) {
    struct stat info;
    if (!replaces(path, &info)) return;
    LP_EACH (word, model->run.command) lp_spare_command(path, (char *[]){*word, NULL});
    char *real = lp_path_resolve(path);
    bool is_source = false;
    LP_EACH (function, model->names.functions) {
        if (function->origin != LP_FROM_FILE) continue;
        const char *chunk = lp_text_of(&model->names, function->file);
        is_source = is_source || may_be_chunk(real, chunk) || names(chunk, &info);
    }
    free(real);
    if (is_source) lp_fail("cannot write %s: it is a source of the profiled program", path);
}
