#include "cli/native/symbols.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_BUILD_ID 64

struct debug_search {
    int fd; /* of the elf itself */
    pid_t pid;
    const char *path;
    const unsigned char *id;
    int id_size;
    uint32_t checksum; /* for an elf with no build id */
};

static bool has_checksum(int fd, uint32_t wanted) {
    unsigned char block[16384];
    uLong sum = 0;
    ssize_t size;
    for (off_t at = 0; (size = pread(fd, block, sizeof block, at)) > 0; at += size)
        sum = crc32(sum, block, (uInt)size);
    return sum == wanted;
}

static bool is_debug_file(const struct debug_search *search, int fd) {
    struct stat info, own;
    if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || fstat(search->fd, &own) != 0 ||
        (info.st_ino == own.st_ino && info.st_dev == own.st_dev))
        return false;
    if (search->id_size <= 0) return has_checksum(fd, search->checksum);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const void *id;
    bool is_same = elf && dwelf_elf_gnu_build_id(elf, &id) == search->id_size &&
                   memcmp(id, search->id, (size_t)search->id_size) == 0;
    elf_end(elf);
    return is_same;
}

/* Tries under the process's root and then under ours. Frees `path`. */
static int open_debug_file(const struct debug_search *search, char *path) {
    char *inside = lp_format("/proc/%d/root%s", search->pid, path);
    const char *both[] = {inside, path};
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < LP_COUNT(both); i++) {
        fd = open(both[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0 || is_debug_file(search, fd)) continue;
        close(fd);
        fd = -1;
    }
    free(inside);
    free(path);
    return fd;
}

static char *path_in_cache(const char *id) {
    const char *folder;
    if ((folder = getenv("DEBUGINFOD_CACHE_PATH"))) return lp_format("%s/%s/debuginfo", folder, id);
    if ((folder = getenv("XDG_CACHE_HOME")))
        return lp_format("%s/debuginfod_client/%s/debuginfo", folder, id);
    folder = getenv("HOME");
    return lp_format("%s/.cache/debuginfod_client/%s/debuginfo", folder ? folder : "", id);
}

static int find_by_build_id(const struct debug_search *search) {
    char id[2 * MAX_BUILD_ID + 1];
    if (search->id_size < 2 || search->id_size > MAX_BUILD_ID) return -1;
    for (size_t i = 0; i < (size_t)search->id_size; i++)
        snprintf(id + 2 * i, 3, "%02x", search->id[i]);
    int fd =
        open_debug_file(search, lp_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2));
    return fd >= 0 ? fd : open_debug_file(search, path_in_cache(id));
}

static int find_by_link(const struct debug_search *search, const char *link) {
    static const char *const around[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    int fd = -1, folder = (int)(basename(search->path) - search->path);
    for (size_t i = 0; fd < 0 && i < LP_COUNT(around); i++)
        fd = open_debug_file(search, lp_format("%s%.*s%s%s", around[i][0], folder, search->path,
                                               around[i][1], basename(link)));
    return fd;
}

static int find_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                           const char *file, const char *link, GElf_Word checksum, char **found) {
    struct debug_search *search = *data;
    GElf_Addr place;
    (void)name, (void)base, (void)file, (void)found;
    search->id_size = dwfl_module_build_id(module, &search->id, &place);
    search->checksum = checksum;
    int fd = find_by_build_id(search);
    return fd < 0 && link ? find_by_link(search, link) : fd;
}

/* The file is read and not mapped, so that one which is cut short meanwhile raises no signal. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **file, Elf **elf) {
    (void)module, (void)name, (void)base, (void)file;
    *elf = elf_begin(((const struct debug_search *)*data)->fd, ELF_C_READ, NULL);
    return -1;
}

/* LuaJIT's loop has a name for each instruction, and any of its names may be one. */
bool lp_is_name_of_loop(const char *name) {
    return strstr(name, "luaV_execute") || strncmp(name, "lj_", 3) == 0;
}

