#include "cli/native/elves.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/native/demangle.h"
#include "cli/native/hidden.h"
#include "cli/native/instructions.h"
#include "cli/process/program.h"

#define MOST_ELVES 4096
#define MOST_SPOTS 131072
#define SHARE_OF_FILES 4 /* elves take one part in this many of the allowed descriptors */
#define DELETED " (deleted)"

/* Opening */

static void read_elf(struct lp_native_elf *elf, pid_t pid) {
    GElf_Phdr segment;
    elf_version(EV_CURRENT);
    if (!(elf->elf = elf_begin(elf->fd, ELF_C_READ, NULL))) return;
    for (int i = 0; gelf_getphdr(elf->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            *LP_APPEND(elf->segments) = segment;
    lp_code_blocks_read(&elf->blocks, elf->elf);
    elf->tables = dwarf_getcfi_elf(elf->elf);
    lp_symbol_table_read(&elf->symbols, elf->fd, pid, elf->path);
}

static uint64_t find_collector_step(const char *file) {
    struct lp_elf elf;
    struct lp_lua_api api;
    if (!lp_program_open(file, &elf)) return 0;
    lp_elf_find_lua(&elf, lp_elf_symbols(&elf, SHT_DYNSYM), &api);
    if (!api.family) lp_elf_find_lua(&elf, lp_elf_symbols(&elf, SHT_SYMTAB), &api);
    uint64_t step = api.family ? lp_elf_hook_code(&elf, &api, LP_API_STEP).address : 0;
    lp_program_close(&elf);
    return step;
}

static void note_hidden_lua(struct lp_native_elf *elf, const struct lp_hidden_lua *lua) {
    elf->collector_step = lua->api.address[LP_API_STEP];
    if (elf->symbols.lua_end) return;
    elf->symbols.lua_start = lua->start;
    elf->symbols.lua_end = lua->end;
}

/* Every process has the same vDSO, so ours serves. */
static int open_vdso(void) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0)
        (void)!write(fd, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
    return fd;
}

static bool may_open(const struct lp_elves *elves) {
    struct rlimit limit = {0, 0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return elves->open_files < limit.rlim_cur / SHARE_OF_FILES;
}

static struct lp_native_elf *add_elf(struct lp_elves *elves, pid_t pid, const char *path,
                                     const char *file, const struct stat *identity) {
    if (elves->all.count == MOST_ELVES) return NULL;
    struct lp_native_elf *elf = *LP_APPEND(elves->all) = lp_alloc(sizeof *elf);
    *elf = (struct lp_native_elf){lp_copy(path), *identity, -1};
    if (!may_open(elves)) return elf;
    if (path[0] == '[' && (elf->fd = open_vdso()) >= 0)
        elf->identity.st_size = lseek(elf->fd, 0, SEEK_END);
    else if (S_ISREG(identity->st_mode))
        elf->fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (elf->fd < 0) return elf;
    elves->open_files++;
    read_elf(elf, pid);
    if (elf->symbols.lua_end) elf->collector_step = find_collector_step(file);
    if (!elf->collector_step) note_hidden_lua(elf, &lp_hidden_in(file, pid, path)->lua);
    return elf;
}

static bool is_same(const struct lp_native_elf *elf, const char *path, const struct stat *info) {
    const struct stat *own = &elf->identity;
    return own->st_ino == info->st_ino && own->st_dev == info->st_dev &&
           own->st_mtim.tv_sec == info->st_mtim.tv_sec &&
           own->st_mtim.tv_nsec == info->st_mtim.tv_nsec && strcmp(elf->path, path) == 0;
}

/* A path in /proc ends with its process, and a descriptor does not. A second look finds the file by
 * its own path. Returns -1 if there is none. */
static int hold_file(const struct lp_maps *maps, const struct lp_mapping *mapping) {
    int held = -1;
    for (int looks = 0; held < 0 && looks < 2 && mapping->inode; looks++) {
        char *file = lp_mapping_file(maps, mapping);
        if (file) held = open(file, O_PATH | O_CLOEXEC);
        free(file);
    }
    return held;
}

struct lp_native_elf *lp_elves_find(struct lp_elves *elves, const struct lp_maps *maps,
                                    const struct lp_mapping *mapping) {
    struct stat info = {0};
    int held = hold_file(maps, mapping);
    char *file = held < 0 ? lp_copy("") : lp_format("/proc/self/fd/%d", held);
    char *path = lp_copy(mapping->path), *deleted = strstr(path, DELETED);
    struct lp_native_elf *found = NULL;
    if (deleted) *deleted = '\0';
    if (held >= 0) fstat(held, &info);
    LP_EACH (elf, elves->all)
        if (is_same(*elf, path, &info)) found = *elf;
    if (!found) found = add_elf(elves, maps->pid, path, file, &info);
    if (held >= 0) close(held);
    free(file);
    free(path);
    return found;
}

/* Spots */

static uint64_t address_of(const struct lp_native_elf *elf, uint64_t offset) {
    LP_EACH (segment, elf->segments)
        if (offset - segment->p_offset < segment->p_filesz)
            return offset - segment->p_offset + segment->p_vaddr;
    return offset;
}

void lp_code_before(const struct lp_native_elf *elf, uint64_t address, uint8_t *out, size_t size) {
    memset(out, 0, size);
    LP_EACH (segment, elf->segments)
        if (address - 1 - segment->p_vaddr < segment->p_filesz)
            (void)!pread(elf->fd, out, size,
                         (off_t)(address - size - segment->p_vaddr + segment->p_offset));
}

static void find_block(const struct lp_native_elf *elf, struct lp_code_spot *spot) {
    size_t low = 0, high = elf->blocks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (elf->blocks.items[middle] <= spot->address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low) return;
    spot->block = elf->blocks.items[low - 1];
    if (low < elf->blocks.count) spot->block_size = elf->blocks.items[low] - spot->block;
}

static struct lp_routine *routine_at(struct lp_native_elf *elf, uint64_t start,
                                     const struct lp_function_symbol *symbol) {
    uint32_t number = lp_map_get(&elf->routine_numbers, start);
    if (number) return elf->routines.items[number - 1];
    struct lp_routine *routine = *LP_APPEND(elf->routines) = lp_alloc(sizeof *routine);
    *routine = (struct lp_routine){
        elf, start, symbol ? lp_demangle(elf->symbols.names.items + symbol->name) : NULL};
    lp_map_put(&elf->routine_numbers, start, (uint32_t)elf->routines.count);
    return routine;
}

struct file_code {
    struct lp_memory memory;
    const struct lp_native_elf *elf;
};

static bool read_code(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    lp_code_before(((const struct file_code *)memory)->elf, address + size, out, size);
    return true;
}

/* Any other code without tables may be an interpreter, which we could not tell from its host. */
static struct lp_unwind_rule rule_without_tables(const struct lp_code_spot *spot, bool ends_call) {
    struct file_code code = {{read_code}, spot->routine->elf};
    if (!code.elf->symbols.is_libc && code.elf->path[0] != '[') return lp_rule_from_code(spot);
    return lp_rule_from_return(&code.memory, spot->address + ends_call, ends_call);
}

/* Code with neither a symbol nor unwind tables has no known start, and all counts as at 0. */
static void examine(struct lp_native_elf *elf, struct lp_code_spot *spot, bool ends_call) {
    const struct lp_function_symbol *symbol = lp_symbol_at(&elf->symbols, spot->address);
    spot->rule = lp_rule_at(elf->tables, spot->address);
    if (spot->rule.kind) find_block(elf, spot);
    if (symbol && !spot->block) {
        spot->block = symbol->start;
        spot->block_size = symbol->size;
    }
    spot->routine = routine_at(elf, symbol ? symbol->start : spot->block, symbol);
    if (!spot->rule.kind) spot->rule = rule_without_tables(spot, ends_call);
    lp_read_call(spot);
}

struct lp_code_spot *lp_spot_at(struct lp_elves *elves, struct lp_native_elf *elf, uint64_t offset,
                                bool ends_call) {
    uint32_t number = lp_map_get(&elf->spot_numbers, offset);
    if (number) return elf->spots.items[number - 1];
    struct lp_code_spot *spot = *LP_APPEND(elf->spots) = lp_alloc(sizeof *spot);
    spot->address = address_of(elf, offset);
    examine(elf, spot, ends_call);
    lp_map_put(&elf->spot_numbers, offset, (uint32_t)elf->spots.count);
    elves->spots++;
    return spot;
}

/* Freeing */

static void forget_spots(struct lp_native_elf *elf) {
    LP_EACH (spot, elf->spots) free(*spot);
    elf->spots.count = 0;
    lp_map_free(&elf->spot_numbers);
}

void lp_elves_trim(struct lp_elves *elves) {
    if (elves->spots < MOST_SPOTS) return;
    LP_EACH (elf, elves->all) forget_spots(*elf);
    elves->spots = 0;
}

static void free_elf(struct lp_native_elf *elf) {
    forget_spots(elf);
    LP_EACH (routine, elf->routines) {
        free((*routine)->name);
        free(*routine);
    }
    lp_map_free(&elf->routine_numbers);
    lp_symbol_table_free(&elf->symbols);
    if (elf->tables) dwarf_cfi_end(elf->tables);
    elf_end(elf->elf);
    if (elf->fd >= 0) close(elf->fd);
    free(elf->spots.items);
    free(elf->routines.items);
    free(elf->blocks.items);
    free(elf->segments.items);
    free(elf->path);
    free(elf);
}

void lp_elves_free(struct lp_elves *elves) {
    LP_EACH (elf, elves->all) free_elf(*elf);
    free(elves->all.items);
}
