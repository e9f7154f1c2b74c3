#include "cli/process/contents.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/process/program.h"
#include "src/wire/mix.h"

#define DEEPEST_LIBRARY 32
#define BLANKS " \t"
#define ORIGIN "$ORIGIN"

#define LUA_MAKERS "luaL_newstate lua_newstate"
#define STARTERS                                                                                   \
    "execl execle execlp execv execve execveat execvp execvpe fexecve popen posix_spawn "          \
    "posix_spawnp system wordexp cap_launch"
/* These have such calls only to offer them, so the program's own imports tell. */
#define BASIC_LIBRARIES                                                                            \
    "libc.so.6 libc.so libc.musl-x86_64.so.1 libc.musl-aarch64.so.1 libselinux.so.1 libcap.so.2"
#define PLAIN_BUILTINS ": [ echo exit false kill printf pwd read test true wait"

struct lp_known_file {
    uint64_t version;
    struct lp_contents contents;
    bool loads_code; /* many libraries can and seldom do, so this counts only in a program */
};

static struct lp_known_file look_up(struct lp_contents_cache *cache, const char *path, int depth);

static bool is_among(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *at = list; length && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return false;
}

static void add_contents(struct lp_contents *whole, struct lp_contents part) {
    whole->has_lua |= part.has_lua;
    whole->runs_more |= part.runs_more || part.is_unknown;
}

static const char *name_at(struct lp_symbols symbols, uint64_t offset) {
    return offset < symbols.names_size ? symbols.names + offset : "";
}

static void read_imports(struct lp_symbols symbols, struct lp_known_file *file) {
    for (size_t i = 0; i < symbols.count; i++) {
        const char *name = name_at(symbols, symbols.table[i].st_name);
        if (symbols.table[i].st_shndx != SHN_UNDEF) continue;
        file->contents.has_lua |= is_among(name, LUA_MAKERS);
        file->contents.runs_more |= is_among(name, STARTERS);
        file->loads_code |= is_among(name, "dlopen dlmopen");
    }
}

/* Where the loader most likely finds the libraries of a file, as a list for the caller to free. */
static char *library_folders(const struct lp_elf *elf, struct lp_symbols symbols) {
    const char *own = "";
    Dl_info libc = {.dli_fname = "/"};
    Elf64_Dyn entry;
    for (size_t i = 0; lp_program_dynamic_entry(elf, i, &entry); i++)
        if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH)
            own = name_at(symbols, entry.d_un.d_val);
    dladdr(stdin, &libc);
    return lp_format("%s:/usr/local/lib:%.*s:/usr/lib64:/usr/lib", own,
                     (int)(basename(libc.dli_fname) - libc.dli_fname), libc.dli_fname);
}

/* For the caller to free; NULL if it is in none of the folders. */
static char *find_library(const char *name, const char *folders, const char *user) {
    if (strchr(name, '/')) return lp_copy(name);
    for (const char *at = folders; *at; at += *at == ':') {
        int origin = strncmp(at, ORIGIN, strlen(ORIGIN)) ? 0 : (int)(basename(user) - user);
        at += origin ? strlen(ORIGIN) : 0;
        int length = (int)strcspn(at, ":");
        char *path = lp_format("%.*s%.*s/%s", origin, user, length, at, name);
        if (access(path, F_OK) == 0) return path;
        free(path);
        at += length;
    }
    return NULL;
}

static struct lp_contents read_libraries(struct lp_contents_cache *cache, const struct lp_elf *elf,
                                         const char *path, int depth) {
    struct lp_symbols symbols = lp_elf_symbols(elf, SHT_DYNSYM);
    struct lp_contents contents = {.runs_more = !symbols.count}; /* no imports to go by */
    char *folders = library_folders(elf, symbols);
    Elf64_Dyn entry;
    for (size_t i = 0; lp_program_dynamic_entry(elf, i, &entry); i++) {
        const char *name = name_at(symbols, entry.d_un.d_val);
        if (entry.d_tag != DT_NEEDED || is_among(name, BASIC_LIBRARIES)) continue;
        char *library = depth < DEEPEST_LIBRARY ? find_library(name, folders, path) : NULL;
        add_contents(&contents, library ? look_up(cache, library, depth + 1).contents
                                        : (struct lp_contents){.is_unknown = true});
        free(library);
    }
    free(folders);
    return contents;
}

