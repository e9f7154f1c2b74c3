#include "cli/inspect/maps.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/process/procfs.h"

/* "START-END RIGHTS OFFSET MAJOR:MINOR INODE PATH" */
static void add_line(struct lp_maps *maps, char *at) {
    struct lp_mapping mapping = {.start = strtoull(at, &at, 16)};
    if (*at != '-') return;
    mapping.end = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6) return;
    memcpy(mapping.rights, at + 1, 4);
    mapping.offset = strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    if (*at != ':') return;
    unsigned minor = (unsigned)strtoul(at + 1, &at, 16);
    mapping.device = makedev(major, minor);
    mapping.inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    mapping.path = lp_format("%.*s", (int)strcspn(at, "\n"), at);
    *LP_APPEND(maps->all) = mapping;
}

int lp_maps_read(struct lp_maps *maps, pid_t pid) {
    char path[32], *line = NULL;
    size_t size = 0;
    *maps = (struct lp_maps){.pid = pid};
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *file = fopen(path, "re");
    if (!file) return errno == ENOENT ? ESRCH : errno;
    while (getline(&line, &size, file) > 0) add_line(maps, line);
    free(line);
    fclose(file);
    return 0;
}

void lp_maps_free(struct lp_maps *maps) {
    LP_EACH (mapping, maps->all) free(mapping->path);
    free(maps->all.items);
    *maps = (struct lp_maps){0};
}

static int compare_address(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const struct lp_mapping *mapping = item;
    return (address >= mapping->end) - (address < mapping->start);
}

const struct lp_mapping *lp_mapping_at(const struct lp_maps *maps, uint64_t address) {
    if (!maps->all.count) return NULL;
    return bsearch(&address, maps->all.items, maps->all.count, sizeof *maps->all.items,
                   compare_address);
}

bool lp_mapping_same_file(const struct lp_mapping *a, const struct lp_mapping *b) {
    return a->inode && a->inode == b->inode && a->device == b->device;
}

bool lp_mapping_starts_code(const struct lp_maps *maps, const struct lp_mapping *mapping) {
    if (mapping->rights[2] != 'x' || mapping->path[0] != '/') return false;
    for (const struct lp_mapping *at = mapping;
         at > maps->all.items && at->offset && lp_mapping_same_file(at - 1, mapping); at--)
        if (at[-1].rights[2] == 'x') return false;
    return true;
}

/* Devices are not compared: under overlayfs and btrfs, stat gives another than the mapping has. */
static char *if_readable(char *path, uint64_t inode) {
    struct stat info;
    if (stat(path, &info) == 0 && (!inode || info.st_ino == inode) && access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

char *lp_mapping_file(const struct lp_maps *maps, const struct lp_mapping *mapping) {
    char program[PATH_MAX], *path;
    lp_read_link(program, sizeof program, "/proc/%d/exe", maps->pid);
    if (strcmp(mapping->path, program) == 0 &&
        (path = if_readable(lp_format("/proc/%d/exe", maps->pid), 0)))
        return path;
    char *inside = lp_format("/proc/%d/root%s", maps->pid, mapping->path);
    if ((path = if_readable(lp_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, maps->pid,
                                      mapping->start, mapping->end),
                            0)) ||
        (path = if_readable(lp_copy(inside), mapping->inode)) ||
        (path = if_readable(lp_copy(mapping->path), mapping->inode))) {
        free(inside);
        return path;
    }
    return if_readable(inside, 0); /* a deleted file's path leads nowhere */
}