/* A Lua's files are linked side by side, so what lies between these functions is its own. */
static void note_lua(struct lp_symbol_table *table, const char *name, uint64_t start,
                     uint64_t end) {
    static const char *const landmarks[] = {
        "lua_checkstack", "lua_gettop",    "lua_resume",        "lua_close",     "luaL_newstate",
        "luaL_openlibs",  "luaopen_base",  "luaopen_coroutine", "luaopen_debug", "luaopen_math",
        "luaopen_string", "luaopen_table", "luaopen_ffi"};
    table->names_loop |= lp_is_name_of_loop(name);
    if (strncmp(name, "lua", 3) != 0) return;
    for (size_t i = 0; i < LP_COUNT(landmarks); i++) {
        if (strcmp(name, landmarks[i]) != 0) continue;
        table->lua_start = table->lua_end ? LP_MIN(table->lua_start, start) : start;
        table->lua_end = LP_MAX(table->lua_end, end);
    }
}

static void add_symbol(struct lp_symbol_table *table, const char *name, const GElf_Sym *symbol,
                       uint64_t start) {
    size_t at = table->names.count, length = strcspn(name, "@");
    int type = GELF_ST_TYPE(symbol->st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
        !symbol->st_size || symbol->st_size > UINT32_MAX || !length || at + length >= UINT32_MAX)
        return;
    LP_AT(table->names, at + length);
    memcpy(table->names.items + at, name, length);
    size_t obscurity = 1024 * strspn(name, "_") + LP_MIN(length, 511) +
                       (GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? 512 : 0);
    *LP_APPEND(table->all) = (struct lp_function_symbol){start, (uint32_t)symbol->st_size,
                                                         (uint32_t)at, (uint32_t)obscurity};
    note_lua(table, table->names.items + at, start, start + symbol->st_size);
    table->is_libc |= strcmp(name, "__libc_start_main") == 0;
}

static void add_symbols(struct lp_symbol_table *table, Dwfl_Module *module) {
    Dwarf_Addr bias;
    if (!dwfl_module_getelf(module, &bias)) return;
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name) add_symbol(table, name, &symbol, address - bias);
    }
}

static int by_address(const void *left, const void *right) {
    const struct lp_function_symbol *a = left, *b = right;
    if (a->start != b->start) return LP_DESCENDING(b->start, a->start);
    return a->obscurity != b->obscurity ? LP_DESCENDING(b->obscurity, a->obscurity)
                                        : LP_DESCENDING(b->name, a->name);
}

static void sort_and_drop_aliases(struct lp_symbol_table *table) {
    size_t kept = 0;
    LP_SORT(table->all, by_address);
    LP_EACH (symbol, table->all)
        if (!kept || table->all.items[kept - 1].start != symbol->start)
            table->all.items[kept++] = *symbol;
    table->all.count = kept;
}

void lp_symbol_table_read(struct lp_symbol_table *table, int fd, pid_t pid, const char *path) {
    static const Dwfl_Callbacks callbacks = {find_elf, find_debug_file};
    struct debug_search search = {fd, pid, path};
    Dwfl *dwfl = lp_must(dwfl_begin(&callbacks));
    Dwfl_Module *module = dwfl_report_module(dwfl, path, 0, UINT64_C(1) << 47);
    void **data;
    *table = (struct lp_symbol_table){0};
    dwfl_report_end(dwfl, NULL, NULL);
    if (module) {
        dwfl_module_info(module, &data, NULL, NULL, NULL, NULL, NULL, NULL);
        *data = &search;
        add_symbols(table, module);
    }
    dwfl_end(dwfl);
    sort_and_drop_aliases(table);
}

static int compare_address(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const struct lp_function_symbol *symbol = item;
    return address < symbol->start ? -1 : address - symbol->start >= symbol->size;
}

const struct lp_function_symbol *lp_symbol_at(const struct lp_symbol_table *table,
                                              uint64_t address) {
    if (!table->all.count) return NULL;
    return bsearch(&address, table->all.items, table->all.count, sizeof *table->all.items,
                   compare_address);
}

void lp_symbol_table_free(struct lp_symbol_table *table) {
    free(table->all.items);
    free(table->names.items);
}
