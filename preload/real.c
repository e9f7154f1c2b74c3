/* real.c: finds the functions behind our wrappers. */
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/dynamic.h"
#include "preload/imports.h"
#include "src/wire/text.h"

static _Noreturn void fail_lookup(const char *name) {
    char message[128] = "symbol lookup error: undefined symbol: ";
    lp_append(message, sizeof message, name);
    lp_append(message, sizeof message, "\n");
    lp_syscall(SYS_write, STDERR_FILENO, (long)message, (long)strlen(message), 0);
    _exit(127);
}

lp_function *lp_real_find(const char *name) {
    lp_function *redirected = lp_imports_real(name);
    if (redirected) return redirected;
    uint64_t address = 0;
    const Elf64_Sym *symbol = lp_dynamic_next_definition(name, &address);
    if (!symbol) fail_lookup(name);
    address += symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = ((uint64_t(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return (lp_function *)address;
}

long lp_syscall(long number, long a, long b, long c, long d) {
    return LP_REAL(syscall)(number, a, b, c, d, 0L, 0L);
}
