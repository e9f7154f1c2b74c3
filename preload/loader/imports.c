#include "preload/loader/imports.h"

#include <string.h>

#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"

/* Found once, before any symbol is changed. Their objects were loaded at start, and so stay. */
static struct import {
    const char *name;
    const Elf64_Sym *symbol;
    uint64_t bias, wrapper;
    _Atomic uint64_t real; /* 0 if the function was not found */
} imports[LP_MAX_REDIRECTS];

static size_t import_count;

lp_function *lp_imports_real(const char *name) {
    for (size_t i = 0; i < import_count; i++)
        if (imports[i].real && strcmp(imports[i].name, name) == 0)
            return (lp_function *)imports[i].real;
    return NULL;
}

static void find(struct import *import, const char *name) {
    const struct link_map *self = lp_dynamic_self();
    const Elf64_Sym *own = lp_dynamic_lookup((struct lp_dynamic){self->l_ld, self->l_addr}, name);
    uint64_t bias = 0;
    const Elf64_Sym *symbol = lp_dynamic_next_definition(name, &bias);
    if (!own || !symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return;
    import->name = name;
    import->symbol = symbol;
    import->bias = bias;
    import->wrapper = self->l_addr + own->st_value;
    LP_STORE(import->real, bias + symbol->st_value); /* last: other threads read the table */
}

/* A slot holds a wrapper if the last launcher was killed. Several names may share a function. */
static void plan_slot(const uint64_t *slot, const char *name) {
    uint64_t value = *slot;
    for (size_t i = 0; value && i < import_count; i++)
        if ((value == imports[i].real || value == imports[i].wrapper) &&
            !strcmp(imports[i].name, name))
            lp_edits_add_pointer(slot, imports[i].real, imports[i].wrapper);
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

void lp_imports_plan(const char *const *names, size_t count) {
    import_count = count;
    for (size_t i = 0; i < import_count; i++) {
        struct import *import = &imports[i];
        if (!import->real) find(import, names[i]);
        if (!import->real) continue;
        lp_edits_add_redirect(import->real, import->wrapper);
        lp_edits_add_pointer(&import->symbol->st_value, import->real - import->bias,
                             import->wrapper - import->bias);
    }
    dl_iterate_phdr(plan_object, NULL);
}
