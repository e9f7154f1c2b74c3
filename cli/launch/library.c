#include "cli/launch/library.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/base/map.h"

#define LIBRARY "libluaprof-preload.so"

/* Relative to the program, so that an installed tree can be moved; then where it was installed. */
static char *locate(void) {
    static const char *const places[] = {"../preload", LP_LIBRARY_FROM_PROGRAM, "../lib/luaprof",
                                         "../lib64/luaprof"};
    char self[PATH_MAX], *found = NULL;
    if (!lp_read_link(self, sizeof self, "/proc/self/exe") &&
        !realpath((const char *)getauxval(AT_EXECFN), self))
        self[0] = '\0';
    char *slash = strrchr(self, '/');
    for (size_t i = 0; slash && !found && i < LP_COUNT(places); i++) {
        char *path = lp_format("%.*s/%s/" LIBRARY, (int)(slash - self), self, places[i]);
        found = realpath(path, NULL);
        free(path);
    }
    return found ? found : realpath(LP_LIBRARY_FOLDER "/" LIBRARY, NULL);
}

static char *folder_of(const char *path) {
    return lp_format("%.*s", (int)(strrchr(path, '/') - path), path);
}

/* LD_PRELOAD splits at spaces and colons, and expands $. Such a folder is reached through a link,
 * which stays, because programs that outlive us still load from it. */
static char *make_alias(const char *path) {
    struct stat info;
    char *links = lp_format("/tmp/luaprof-%u", geteuid()), *folder = folder_of(path);
    char *link = lp_format("%s/%016" PRIx64, links, lp_hash_text(0, folder));
    mkdir(links, 0755);
    bool ours = lstat(links, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
                !(info.st_mode & (S_IWGRP | S_IWOTH));
    char *alias = ours && (symlink(folder, link) == 0 || errno == EEXIST)
                      ? lp_format("%s/%s", link, basename(path))
                      : NULL;
    free(link);
    free(folder);
    free(links);
    return alias;
}

char *lp_find_library(char **problem) {
    char *path = locate();
    if (!path || access(path, R_OK) != 0) {
        *problem = lp_format("cannot find " LIBRARY " beside the program or in " LP_LIBRARY_FOLDER
                             "; install luaprof again");
        free(path);
        return NULL;
    }
    if (!strpbrk(path, " :$")) return path;
    char *alias = make_alias(path);
    if (!alias)
        *problem = lp_format("LD_PRELOAD cannot hold the path %s, and no link to it can be made in "
                             "/tmp; install luaprof under a path without spaces or colons",
                             path);
    free(path);
    return alias;
}

/* Where they are installed, or else where they are built. */
char *lp_find_modules(const char *library) {
    static const char *const places[] = {"lua", "../api"};
    char *folder = folder_of(library), *found = NULL;
    for (size_t i = 0; !found && i < LP_COUNT(places); i++) {
        char *place = lp_format("%s/%s", folder, places[i]);
        char *module = lp_format("%s/luaprof.so", place);
        if (access(module, R_OK) == 0) found = realpath(place, NULL);
        free(module);
        free(place);
    }
    free(folder);
    return found;
}
