/* target.c: finds the Luas of a program or a process in its files, as the library would. */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/attach/obstacles.h"
#include "cli/attach/target.h"
#include "cli/doctor/checks.h"
#include "cli/inspect/maps.h"
#include "cli/native/hidden.h"
#include "cli/process/procfs.h"
#include "cli/process/program.h"
#include "cli/process/yama.h"
#include "src/lua/route.h"

static const char *patch_obstacle(const struct lp_elf *elf, const struct lp_lua_api *api) {
    struct lp_code code = lp_elf_hook_code(elf, api, LP_API_lua_resume);
    uint8_t moved[LP_CODE_MAX];
    struct lp_site site;
    if (!code.size) return LP_CODE_NOT_FOUND;
    const char *declined = lp_code_move_entry(code, code.address + 4096, moved, &site);
    return declined || lp_may_write_code() ? declined : LP_CODE_FORBIDDEN;
}

/* Whether a library calls its own lua_resume through the dynamic linker. */
static bool binds_dynamically(const struct lp_elf *elf) {
    struct lp_symbols symbols = lp_elf_symbols(elf, SHT_DYNSYM);
    struct lp_relocations relocations;
    for (size_t section = 0; (relocations = lp_elf_relocations(elf, &section)).table;)
        for (size_t i = 0; i < relocations.count; i++) {
            size_t index = ELF64_R_SYM(relocations.table[i].r_info);
            if (index < symbols.count && symbols.table[index].st_name < symbols.names_size &&
                strcmp(symbols.names + symbols.table[index].st_name, "lua_resume") == 0)
                return true;
        }
    return false;
}

static void report_lua(const struct lp_elf *elf, const struct lp_lua_api *api, const char *name,
                       const char *how) {
    bool exported = !how[0];
    lp_check_result(api->family, "Lua version", "%s, in %s%s", api->version, name,
                    !api->family ? ". Only " LP_LUA_SUPPORTED " are supported." : how);
    if (!api->family) return;
    const char *obstacle = patch_obstacle(elf, api);
    enum lp_route route = lp_lua_route(api->family, exported && binds_dynamically(elf), obstacle);
    if (route == LP_ROUTE_INTERPOSED)
        lp_check_result(true, "hook route", "interposed%s",
                        obstacle ? "" : ", or patched if it is loaded with dlopen");
    else if (route == LP_ROUTE_PATCHED)
        lp_check_result(true, "hook route", "patched");
    else
        lp_check_result(
            false, "hook route",
            "none, because %s. Its coroutines will be missing. A shared PUC Lua needs no "
            "patch: link the program to one.",
            obstacle);
}

static void report_hidden_lua(const struct lp_elf *elf, const char *path, const char *name) {
    char *real = realpath(name, NULL);
    const struct lp_hidden_file *hidden = lp_hidden_in(path, 0, real ? real : name);
    const struct lp_lua_api *api = &hidden->lua.api;
    free(real);
    if (!api->family) {
        lp_check_result(false, "Lua version", "%s " LP_NO_SYMBOLS, name);
    } else if (hidden->lua.declined) {
        lp_check_result(true, "Lua version", "%s, in %s", api->version, name);
        lp_check_result(false, "hook route",
                        "none, because %s. Its coroutines will be missing. Link it with -Wl,-E.",
                        hidden->lua.declined);
    } else {
        report_lua(elf, api, name,
                   hidden->has_debug_file ? " (found in its debug file)"
                                          : " (found by its machine code)");
    }
}

/* Returns whether the file has a Lua. */
static bool check_file(const char *path, const char *name) {
    struct lp_elf elf;
    struct lp_lua_api api;
    if (!lp_program_open(path, &elf)) return false;
    enum lp_lua_presence presence = lp_program_find_lua(&elf, &api);
    if (presence >= LP_LISTED_LUA)
        report_lua(&elf, &api, name,
                   presence == LP_EXPORTED_LUA ? "" : " (found in its symbol table)");
    if (presence == LP_HIDDEN_LUA) report_hidden_lua(&elf, path, name);
    lp_program_close(&elf);
    return presence != LP_NO_LUA;
}

static bool check_loading(const char *path) {
    char *obstacle = lp_program_obstacle(path);
    lp_check_result(!obstacle, "loading", "%s",
                    obstacle ? obstacle : "it can load luaprof's library");
    bool loads = !obstacle;
    free(obstacle);
    return loads;
}

/* The loader that a program names might be any program. So ours lists the libraries, unless the
 * program names this system's for another C library. */
static char *trusted_loader_for(const char *path) {
    static const char *const systems[] = {"/lib/ld-musl-x86_64.so.1", "/lib/ld-musl-aarch64.so.1",
                                          "/lib64/ld-linux-x86-64.so.2",
                                          "/lib/ld-linux-aarch64.so.1"};
    char *named = lp_program_loader(path);
    for (size_t i = 0; named && i < LP_COUNT(systems); i++)
        if (strcmp(named, systems[i]) == 0 && access(named, X_OK) == 0) return named;
    free(named);
    return lp_program_loader("/proc/self/exe");
}

static FILE *list_libraries(const char *path, pid_t *child) {
    char *loader = trusted_loader_for(path), *absolute = realpath(path, NULL);
    posix_spawn_file_actions_t actions;
    int ends[2] = {-1, -1};
    posix_spawn_file_actions_init(&actions);
    if (loader && absolute && pipe2(ends, O_CLOEXEC) == 0) {
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
        posix_spawn(child, loader, &actions, NULL, (char *[]){loader, "--list", absolute, NULL},
                    environ);
        close(ends[1]);
    }
    posix_spawn_file_actions_destroy(&actions);
    free(absolute);
    free(loader);
    return ends[0] >= 0 ? fdopen(ends[0], "r") : NULL;
}

