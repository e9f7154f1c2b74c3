#include "preload/routes/discover.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/api/link.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/loader/any_libc.h"
#include "preload/loader/callers.h"
#include "preload/loader/lock.h"
#include "preload/loader/notice.h"
#include "preload/loader/patch.h"
#include "preload/lua/nginx.h"
#include "preload/lua/services.h"
#include "preload/routes/hidden.h"
#include "preload/routes/install.h"
#include "src/wire/text.h"

static bool started;

static bool exports_lua(struct lp_dynamic object) {
    static const char *const mangled[] = {"_Z10lua_resumeP9lua_StateS0_iPi",
                                          "_Z10lua_resumeP9lua_StateS0_i",
                                          "_Z10lua_resumeP9lua_Statei"};
    for (size_t i = 0; i < sizeof mangled / sizeof *mangled; i++)
        if (lp_dynamic_lookup(object, mangled[i])) return true;
    for (int hook = 0; hook < LP_API_HOOKS; hook++)
        if (lp_dynamic_lookup(object, lp_api_names[hook])) return true;
    return false;
}

/* The file may have been replaced since it was loaded, so its segments and the code found must
 * equal those in memory. */
static void search_file(const struct lp_elf *loaded, const void *bytes, size_t size,
                        struct lp_lua_api *api) {
    struct lp_elf file;
    struct lp_lua_api found;
    if (!lp_elf_from_file(bytes, size, &file) || file.segment_count != loaded->segment_count ||
        memcmp(file.segments, loaded->segments, file.segment_count * sizeof *file.segments) != 0)
        return;
    lp_elf_find_lua(&file, lp_elf_symbols(&file, SHT_SYMTAB), &found);
    if (!found.family) return;
    struct lp_code stored = lp_elf_hook_code(&file, &found, LP_API_lua_resume);
    struct lp_code running = lp_elf_hook_code(loaded, &found, LP_API_lua_resume);
    if (stored.size && stored.size == running.size &&
        memcmp(stored.bytes, running.bytes, stored.size) == 0)
        *api = found;
}

static void search_symbol_table(const struct lp_elf *loaded, const char *path,
                                struct lp_lua_api *api) {
    if (lp_sandbox_is_hushed()) {
        lp_thread_notice(LP_NOTICE_HUSHED);
        return;
    }
    long fd = lp_syscall(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
    if (fd < 0) return;
    struct stat info; /* only calls that the loader makes too, in case of a seccomp filter */
    size_t size = lp_fstat((int)fd, &info) == 0 ? (size_t)info.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, (int)fd, 0);
    lp_syscall(SYS_close, fd, 0, 0, 0);
    if (bytes == MAP_FAILED) return;
    search_file(loaded, bytes, size, api);
    munmap(bytes, size);
}

static struct lp_runtime *runtime_with(const Elf64_Phdr *segments) {
    for (int i = 0; i < LP_MAX_RUNTIMES; i++)
        if (lp_runtimes.all[i].elf.segments == segments) return &lp_runtimes.all[i];
    return NULL;
}

static uint64_t fingerprint_of(const struct dl_phdr_info *info) {
    uint64_t hash = 0;
    for (const char *at = info->dlpi_name; *at; at++) hash = lp_mix(hash, (uint8_t)*at);
    for (size_t i = 0; i < info->dlpi_phnum; i++) hash = lp_mix(hash, info->dlpi_phdr[i].p_memsz);
    return hash;
}

static const char *path_of(const struct dl_phdr_info *info) {
    const char *path = info->dlpi_name[0] ? info->dlpi_name : (const char *)getauxval(AT_EXECFN);
    return path ? path : "";
}

static void note_exports(struct lp_runtime *runtime) {
    static uint64_t order;
    struct lp_dynamic library = lp_dynamic_of(&runtime->elf);
    for (int hook = 0; hook < LP_API_HOOKS; hook++) {
        const Elf64_Sym *definition = lp_dynamic_lookup(library, lp_api_names[hook]);
        runtime->defines[hook] = definition;
        if (definition) runtime->versions[hook] = lp_dynamic_version(library, definition);
    }
    runtime->entries = library.entries;
    runtime->name = lp_dynamic_name(library);
    runtime->order = order++;
    runtime->exported = true;
}

static void add(const struct dl_phdr_info *info, const struct lp_elf *elf,
                const struct lp_lua_api *api, bool exported, const char *unfound) {
    struct lp_runtime *runtime = runtime_with(NULL);
    if (!runtime) {
        lp_thread_notice(LP_NOTICE_MANY_RUNTIMES);
        return;
    }
    uint32_t number = (uint32_t)(runtime - lp_runtimes.all);
    memset(runtime, 0, sizeof *runtime);
    for (int hook = 0; hook < LP_API_HOOKS; hook++)
        if (api->address[hook])
            runtime->real[hook] = (lp_lua_call *)(elf->bias + api->address[hook]);
    if (api->address[LP_API_lua_status])
        runtime->status = (int (*)(uint64_t))(elf->bias + api->address[LP_API_lua_status]);
    runtime->layouts[LP_TRUST_NONE][0] = lp_lua_stock_layout(api->family, api->release);
    LP_STORE(runtime->layout, runtime->layouts[LP_TRUST_NONE]);
    runtime->api = *api;
    if (unfound) lp_append(runtime->unfound, sizeof runtime->unfound, unfound);
    lp_append(runtime->path, sizeof runtime->path, path_of(info));
    runtime->fingerprint = fingerprint_of(info);
    runtime->tag = (uint64_t)number << LP_RUNTIME_SHIFT;
    runtime->from_start = !started;
    runtime->permanent = lp_dynamic_is_permanent(lp_dynamic_of(elf));
    runtime->elf = *elf;
    /* The hooks keep a tag of their own in the top byte of a state's address. */
    runtime->has_tagged_pointers = !lp_sandbox_is_hushed() && lp_pointers_are_tagged();
    if (runtime->has_tagged_pointers) runtime->api.family = LP_LUA_NONE;
    if (exported) note_exports(runtime);
    atomic_fetch_and(&lp_session.process->announced, ~(1u << number));
}