static void read_file(struct lp_contents_cache *cache, const char *path, int depth,
                      struct lp_known_file *file) {
    struct lp_elf elf;
    struct lp_lua_api api;
    file->contents.is_unknown = !lp_program_open(path, &elf);
    if (file->contents.is_unknown) return;
    file->contents.has_lua = lp_program_find_lua(&elf, &api) != LP_NO_LUA;
    file->loads_code = !lp_elf_segment(&elf, PT_INTERP); /* it is static, or the loader */
    read_imports(lp_elf_symbols(&elf, SHT_DYNSYM), file);
    add_contents(&file->contents, read_libraries(cache, &elf, path, depth));
    lp_program_close(&elf);
}

/* A file is entered before it is read, since libraries may need each other. */
static struct lp_known_file look_up(struct lp_contents_cache *cache, const char *path, int depth) {
    uint64_t key = lp_hash_text(0, path);
    uint32_t number = lp_map_get(&cache->numbers, key);
    struct stat info;
    if (stat(path, &info) != 0)
        return number ? cache->files.items[number - 1]
                      : (struct lp_known_file){.contents.is_unknown = true};
    struct lp_known_file file = {
        lp_mix(lp_mix(info.st_ino, (uint64_t)info.st_ctim.tv_sec), (uint64_t)info.st_ctim.tv_nsec)};
    if (number && cache->files.items[number - 1].version == file.version)
        return cache->files.items[number - 1];
    if (!number) lp_map_put(&cache->numbers, key, number = (uint32_t)cache->files.count + 1);
    *LP_AT(cache->files, number - 1) = file;
    read_file(cache, path, depth, &file);
    return cache->files.items[number - 1] = file;
}

struct lp_contents lp_contents_of(struct lp_contents_cache *cache, const char *path) {
    struct lp_known_file file = look_up(cache, path, 0);
    file.contents.runs_more |= file.loads_code;
    return file.contents;
}

/* A word that is quoted, expanded, a keyword or an assignment names no program, and is unknown. So
 * is a relative path, since the shell's folder is not ours. */
static struct lp_contents contents_of_step(struct lp_contents_cache *cache, char *step) {
    struct lp_contents contents = {0};
    char *rest;
    const char *word = strtok_r(step, BLANKS, &rest);
    if (word && strcmp(word, "exec") == 0) word = strtok_r(NULL, BLANKS, &rest);
    if (!word || is_among(word, PLAIN_BUILTINS)) return contents;
    char *path = word[0] == '/' || !strchr(word, '/') ? lp_program_find(word) : NULL;
    contents = path ? lp_contents_of(cache, path) : (struct lp_contents){.is_unknown = true};
    free(path);
    return contents;
}

/* Quotes are not heeded. That may find steps where there are none, but misses none. */
struct lp_contents lp_contents_of_command(struct lp_contents_cache *cache, const char *command) {
    struct lp_contents contents = {.runs_more = strchr(command, '`')};
    char *text = lp_copy(command), *rest = text;
    for (char *at = text; (at = strstr(at, ">&")); at++)
        if (isdigit(at[2]) && (at == text || at[-1] != '\\')) at[1] = ' ';
    for (char *step; (step = strsep(&rest, ";&|\n("));)
        add_contents(&contents, contents_of_step(cache, step));
    free(text);
    return contents;
}

void lp_contents_free(struct lp_contents_cache *cache) {
    lp_map_free(&cache->numbers);
    free(cache->files.items);
}
