#include "cli/attach/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "cli/process/procfs.h"
#include "src/wire/attach.h"
#include "src/wire/calls.h"

#define PAGE 4096
#define MAX_OBJECTS 8192

bool lp_ranges_have(const lp_ranges *ranges, uint64_t address) {
    LP_EACH (range, *ranges)
        if (lp_range_has(*range, address)) return true;
    return false;
}

/* libdw reads from the process what has no file, if it is named as the vDSO. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **file, Elf **elf) {
    const struct lp_maps *maps = *data;
    const struct lp_mapping *mapping = lp_mapping_at(maps, base);
    char *path = mapping->inode ? lp_mapping_file(maps, mapping) : NULL, alias[32];
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    (void)name;
    free(path);
    snprintf(alias, sizeof alias, "[vdso: %d]", maps->pid);
    return fd >= 0 ? fd : dwfl_linux_proc_find_elf(module, data, alias, base, file, elf);
}

/* The standard search may ask a server. */
static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word sum, char **found) {
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)sum,
        (void)found;
    return -1;
}

static struct lp_range range_around(const struct lp_maps *maps, const struct lp_mapping *code) {
    const struct lp_mapping *first = code, *last = code, *end = maps->all.items + maps->all.count;
    while (first->offset && first > maps->all.items && lp_mapping_same_file(first - 1, code))
        first--;
    while (last + 1 < end && last[1].offset && lp_mapping_same_file(last + 1, code)) last++;
    return (struct lp_range){first->start, last->end};
}

static void add_object(struct lp_objects *objects, const struct lp_mapping *code) {
    struct lp_range range = range_around(&objects->maps, code);
    const char *name = basename(code->path);
    Dwfl_Module *module = dwfl_report_module(objects->dwfl, code->path, range.start, range.end);
    void **data;
    if (!module) return;
    dwfl_module_info(module, &data, NULL, NULL, NULL, NULL, NULL, NULL);
    *data = &objects->maps;
    if (!code->inode) objects->vdso = range;
    if (strstr(name, LP_LIBRARY_STEM)) objects->library = range;
    if (!strncmp(name, "libpthread", 10)) objects->libpthread = range;
    if (!objects->loader.end && (!strncmp(name, "ld-linux", 8) || !strncmp(name, "ld-2.", 5)))
        objects->loader = range;
}

typedef void symbol_visitor(struct lp_objects *objects, const char *name, struct lp_range range);

static void visit_symbols(struct lp_objects *objects, uint64_t inside, symbol_visitor *visit) {
    Dwfl_Module *module = inside ? dwfl_addrmodule(objects->dwfl, inside) : NULL;
    for (int i = module ? dwfl_module_getsymtab(module) : 0; i-- > 1;) {
        GElf_Sym symbol;
        GElf_Addr address;
        char plain[64];
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (!name || symbol.st_shndx == SHN_UNDEF) continue;
        if (GELF_ST_TYPE(symbol.st_info) == STT_TLS) address = symbol.st_value;
        *(char *)mempcpy(plain, name, LP_MIN(strcspn(name, "@"), sizeof plain - 1)) = '\0';
        visit(objects, plain, (struct lp_range){address, address + symbol.st_size});
    }
}

static struct lp_range object_at(const struct lp_objects *objects, uint64_t address) {
    struct lp_range range = {0, 0};
    Dwfl_Module *module = dwfl_addrmodule(objects->dwfl, address);
    if (module) dwfl_module_info(module, NULL, &range.start, &range.end, NULL, NULL, NULL, NULL);
    return range;
}

static void in_loader(struct lp_objects *objects, const char *name, struct lp_range range) {
    if (strcmp(name, "_r_debug") == 0) objects->debug = range.start;
    if (strcmp(name, "_rtld_global") == 0) objects->loader_data = range;
}

