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

/* Our own reference to the name would not tell, since -Bsymbolic binds that to ours. */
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

/* A program's own definition of the options replaces ours. The sanitizer goes by the name of the
 * first library, so ours then takes the sanitizer's until the constructors have run. Only the
 * resolver of an indirect function runs early enough, and it may call nothing in libc. */
__attribute__((used)) static lp_function *borrow_name(void) {
    struct link_map *self = (struct link_map *)lp_dynamic_self();
    const struct link_map *sanitizer = self ? sanitizer_after(self->l_next) : NULL;
    if (sanitizer && defines_options(lp_dynamic_first())) {
        own_name = self->l_name;
        self->l_name = sanitizer->l_name;
    }
    return lp_sanitizer_has_started;
}

/* musl's loader has no indirect functions, and fails on a hidden one. It passes over an exported
 * one, and then needs another of that name. So ours has the name of a function of that loader's
 * own. uClibc's passes over a weak one. Nothing calls it: the reference alone has glibc run the
 * resolver. */
#ifdef __GLIBC__
__asm__(".weak __dls3; .type __dls3, %gnu_indirect_function; .set __dls3, borrow_name");
LP_EXPORT void lp_early(void) __asm__("__dls3");

__attribute__((used)) static void refer_to_it(void) {
    lp_early();
}
#endif
