#include "cli/results/saves.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/io/input.h"
#include "cli/io/spare.h"

struct save {
    unsigned number;
    char *path;
};

char *lp_save_path(const char *name, bool is_of_request, unsigned number) {
    return lp_format("%s-%s-%u" LP_RECORDING_SUFFIX, name, is_of_request ? "slow" : "stall",
                     number);
}

void lp_save_remove(const char *path) {
    if (!lp_foreign(path, LP_A_RECORDING)) unlink(path);
}

/* Its path is NULL unless `file`, which has no folder, is a save of that name. */
static struct save save_called(const char *name, const char *file) {
    const char *dash = strrchr(file, '-');
    unsigned long number = dash ? strtoul(dash + 1, NULL, 10) : 0;
    for (int is_of_request = 0; number && number < INT_MAX && is_of_request < 2; is_of_request++) {
        char *path = lp_save_path(name, is_of_request, (unsigned)number);
        if (strcmp(basename(path), file) == 0) return (struct save){(unsigned)number, path};
        free(path);
    }
    return (struct save){0};
}

static int latest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct save *)a)->number, ((const struct save *)b)->number);
}

unsigned lp_saves_inherit(const char *name, size_t most) {
    LP_ARRAY(struct save) saves = {0};
    char *folder = lp_format("%.*s.", (int)(basename(name) - name), name);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct save save = save_called(name, entry->d_name);
        if (save.path) *LP_APPEND(saves) = save;
    }
    if (listing) closedir(listing);
    LP_SORT(saves, latest_first);
    unsigned highest = saves.count ? saves.items->number : 0;
    for (size_t i = 0; i < saves.count; i++) {
        if (i >= most) lp_save_remove(saves.items[i].path);
        free(saves.items[i].path);
    }
    free(saves.items);
    free(folder);
    return highest;
}