static void in_other_loader(struct lp_objects *objects, const char *name, struct lp_range range) {
    if (strcmp(name, "_dl_debug_addr") != 0) return;
    objects->has_musl = true;
    objects->debug_pointer = range.start;
}

/* musl's loader is its C library too, and its file has any of several names. */
static void look_for_musl(struct lp_objects *objects) {
    LP_EACH (mapping, objects->maps.all)
        if (lp_mapping_starts_code(&objects->maps, mapping) &&
            (strstr(basename(mapping->path), "musl") || strstr(mapping->path, "/libc.so")))
            visit_symbols(objects, mapping->start, in_other_loader);
}

static void in_library(struct lp_objects *objects, const char *name, struct lp_range range) {
    if (strcmp(name, LP_CONTROL_SYMBOL) == 0) objects->control = range.start;
}

static bool is_plain(const char *name) {
    static const char *const others[] = {
        "syscall", "sched_yield", "clock_gettime", "clock",     "gettimeofday",
        "time",    "getpid",      "getrusage",     "getrandom", "copy_file_range"};
    static const char *const allocating[] = {"getaddrinfo", "popen", "pclose", "system"};
    for (size_t i = 0; i < LP_COUNT(others); i++)
        if (strcmp(name, others[i]) == 0) return true;
    for (size_t i = 0; i < LP_COUNT(allocating); i++)
        if (strcmp(name, allocating[i]) == 0) return false;
    for (int call = 1; call < LP_CALL_COUNT; call++)
        if (strcmp(name, lp_calls[call].name) == 0)
            return strncmp(name, "pthread_", 8) != 0 || strstr(name, "_mutex_");
    return false;
}

static void in_libpthread(struct lp_objects *objects, const char *name, struct lp_range range) {
    if (is_plain(name)) *LP_APPEND(objects->plain) = range;
}

/* Before glibc 2.34, dlopen is in a library that a program need not load. libc then has one for its
 * own use, which takes the same arguments. */
static void in_libc(struct lp_objects *objects, const char *name, struct lp_range range) {
    static const char *const names[LP_LIBC_FUNCTIONS] = {"dlopen", "dlerror", "syscall",
                                                         "__errno_location"};
    for (int i = 0; i < LP_LIBC_FUNCTIONS; i++)
        if (strcmp(name, names[i]) == 0) objects->functions[i] = range.start;
    if (strcmp(name, "__libc_dlopen_mode") == 0) objects->functions[LP_DLOPEN] = range.start;
    if (strcmp(name, "__libc_start_main") == 0) objects->main_start = range;
    if (strcmp(name, "errno") == 0) objects->errno_offset = range.start;
    if (strcmp(name, "__libc_dlerror_result") == 0) objects->dlerror_offset = range.start;
    if (is_plain(name)) *LP_APPEND(objects->plain) = range;
}

static void in_musl(struct lp_objects *objects, const char *name, struct lp_range range) {
    if (strcmp(name, "dlopen") == 0) objects->loader = range;
    if (strcmp(name, "dladdr") == 0) objects->musl_dladdr = range.start;
    if (strcmp(name, "pthread_setcancelstate") == 0) objects->musl_set_cancel_state = range.start;
    if (!strcmp(name, "fflush") || !strcmp(name, "popen") || strstr(name, "syslog") ||
        !strcmp(name, "openlog"))
        *LP_APPEND(objects->excluding_forks) = range;
    if (!strncmp(name, "pthread_cond_", 13) || !strncmp(name, "sem_", 4) || strstr(name, "join"))
        *LP_APPEND(objects->idling) = range;
}

static void in_allocator(struct lp_objects *objects, const char *name, struct lp_range range) {
    size_t length = strlen(name);
    if (strcmp(name, "malloc") == 0) objects->malloc = range.start;
    if (strcmp(name, "free") == 0) objects->free = range.start;
    if (strcmp(name, "__tsan_init") == 0) objects->has_thread_sanitizer = true;
    if (strncmp(name, "lua", 3) != 0 && (strstr(name, "alloc") || strstr(name, "memalign") ||
                                         (length >= 4 && !strcmp(name + length - 4, "free"))))
        *LP_APPEND(objects->allocating) = range;
}