/* What follows the words with which glibc's or musl's loader says that a library is missing. */
static const char *failure_in(const char *line) {
    static const char *const starts[] = {"error while loading shared libraries: ",
                                         "Error loading shared library "};
    for (size_t i = 0; i < LP_COUNT(starts); i++)
        if (strstr(line, starts[i])) return strstr(line, starts[i]) + strlen(starts[i]);
    return NULL;
}

/* Returns whether it has reported a Lua, or why it cannot tell. */
static bool check_libraries(const char *path) {
    char line[2 * PATH_MAX];
    pid_t child = 0;
    bool found = false;
    FILE *listing = list_libraries(path, &child);
    while (listing && fgets(line, sizeof line, listing)) { /* "[NAME => ]PATH (ADDRESS)" */
        char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
        char *library = arrow ? arrow + 4 : line + 1;
        const char *cause = failure_in(line);
        if (cause) {
            lp_check_result(false, "libraries",
                            "%.*s. Run doctor with the LD_LIBRARY_PATH that the program needs.",
                            (int)strcspn(cause, "\n"), cause);
            found = true;
        } else if (address && address > library) {
            address[-1] = '\0';
            found |= strchr(library, '/') && check_file(library, library);
        }
    }
    if (listing) fclose(listing);
    int status = 0;
    if (child) waitpid(child, &status, 0);
    if (found || (child && !status)) return found;
    lp_check_result(false, "libraries",
                    "the loader does not list them. Start it, and ask 'luaprof doctor PID'.");
    return true;
}

static bool is_for_this_processor(const struct lp_elf *elf) {
    extern const Elf64_Ehdr __ehdr_start; /* our own */
    return ((const Elf64_Ehdr *)elf->file)->e_machine == __ehdr_start.e_machine;
}

void lp_check_program(const char *path) {
    struct lp_elf elf;
    lp_check_heading("Program %s", path);
    if (lp_program_open(path, &elf)) {
        bool is_native = is_for_this_processor(&elf);
        lp_program_close(&elf);
        if (!is_native) {
            lp_check_result(
                false, "loading",
                "it is for another processor. Use a luaprof that is built for that one.");
            return;
        }
    } else if (!lp_program_is_32_bit(path)) {
        lp_check_result(false, "loading",
                        "this is not a readable program, nor a script with a #! line. Name the "
                        "program that runs it, as in 'luaprof doctor lua5.4'.");
        return;
    }
    if (!check_loading(path)) return;
    bool found = check_file(path, path);
    if (!check_libraries(path) && !found)
        lp_check_result(
            false, "Lua version",
            "no Lua in it or in the libraries that it links. One that it loads later, or "
            "that a process it starts has, will still be found: start it, and ask "
            "'luaprof doctor PID'.");
}

/* An upgrade deletes the files of running programs. */
static bool check_mapping(const struct lp_maps *maps, const struct lp_mapping *mapping) {
    const char *name = mapping->path;
    char *path = lp_mapping_file(maps, mapping);
    bool found = path ? check_file(path, name) : strcasestr(basename(name), "lua") != NULL;
    if (found && !path)
        lp_check_result(false, "Lua version",
                        "%s cannot be read. Restart the process, or run doctor as root.", name);
    free(path);
    return found;
}

static bool check_mappings(const struct lp_maps *maps) {
    bool found = false;
    LP_EACH (mapping, maps->all)
        if (lp_mapping_starts_code(maps, mapping) && !strstr(mapping->path, "libluaprof"))
            found |= check_mapping(maps, mapping);
    return found;
}

static void check_attaching(pid_t pid) {
    struct lp_target target = lp_target_open(pid);
    if (!target.problem) target.objects = lp_objects_read(pid);
    const char *why =
        target.problem ? NULL : lp_obstacle_to_loading(pid, target.objects, false).why;
    if (target.problem)
        lp_check_result(false, "attaching", "refused: %s.", target.problem);
    else if (why)
        lp_check_result(false, "attaching",
                        "from outside only, with no coroutines' states, because %s.", why);
    else
        lp_check_result(true, "attaching", "luaprof attach can load its library");
    lp_target_close(&target);
}

void lp_check_process(pid_t pid) {
    struct lp_task_status status = {.name = "?"};
    char path[PATH_MAX];
    lp_task_status(pid, pid, &status);
    lp_check_heading("Process %d (%s)", pid, status.name);
    int refusal = lp_memory_refusal(pid);
    if (refusal && lp_yama_advice())
        lp_check_result(false, "memory access", "refused (%s). %s", strerror(refusal),
                        lp_yama_advice());
    else if (refusal)
        lp_check_result(
            false, "memory access",
            "refused (%s). Under Yama only its ancestors may read it, as luaprof run is; "
            "if it belongs to another user or has changed its user, run luaprof as root.",
            strerror(refusal));
    else
        lp_check_result(true, "memory access", "its Lua stacks can be read from outside");
    check_attaching(pid);
    if (lp_read_link(path, sizeof path, "/proc/%d/exe", pid) && !check_loading(path)) return;
    struct lp_maps maps;
    int error = lp_maps_read(&maps, pid);
    if (error) {
        lp_check_result(false, "Lua version",
                        "its libraries cannot be listed (%s). Run doctor as its "
                        "owner or as root.",
                        strerror(error));
        return;
    }
    if (!check_mappings(&maps))
        lp_check_result(
            false, "Lua version",
            "no Lua is loaded in it. If a child process runs the Lua, ask about that one.");
    lp_maps_free(&maps);
}
