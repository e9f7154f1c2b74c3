/* sanitizer.c: a shared AddressSanitizer ends the program unless it is the first library, or an
 * option tells it not to look. */
#include "preload/loader/sanitizer.h"

#include <link.h>

#include "preload/core/guest.h"
#include "preload/loader/dynamic.h"

/* The sanitizer calls this function for its default options. */
LP_EXPORT const char *lp_asan_options(void) __asm__("__asan_default_options");

const char *lp_asan_options(void) {
    return "verify_asan_link_order=0";
}

static char *own_name; /* while it is hidden */

static bool contains(const char *text, const char *part) {
    for (; *text; text++)
        for (size_t i = 0; text[i] == part[i]; i++)
            if (!part[i + 1]) return true;
    return false;
}

/* Our own reference to the name would not tell, since a packager's -Bsymbolic binds it. */
static bool defines_options(const struct link_map *map) {
    struct lp_symbols symbols = lp_dynamic_symbols((struct lp_dynamic){map->l_ld, map->l_addr});
    for (size_t i = 1; i < symbols.count; i++)
        if (symbols.table[i].st_shndx != SHN_UNDEF &&
            contains(symbols.names + symbols.table[i].st_name, "__asan_default_options"))
            return true;
    return false;
}

static const struct link_map *sanitizer_after(const struct link_map *map) {
    while (map && !contains(map->l_name, "libasan.so") &&
           !contains(map->l_name, "libclang_rt.asan"))
        map = map->l_next;
    return map;
}

void lp_sanitizer_has_started(void) {
    if (own_name) ((struct link_map *)lp_dynamic_self())->l_name = own_name;
}

/* The reference alone runs the resolver below. One in the PLT is bound after all that it reads. */
#ifdef __x86_64__
#define REFER_TO_EARLY "jmp 1f; jmp luaprof_early@PLT; 1:"
#else
#define REFER_TO_EARLY "b 1f; b luaprof_early; 1:"
#endif

/* A program's own definition of the options replaces ours. The sanitizer goes by the name of the
 * first library, so ours then takes the sanitizer's until the constructors have run. Only the
 * resolver of an indirect function runs early enough, and it may call nothing in libc. */
__attribute__((used)) static lp_function *borrow_name(void) {
    struct link_map *self = (struct link_map *)lp_dynamic_self();
    const struct link_map *sanitizer = self ? sanitizer_after(self->l_next) : NULL;
    __asm__(REFER_TO_EARLY); /* here no linker drops it as unused */
    if (sanitizer && defines_options(lp_dynamic_first())) {
        own_name = self->l_name;
        self->l_name = sanitizer->l_name;
    }
    return lp_sanitizer_has_started;
}

/* Other loaders have no indirect functions, and pass over one. They forgive that only if the
 * reference is weak and undefined. The linker leaves it so when the definition has a hidden
 * version, which glibc's loader still takes if it is the file's first. */
__asm__(".globl luaprof_early_1; .type luaprof_early_1, %gnu_indirect_function\n"
        ".set luaprof_early_1, borrow_name; .symver luaprof_early_1, luaprof_early@LUAPROF\n"
        ".weak luaprof_early");