/* A Lua's files are linked side by side, so what lies between its own functions is its own. */
static void in_lua(struct lp_objects *objects, const char *name, struct lp_range range) {
    static const char *const names[] = {"lua_gettop",    "lua_resume",   "lua_close",
                                        "luaL_newstate", "luaopen_base", "luaopen_table"};
    struct lp_range *lua = &objects->luas.items[objects->luas.count - 1];
    for (size_t i = 0; i < LP_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            *lua = (struct lp_range){lua->end ? LP_MIN(lua->start, range.start) : range.start,
                                     LP_MAX(lua->end, range.end)};
}

static void in_any(struct lp_objects *objects, const char *name, struct lp_range range) {
    if (!objects->allocator.end && strcmp(name, "malloc") == 0)
        objects->allocator = object_at(objects, range.start);
    if (strcmp(name, objects->has_musl ? "_dl_debug_state" : "gnu_get_libc_version") == 0)
        objects->libc = object_at(objects, range.start);
}

static uint64_t link_field(struct lp_objects *objects, uint64_t link, size_t offset) {
    return lp_peek(&objects->remote.memory, link + offset, 8);
}

static uint64_t first_link(struct lp_objects *objects) {
    lp_remote_look(&objects->remote, objects->maps.pid, NULL);
    if (objects->debug_pointer)
        objects->debug = lp_peek(&objects->remote.memory, objects->debug_pointer, 8);
    return objects->debug ? link_field(objects, objects->debug, offsetof(struct r_debug, r_map))
                          : 0;
}

uint64_t lp_objects_list(struct lp_objects *objects) {
    uint64_t link = first_link(objects), hash = 0;
    if (lp_peek_int(&objects->remote.memory, objects->debug + offsetof(struct r_debug, r_state)) !=
        RT_CONSISTENT)
        return 0;
    for (int count = 0; link && count < MAX_OBJECTS; count++) {
        hash = lp_mix(hash, link_field(objects, link, offsetof(struct link_map, l_ld)));
        link = link_field(objects, link, offsetof(struct link_map, l_next));
    }
    return hash;
}

/* A pthread_mutex_t of the target, whichever C library we have. */
struct glibc_mutex {
    int32_t lock, count, owner, users, kind, spins;
    uint64_t previous, next;
};

#define RECURSIVE_KIND 1

/* Its locks are recursive mutexes, at places that differ between releases. */
bool lp_objects_holds_loader(struct lp_objects *objects, pid_t tid) {
    long owner = tid ? lp_status_field(tid, "NSpid") : 0;
    struct lp_memory *memory = &objects->remote.memory;
    struct glibc_mutex mutex;
    lp_remote_look(&objects->remote, objects->maps.pid, NULL);
    for (uint64_t at = objects->loader_data.start; at + sizeof mutex <= objects->loader_data.end;
         at += 8)
        if (memory->read(memory, at, &mutex, sizeof mutex) && mutex.kind == RECURSIVE_KIND &&
            (mutex.lock == 1 || mutex.lock == 2) && mutex.count && mutex.owner > 0 &&
            (owner <= 0 || mutex.owner == owner) && mutex.users == 1 && !mutex.previous)
            return true;
    return false;
}

/* The rest of the last page of an object's code. */
static uint64_t spare_code_in(struct lp_objects *objects, struct lp_range object) {
    Dwfl_Module *module = object.end ? dwfl_addrmodule(objects->dwfl, object.start) : NULL;
    GElf_Addr bias = 0;
    GElf_Phdr segment;
    Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t end =
            (bias + segment.p_vaddr + segment.p_memsz + LP_STUB_SIZE - 1) & -(uint64_t)LP_STUB_SIZE;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && end % PAGE &&
            end % PAGE + LP_SPARE_CODE_SIZE <= PAGE)
            return end;
    }
    return 0;
}

