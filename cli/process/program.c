#include "cli/process/program.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/process/procfs.h"

#define MAX_INTERPRETERS 4

bool lp_program_open(const char *path, struct lp_elf *elf) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    void *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED) return false;
    if (lp_elf_from_file(bytes, (size_t)info.st_size, elf)) return true;
    lp_program_close(elf);
    return false;
}

void lp_program_close(struct lp_elf *elf) {
    munmap((void *)elf->file, elf->file_size);
}

static bool is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

static char *search_path(const char *command) {
    if (strchr(command, '/')) return is_file(command) ? lp_copy(command) : NULL;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char *path = lp_format("%.*s%s%s", length, at, length ? "/" : "", command);
        if (is_file(path) && access(path, X_OK) == 0) return path;
        free(path);
        at += length;
        if (!*at) return NULL;
    }
}

/* Sees through "#!/usr/bin/env lua" too. */
static char *interpreter_of(const char *script) {
    char line[256], *rest;
    if (lp_read_file(line, sizeof line, "%s", script) < 3 || strncmp(line, "#!", 2) != 0)
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    const char *word = strtok_r(line + 2, " \t", &rest);
    if (word && strcmp(basename(word), "env") == 0)
        while ((word = strtok_r(NULL, " \t", &rest)) && (word[0] == '-' || strchr(word, '='))) {
        }
    return word ? search_path(word) : NULL;
}

char *lp_program_find(const char *command) {
    char *path = search_path(command), *interpreter;
    for (int i = 0; path && i < MAX_INTERPRETERS && (interpreter = interpreter_of(path)); i++) {
        free(path);
        path = interpreter;
    }
    return path;
}

bool lp_program_is_privileged(const char *path) {
    struct stat info;
    struct statvfs mount;
    if (stat(path, &info) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID) ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return false;
    return (info.st_mode & S_ISUID && info.st_uid != getuid()) ||
           (info.st_mode & S_ISGID && info.st_mode & S_IXGRP && info.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

bool lp_program_dynamic_entry(const struct lp_elf *elf, size_t index, Elf64_Dyn *entry) {
    const Elf64_Phdr *segment = lp_elf_segment(elf, PT_DYNAMIC);
    if (!segment) return false;
    struct lp_code dynamic = lp_elf_bytes(elf, segment->p_vaddr, PF_R);
    if (index >= dynamic.size / sizeof *entry) return false;
    memcpy(entry, dynamic.bytes + index * sizeof *entry, sizeof *entry);
    return entry->d_tag != DT_NULL;
}

/* It needs no library, even if it names a loader. The loader itself has a name as a library. */
static bool is_static(const struct lp_elf *elf) {
    Elf64_Dyn entry;
    for (size_t i = 0; lp_program_dynamic_entry(elf, i, &entry); i++)
        if (entry.d_tag == DT_SONAME || entry.d_tag == DT_NEEDED) return false;
    return true;
}

bool lp_program_is_32_bit(const char *path) {
    char start[EI_NIDENT + 1];
    return lp_read_file(start, sizeof start, "%s", path) == EI_NIDENT &&
           memcmp(start, ELFMAG, SELFMAG) == 0 && start[EI_CLASS] == ELFCLASS32;
}

char *lp_program_loader(const char *path) {
    struct lp_elf elf;
    if (!lp_program_open(path, &elf)) return NULL;
    const Elf64_Phdr *segment = lp_elf_segment(&elf, PT_INTERP);
    struct lp_code name =
        segment ? lp_elf_bytes(&elf, segment->p_vaddr, PF_R) : (struct lp_code){0};
    char *loader =
        name.size ? lp_format("%.*s", (int)LP_MIN(name.size, PATH_MAX), name.bytes) : NULL;
    lp_program_close(&elf);
    return loader;
}

bool lp_program_has_other_libc(const char *path) {
    static const char *const starts[] = {"ld-uClibc", "ld64-uClibc", "linker64"};
    char *loader = lp_program_loader(path);
    const char *name = basename(loader ? loader : path);
    bool has_other = false;
    for (size_t i = 0; i < LP_COUNT(starts); i++)
        has_other |= strncmp(name, starts[i], strlen(starts[i])) == 0;
    free(loader);
    return has_other;
}

static const char *obstacle_in(const char *path) {
    struct lp_elf elf;
    if (lp_program_is_privileged(path))
        return "is setuid, setgid or has capabilities, and the loader refuses such a program "
               "luaprof's library. Run luaprof as the program's owner, or profile a plain copy";
    if (lp_program_is_32_bit(path))
        return "is a 32-bit program, and luaprof's library is 64-bit. Build it for 64 bits";
    if (lp_program_has_other_libc(path)) return LP_OTHER_LIBC;
    if (!lp_program_open(path, &elf)) return NULL;
    bool linked_statically = is_static(&elf);
    lp_program_close(&elf);
    return linked_statically ? "is statically linked, so it cannot load luaprof's library. Link it "
                               "to the shared C library; Lua itself may stay static"
                             : NULL;
}

char *lp_program_obstacle(const char *path) {
    const char *obstacle = obstacle_in(path);
    return obstacle ? lp_format("%s %s. Until then coroutines and short waits are missing.", path,
                                obstacle)
                    : NULL;
}

enum lp_lua_presence lp_program_find_lua(const struct lp_elf *elf, struct lp_lua_api *api) {
    lp_elf_find_lua(elf, lp_elf_symbols(elf, SHT_DYNSYM), api);
    if (api->version[0]) return LP_EXPORTED_LUA;
    lp_elf_find_lua(elf, lp_elf_symbols(elf, SHT_SYMTAB), api);
    if (api->version[0]) return LP_LISTED_LUA;
    return lp_elf_mentions_lua(elf) ? LP_HIDDEN_LUA : LP_NO_LUA;
}

bool lp_program_hides_lua(const char *path) {
    struct lp_elf elf;
    struct lp_lua_api api;
    if (!lp_program_open(path, &elf)) return false;
    bool hides = lp_program_find_lua(&elf, &api) == LP_HIDDEN_LUA;
    lp_program_close(&elf);
    return hides;
}
