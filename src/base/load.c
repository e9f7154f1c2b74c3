#include "src/base/load.h"

#include <errno.h>
#include <stdio.h>

#include "src/base/alloc.h"

char *lp_load_file(const char *path, size_t most, size_t *size) {
    FILE *file = fopen(path, "re");
    if (!file) return NULL;
    char *content = lp_alloc(most + 2);
    *size = fread(content, 1, most + 1, file);
    int error = ferror(file) ? errno : *size > most ? EFBIG : 0;
    fclose(file);
    if (!error) return lp_must(realloc(content, *size + 1));
    free(content);
    errno = error;
    return NULL;
}