static int prepare_object(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr start,
                          void *all) {
    struct lp_objects *objects = all;
    Dwarf_Addr bias;
    (void)data;
    dwfl_module_eh_cfi(module, &bias);
    if (!lp_has_own_allocator(objects) || strstr(name, LP_LIBRARY_STEM)) return DWARF_CB_OK;
    struct lp_range *lua = LP_APPEND(objects->luas);
    visit_symbols(objects, start, in_lua);
    if (lua->end && strncmp(basename(name), "liblua", 6) == 0) *lua = object_at(objects, start);
    return DWARF_CB_OK;
}

/* Where an object's code starts, from an address in its data. The kernel may put other mappings,
 * even the vDSO, between the segments of a program or a loader. */
static uint64_t code_before(const struct lp_maps *maps, uint64_t address) {
    const struct lp_mapping *data = lp_mapping_at(maps, address);
    for (size_t i = data ? (size_t)(data - maps->all.items) + 1 : 0; i--;)
        if (lp_mapping_same_file(&maps->all.items[i], data) && maps->all.items[i].rights[2] == 'x')
            return maps->all.items[i].start;
    return address;
}

/* The loader binds malloc to the first object that has one, which is libc at the latest. */
static void read_symbols(struct lp_objects *objects) {
    if (!objects->loader.end) look_for_musl(objects);
    visit_symbols(objects, objects->loader.start, in_loader);
    visit_symbols(objects, objects->library.start, in_library);
    objects->list = lp_objects_list(objects);
    uint64_t link = first_link(objects);
    for (int count = 0; link && !objects->libc.end && count < MAX_OBJECTS; count++) {
        objects->allocator_is_library |= count && !objects->allocator.end;
        uint64_t data = link_field(objects, link, offsetof(struct link_map, l_ld));
        visit_symbols(objects, code_before(&objects->maps, data), in_any);
        link = link_field(objects, link, offsetof(struct link_map, l_next));
    }
    visit_symbols(objects, objects->libc.start, in_libc);
    visit_symbols(objects, objects->libpthread.start, in_libpthread);
    visit_symbols(objects, objects->allocator.start, in_allocator);
    objects->spare_code = spare_code_in(objects, objects->libc);
    if (!objects->spare_code) objects->spare_code = spare_code_in(objects, objects->loader);
    if (objects->has_musl) visit_symbols(objects, objects->libc.start, in_musl);
    if (objects->libc.end) dwfl_getmodules(objects->dwfl, prepare_object, objects, 0);
}

struct lp_objects *lp_objects_read(pid_t pid) {
    static const Dwfl_Callbacks files = {find_elf, find_no_debug_file};
    struct lp_objects *objects = lp_alloc(sizeof *objects);
    pid = lp_live_thread(pid);
    int error = lp_maps_read(&objects->maps, pid);
    objects->dwfl = lp_must(dwfl_begin(&files));
    LP_EACH (mapping, objects->maps.all)
        if (lp_mapping_starts_code(&objects->maps, mapping) || strcmp(mapping->path, "[vdso]") == 0)
            add_object(objects, mapping);
    dwfl_report_end(objects->dwfl, NULL, NULL);
    if (!error && objects->maps.all.count) {
        read_symbols(objects);
        return objects;
    }
    lp_objects_free(objects);
    errno = error ? error : ENOEXEC;
    return NULL;
}

void lp_objects_free(struct lp_objects *objects) {
    if (!objects) return;
    dwfl_end(objects->dwfl);
    lp_maps_free(&objects->maps);
    free(objects->allocating.items);
    free(objects->plain.items);
    free(objects->idling.items);
    free(objects->excluding_forks.items);
    free(objects->luas.items);
    free(objects);
}
