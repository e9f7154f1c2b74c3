/* real.c: finds the functions behind our wrappers. */
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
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

static lp_function *find(const char *name, const Elf64_Sym *(*lookup)(const char *, uint64_t *)) {
    uint64_t address = 0;
    const Elf64_Sym *symbol = lookup(name, &address);
    if (!symbol) fail_lookup(name);
    address += symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = ((uint64_t(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return (lp_function *)address;
}

lp_function *lp_real_find(const char *name) {
    lp_function *redirected = lp_imports_real(name);
    return redirected ? redirected : find(name, lp_dynamic_next_definition);
}

/* Takes this library's own calls. A program's replacement, such as libfaketime's, would give
 * another time than the launcher's, and may call our wrappers in turn. */
LP_HIDDEN int lp_own_clock(clockid_t clock, struct timespec *now) __asm__("clock_gettime");

int lp_own_clock(clockid_t clock, struct timespec *now) {
    static lp_function *_Atomic real;
    if (LP_UNLIKELY(!LP_LOAD(real))) LP_STORE(real, find("clock_gettime", lp_dynamic_in_libc));
    return ((__typeof__(&lp_own_clock))LP_LOAD(real))(clock, now);
}

long lp_syscall(long number, long a, long b, long c, long d) {
    return LP_REAL(syscall)(number, a, b, c, d, 0L, 0L);
}