/* Nothing of it was patched, and a later attachment may have the answer. */
static void forget_unanswered(struct lp_runtime *runtime) {
    if (runtime && !runtime->exported && strcmp(runtime->unfound, LP_UNANSWERED) == 0)
        runtime->elf.segments = NULL;
}

static void examine(const struct dl_phdr_info *info) {
    struct lp_elf elf = lp_loaded_elf(info);
    struct lp_dynamic object = lp_dynamic_of(&elf);
    struct lp_lua_api api = {0};
    if (LP_LOAD(lp_session.recording)) lp_api_link(&elf);
    forget_unanswered(runtime_with(elf.segments));
    if (object.entries == _DYNAMIC || runtime_with(elf.segments)) return;
    lp_nginx_examine(object);
    lp_services_examine(object);
    bool exported = exports_lua(object), is_program = !info->dlpi_name[0];
    if (exported) lp_elf_find_lua(&elf, lp_dynamic_symbols(object), &api);
    if (!api.family && LP_LOAD(lp_session.recording) &&
        (is_program || strchr(info->dlpi_name, '/')))
        search_symbol_table(&elf, is_program ? "/proc/self/exe" : info->dlpi_name, &api);
    const char *unfound = !api.version[0] && LP_LOAD(lp_session.recording)
                              ? lp_hidden_find(&elf, path_of(info), &api)
                              : NULL;
    /* An object that exports only part of the API is listed too: our exports must forward to it. */
    if (exported || api.family) add(info, &elf, &api, exported && !is_program, unfound);
}

/* If the loader does not tell us of changes, another library may have taken this address since the
 * last refresh. So the fingerprint must match too. */
static int mark_present(struct dl_phdr_info *info, size_t size, void *count) {
    struct lp_runtime *runtime = runtime_with(info->dlpi_phdr);
    (void)size;
    if (runtime && runtime->fingerprint == fingerprint_of(info)) runtime->present = true;
    ++*(uint64_t *)count;
    return 0;
}

static int examine_after(struct dl_phdr_info *info, size_t size, void *old_count) {
    (void)size;
    if (*(uint64_t *)old_count)
        --*(uint64_t *)old_count;
    else
        examine(info);
    return 0;
}

/* Returns the number of loaded objects. */
static uint64_t forget_unloaded(void) {
    uint64_t count = 0;
    for (int i = 0; i < LP_MAX_RUNTIMES; i++) lp_runtimes.all[i].present = false;
    lp_loader_walk(mark_present, &count);
    for (int i = 0; i < LP_MAX_RUNTIMES; i++) {
        struct lp_runtime *runtime = &lp_runtimes.all[i];
        if (runtime->present || !runtime->elf.segments) continue;
        runtime->elf.segments = NULL;
        runtime->exported = false;
        runtime->hooked = false;
        lp_patch_free(runtime->trampolines);
    }
    return count;
}

static void hook_new_runtimes(void) {
    struct lp_runtime *sole = NULL;
    int exporters = 0;
    for (int i = 0; i < LP_MAX_RUNTIMES; i++) {
        struct lp_runtime *runtime = &lp_runtimes.all[i];
        if (!runtime->elf.segments) continue;
        if (runtime->exported && exporters++ == 0) sole = runtime;
        if (runtime->hooked || !runtime->api.version[0] || !LP_LOAD(lp_session.recording)) continue;
        lp_install_hooks(runtime);
        runtime->hooked = true;
    }
    LP_STORE(lp_runtimes.sole, exporters == 1 && lp_runtimes.complete ? sole : NULL);
    lp_runtimes_announce_now();
}

/* Runs as the visitor of a walk, to hold its lock. New objects are at the list's end. */
static int refresh_locked(struct dl_phdr_info *info, size_t size, void *everything) {
    static uint64_t adds, removals;
    (void)size;
    if (!everything && info->dlpi_adds == adds && info->dlpi_subs == removals) return 1;
    uint64_t count = forget_unloaded(), added = everything ? count : info->dlpi_adds - adds;
    uint64_t old_count = count > added ? count - added : 0;
    lp_loader_walk(examine_after, &old_count);
    lp_callers_update();
    adds = info->dlpi_adds;
    removals = info->dlpi_subs;
    atomic_fetch_add(&lp_runtimes.changes, 1);
    atomic_fetch_add(&lp_runtimes.loads, 1);
    hook_new_runtimes();
    return 1;
}

void lp_discover_refresh(void) {
    int saved = errno;
    lp_loader_walk_begin();
    lp_loader_walk(refresh_locked, NULL);
    lp_loader_walk_end();
    errno = saved;
}

void lp_discover_list(void) {
    lp_loader_walk(refresh_locked, &started);
    started = true;
}

void lp_discover_complete(void) {
    lp_runtimes.complete = true;
    hook_new_runtimes();
}

void lp_discover_start(void) {
    if (!lp_runtimes.watching) lp_runtimes.watching = lp_loader_ask_for_notice(lp_discover_refresh);
    if (!started) lp_runtimes.complete = lp_runtimes.watching;
    atomic_fetch_add(&lp_runtimes.loads, 1); /* code may have been loaded while we were idle */
    lp_discover_list();
    if (!lp_runtimes.watching) lp_thread_notice(LP_NOTICE_NO_DLOPEN);
}
