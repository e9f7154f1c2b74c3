/* sanitizer.c: a shared AddressSanitizer ends the program unless it is the first library, or an
 * option tells it not to look. */
#include "preload/sanitizer.h"

#include <link.h>

#include "preload/dynamic.h"
#include "preload/guest.h"

static const char *default_options(void) {
    return "verify_asan_link_order=0";
}

/* It asks the process for this. */
LP_EXPORT const char *__asan_default_options(void) __attribute__((alias("default_options")));

static const char *(*const volatile in_force)(void) = __asan_default_options;
static char *own_name; /* while it is hidden */

static bool contains(const char *text, const char *part) {
    for (; *text; text++)
        for (size_t i = 0; text[i] == part[i]; i++)
            if (!part[i + 1]) return true;
    return false;
}

static void restore_name(void) {
    if (own_name) ((struct link_map *)lp_dynamic_self())->l_name = own_name;
}

/* A program's own definition of the options replaces ours. The sanitizer goes by the name of the
 * first library, so ours then takes the sanitizer's until the constructors have run. Only the
 * resolver of an indirect function runs early enough, and it may call nothing in libc. */
__attribute__((used)) static lp_function *borrow_name(void) {
    struct link_map *self = (struct link_map *)lp_dynamic_self();
    if (!self || in_force == default_options) return restore_name;
    for (const struct link_map *map = self->l_next; map && !own_name; map = map->l_next) {
        if (!contains(map->l_name, "libasan.so") && !contains(map->l_name, "libclang_rt.asan"))
            continue;
        own_name = self->l_name;
        self->l_name = map->l_name;
    }
    return restore_name;
}

void lp_sanitizer_has_started(void) __attribute__((ifunc("borrow_name")));
