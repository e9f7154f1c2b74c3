#include "preload/loader/imports.h"

#include <string.h>

#include "preload/loader/edits.h"
#include "preload/loader/dynamic.h"

static const char *const names[] = {
#define LP_CALL(result, name, ...) #name,
#define LP_LOCK(name, ...) #name,
#define LP_BY_HAND(...)
#include "src/wire/calls.def"
#define LP_CLOSING(result, name, ...) #name,
#include "preload/waits/closing.def"
    "connect",   "pclose",      "syscall", "prctl",       "pthread_create", "execl",
    "execle",    "execlp",      "execv",   "execve",      "execveat",       "execvp",
    "execvpe",   "fexecve",     "popen",   "posix_spawn", "posix_spawnp",   "system",
    "setrlimit", "setrlimit64", "prlimit", "prlimit64",   "mlockall"};

#define COUNT (sizeof names / sizeof *names)

_Static_assert(COUNT <= LP_MAX_REDIRECTS, "the launcher learns of each");

/* Found once, before any symbol is changed. Their objects were loaded at start, and so stay. */
static struct import {
    const Elf64_Sym *symbol;
    uint64_t bias, real, wrapper;
} imports[COUNT];

lp_function *lp_imports_real(const char *name) {
    for (size_t i = 0; i < COUNT; i++)
        if (imports[i].real && strcmp(names[i], name) == 0) return (lp_function *)imports[i].real;
    return NULL;
}

static void find(struct import *import, const char *name) {
    const struct link_map *self = lp_dynamic_self();
    const Elf64_Sym *own = lp_dynamic_lookup((struct lp_dynamic){self->l_ld, self->l_addr}, name);
    uint64_t bias = 0;
    const Elf64_Sym *symbol = lp_dynamic_next_definition(name, &bias);
    if (own && symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        *import =
            (struct import){symbol, bias, bias + symbol->st_value, self->l_addr + own->st_value};
}

/* A slot holds a wrapper if the last launcher was killed. Several names may share a function. */
static void plan_slot(const uint64_t *slot, const char *name) {
    uint64_t value = *slot;
    for (size_t i = 0; value && i < COUNT; i++)
        if ((value == imports[i].real || value == imports[i].wrapper) && !strcmp(names[i], name))
            lp_attach_point(slot, imports[i].real, imports[i].wrapper);
}

static int plan_object(struct dl_phdr_info *info, size_t size, void *unused) {
    struct lp_elf elf = lp_loaded_elf(info);
    struct lp_dynamic object = lp_dynamic_of(&elf);
    const char *name;
    size_t cursor = 0;
    (void)size, (void)unused;
    if (object.entries == _DYNAMIC) return 0;
    for (const uint64_t *slot; (slot = lp_dynamic_next_call_slot(object, &cursor, &name));)
        plan_slot(slot, name);
    return 0;
}

void lp_imports_plan(void) {
    for (size_t i = 0; i < COUNT; i++) {
        struct import *import = &imports[i];
        if (!import->real) find(import, names[i]);
        if (!import->real) continue;
        lp_attach_redirect(import->real, import->wrapper);
        lp_attach_point(&import->symbol->st_value, import->real - import->bias,
                        import->wrapper - import->bias);
    }
    dl_iterate_phdr(plan_object, NULL);
}
