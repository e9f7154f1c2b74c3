/* real.c: finds the functions behind our wrappers.
 *
 * The C library is loaded at start, and the loader's list never changes up to that point, so it
 * can be read without a lock.
 */
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/dynamic.h"
#include "src/wire/text.h"

static _Noreturn void fail_lookup(const char *name) {
    char message[128] = "symbol lookup error: undefined symbol: ";
    lp_append(message, sizeof message, name);
    lp_append(message, sizeof message, "\n");
    lp_syscall(SYS_write, STDERR_FILENO, (long)message, (long)strlen(message), 0);
    _exit(127);
}

lp_function *lp_real_find(const char *name) {
    const struct link_map *self = lp_dynamic_self();
    for (const struct link_map *map = self ? self->l_next : NULL; map; map = map->l_next) {
        const Elf64_Sym *symbol =
            lp_dynamic_lookup((struct lp_dynamic){map->l_ld, map->l_addr}, name);
        if (!symbol || !symbol->st_value) continue;
        uint64_t address = map->l_addr + symbol->st_value;
        if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
            address = ((uint64_t(*)(unsigned long))address)(getauxval(AT_HWCAP));
        return (lp_function *)address;
    }
    fail_lookup(name);
}

long lp_syscall(long number, long a, long b, long c, long d) {
    return LP_REAL(syscall)(number, a, b, c, d, 0L, 0L);
}
