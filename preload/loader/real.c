#include "preload/loader/real.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "preload/loader/dynamic.h"
#include "preload/loader/imports.h"
#include "src/wire/mix.h"
#include "src/wire/text.h"

static LP_NOINLINE _Noreturn void fail_lookup(const char *name) {
    char message[128] = "symbol lookup error: undefined symbol: ";
    lp_append(message, sizeof message, name);
    lp_append(message, sizeof message, "\n");
    lp_syscall(SYS_write, STDERR_FILENO, (long)message, (long)strlen(message), 0);
    _exit(127);
}

/* From 1.2.4, musl has no open64 and its kin. Its loader gives old programs the plain ones. */
static LP_NOINLINE lp_function *find_without_64(const char *name) {
    char plain[24] = "";
    uint64_t bias = 0;
    lp_append(plain, sizeof plain, name);
    char *suffix = strchr(plain, '6');
    if (suffix && !strcmp(suffix, "64")) *suffix = '\0';
    const Elf64_Sym *symbol = lp_dynamic_in_libc(plain, &bias);
    if (!symbol) fail_lookup(name);
    return (lp_function *)(bias + symbol->st_value);
}

LP_INLINE lp_function *find(const char *name,
                            const Elf64_Sym *(*lookup)(const char *, uint64_t *)) {
    uint64_t address = 0;
    const Elf64_Sym *symbol = lookup(name, &address);
    /* Before glibc 2.34, a program without libpthread can lock a mutex, and cannot try one.
     * After an attachment, the symbol of that lock leads to our own wrapper. */
    if (!symbol && !strcmp(name, "pthread_mutex_trylock")) {
        lp_function *redirected = lp_imports_real("pthread_mutex_lock");
        if (redirected) return redirected;
        symbol = lookup("pthread_mutex_lock", &address);
    }
    if (!symbol) return find_without_64(name);
    address += symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = ((uint64_t(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return (lp_function *)address;
}

lp_function *lp_real_find(const char *name) {
    lp_function *redirected = lp_imports_real(name);
    return redirected ? redirected : find(name, lp_dynamic_next_definition);
}

/* This library's own calls of clock_gettime come here, and go on to libc's. A program's
 * replacement, such as libfaketime's, would give another time than the launcher's, and may call our
 * wrappers. */
LP_HIDDEN int lp_own_clock(clockid_t clock, struct timespec *now) __asm__("clock_gettime");

static int clock_by_syscall(clockid_t clock, struct timespec *now) {
    return (int)lp_syscall(SYS_clock_gettime, clock, (long)now, 0, 0);
}

/* Before glibc 2.17 it is not in libc. */
static LP_NOINLINE lp_function *find_clock(void) {
    uint64_t bias;
    return lp_dynamic_in_libc("clock_gettime", &bias) ? find("clock_gettime", lp_dynamic_in_libc)
                                                      : (lp_function *)clock_by_syscall;
}

int lp_own_clock(clockid_t clock, struct timespec *now) {
    static lp_function *_Atomic real;
    if (LP_UNLIKELY(!LP_LOAD(real))) LP_STORE(real, find_clock());
    return ((__typeof__(&lp_own_clock))LP_LOAD(real))(clock, now);
}
