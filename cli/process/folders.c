#include "cli/process/folders.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/wire/mix.h"
#include "src/wire/text.h"

/* The search runs between samples, so it is kept short. */
#define MAX_FOLDERS 4096
#define MAX_GUESSES 256
#define MAX_ENTRIES 8192
#define MAX_WORDS 256
#define MAX_DESCRIPTORS 64
#define DEPTH 3

/* A folder is added again if it is no longer a guess, or if its path led through a process that has
 * ended. Returns whether the path is that of a folder. */
static bool add(struct lp_folders *folders, const char *path, bool is_guess, int depth) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode)) return false;
    uint64_t key = lp_mix(lp_mix(info.st_dev, 0), info.st_ino);
    uint32_t place = lp_map_get(&folders->places, key);
    const struct lp_folder *known = place ? &folders->list.items[place - 1] : NULL;
    if ((known && (is_guess || !known->is_guess) && access(known->path, F_OK) == 0) ||
        folders->list.count == MAX_FOLDERS || (is_guess && folders->guesses == MAX_GUESSES))
        return true;
    folders->guesses += is_guess;
    *LP_APPEND(folders->list) = (struct lp_folder){lp_copy(path), is_guess, depth};
    lp_map_put(&folders->places, key, (uint32_t)folders->list.count);
    return true;
}

/* Adds an absolute path if it is a folder, or the one that holds it if it is a file. The process
 * may have a root of its own. */
static void add_around(struct lp_folders *folders, pid_t pid, const char *path, bool is_guess) {
    for (int is_inside = 0; is_inside <= (pid && lp_has_proc()); is_inside++) {
        char *whole = is_inside ? lp_format("/proc/%d/root%s", pid, path) : lp_copy(path);
        int depth = is_guess || strcmp(path, "/") == 0 ? 0 : DEPTH;
        if (!add(folders, whole, is_guess, depth) && access(whole, F_OK) == 0) {
            *strrchr(whole, '/') = '\0';
            add(folders, whole, is_guess, access(path, X_OK) == 0 ? 0 : depth);
        }
        free(whole);
    }
}

void lp_folders_add_working(struct lp_folders *folders, struct lp_whereabouts where) {
    char path[PATH_MAX];
    if (where.pid && lp_read_link(path, sizeof path, "/proc/%d/cwd", where.pid) && path[0] == '/')
        add_around(folders, where.pid, path, false);
}

/* A relative path is tried in each folder that the process may have started in. */
static void add_path(struct lp_folders *folders, pid_t pid, char *const *starts, const char *path) {
    if (path[0] == '/') add_around(folders, pid, path, false);
    for (; path[0] != '/' && *starts; starts++) {
        char *whole = lp_format("%s/%s", *starts, path);
        if (whole[0] == '/' && **starts) add_around(folders, pid, whole, false);
        free(whole);
    }
}

/* A word may be an option with a value, or a list of Lua's templates such as "lib/?.lua;;". */
static void add_word(struct lp_folders *folders, pid_t pid, char *const *starts, char *word) {
    char *rest = strchr(word, '=');
    add_path(folders, pid, starts, word);
    if (!rest) return;
    for (rest++; (word = strsep(&rest, ";"));) {
        word[strcspn(word, "?")] = '\0';
        add_path(folders, pid, starts, word);
    }
}

static void add_command(struct lp_folders *folders, pid_t of, pid_t pid, char *const *starts) {
    static char words[1 << 15];
    const char *end = words + lp_read_file(words, sizeof words, "/proc/%d/cmdline", of);
    char *word = words + strlen(words) + 1;
    for (int count = 0; word < end && count < MAX_WORDS; count++) {
        char *next = word + strlen(word) + 1;
        add_word(folders, pid, starts, word);
        word = next;
    }
}

static void add_environment(struct lp_folders *folders, pid_t pid, char **starts, size_t spare) {
    static char words[1 << 16];
    const char *end = words + lp_read_file(words, sizeof words, "/proc/%d/environ", pid);
    for (char *word = words, *next; word < end; word = next) {
        next = word + strlen(word) + 1;
        if (strncmp(word, "PWD=", 4) == 0) starts[spare] = word + 4;
        if (strncmp(word, "LUA_PATH", 8) == 0) add_word(folders, pid, starts, word);
    }
}

static void add_link(struct lp_folders *folders, pid_t pid, const char *link) {
    char path[PATH_MAX];
    if (lp_read_link(path, sizeof path, "/proc/%d/%s", pid, link) && path[0] == '/')
        add_around(folders, pid, path, true);
}

/* Our own command line holds the program's, and lasts if that has ended. */
void lp_folders_add_process(struct lp_folders *folders, struct lp_whereabouts where) {
    uint64_t key = lp_hash_text((uint64_t)where.pid, where.folder);
    char first[PATH_MAX] = "", present[PATH_MAX] = "", own[PATH_MAX] = "";
    char *starts[] = {first, present, own, NULL, NULL};
    if (lp_map_get(&folders->visited, key)) return;
    if (folders->visited.count == MAX_FOLDERS) lp_map_free(&folders->visited);
    lp_map_put(&folders->visited, key, 1);
    lp_append(first, sizeof first, where.folder);
    if (!getcwd(own, sizeof own)) own[0] = '\0';
    if (where.pid) {
        lp_read_link(present, sizeof present, "/proc/%d/cwd", where.pid);
        add_environment(folders, where.pid, starts, 3);
        add_command(folders, where.pid, where.pid, starts);
    }
    add_path(folders, where.pid, starts, "");
    if (folders->visited.count == 1) add_command(folders, getpid(), 0, (char *[]){own, NULL});
    if (where.pid) add_link(folders, where.pid, "exe");
    for (int fd = 3; where.pid && fd < MAX_DESCRIPTORS; fd++) {
        char *link = lp_format("fd/%d", fd);
        add_link(folders, where.pid, link);
        free(link);
    }
}

/* Links are not followed, and hidden folders are left out. */
static void add_subfolders(struct lp_folders *folders, struct lp_folder folder) {
    DIR *listing = opendir(folder.path);
    if (!listing) return;
    for (struct dirent *entry; folders->entries_read < MAX_ENTRIES && (entry = readdir(listing));
         folders->entries_read++) {
        if (entry->d_name[0] == '.' || (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN))
            continue;
        char *path = lp_format("%s/%s", folder.path, entry->d_name);
        add(folders, path, true, folder.depth - 1);
        free(path);
    }
    closedir(listing);
}

bool lp_folders_widen(struct lp_folders *folders) {
    size_t count = folders->list.count;
    while (folders->list.count == count && folders->listed < count &&
           folders->guesses < MAX_GUESSES && folders->entries_read < MAX_ENTRIES) {
        struct lp_folder folder = folders->list.items[folders->listed++];
        if (folder.depth) add_subfolders(folders, folder);
    }
    return folders->list.count > count;
}

void lp_folders_free(struct lp_folders *folders) {
    LP_EACH (folder, folders->list) free(folder->path);
    free(folders->list.items);
    lp_map_free(&folders->places);
    lp_map_free(&folders->visited);
}
