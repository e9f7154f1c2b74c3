#include "preload/loader/any_libc.h"

#include <errno.h>
#include <sys/syscall.h>

#include "preload/core/libc.h"
#include "preload/loader/dynamic.h"

/* Defines a function that calls the C library's, or else gives `otherwise`. Before glibc 2.34, the
 * functions for threads are in a library that a program need not load. */
#define CALL_IF_PRESENT(result, name, otherwise, parameters, arguments)                            \
    __attribute__((used)) LP_HIDDEN result lp_own_##name parameters __asm__(#name);                \
    result lp_own_##name parameters {                                                              \
        static lp_function *_Atomic real;                                                          \
        if (!LP_LOAD(real)) LP_STORE(real, find(#name));                                           \
        return real ? ((__typeof__(&lp_own_##name))real)arguments : (otherwise);                   \
    }

static lp_function *find(const char *name) {
    uint64_t bias = 0;
    if (!lp_libc_is_loaded()) return NULL; /* the compiler's own constructor asks even then */
    const Elf64_Sym *symbol = lp_dynamic_in_libc(name, &bias);
    if (!symbol) symbol = lp_dynamic_next_definition(name, &bias);
    return symbol ? (lp_function *)(bias + symbol->st_value) : NULL;
}

CALL_IF_PRESENT(int, fstat, (int)lp_syscall(SYS_fstat, fd, (long)info, 0, 0), (int fd, void *info),
                (fd, info))
CALL_IF_PRESENT(unsigned long, getauxval, 0, (unsigned long type), (type))
CALL_IF_PRESENT(int, pthread_key_create, ENOSYS, (unsigned *key, void (*end)(void *)), (key, end))
CALL_IF_PRESENT(int, pthread_setspecific, ENOSYS, (unsigned key, const void *value), (key, value))

#ifdef __aarch64__
/* The compiler's atomic operations ask by this name, which musl hides. */
CALL_IF_PRESENT(unsigned long, __getauxval, lp_own_getauxval(type), (unsigned long type), (type))
#endif

#ifndef LP_FOR_ATTACHING_TO_MUSL
/* glibc's is a stub that is linked into each caller. We are never unloaded, so we name no owner. */
__attribute__((used)) LP_HIDDEN int lp_own_atfork(lp_function *before, lp_function *in_parent,
                                                  lp_function *in_child) __asm__("pthread_atfork");

int lp_own_atfork(lp_function *before, lp_function *in_parent, lp_function *in_child) {
    typedef int registrar(lp_function *, lp_function *, lp_function *, void *owner);
    lp_function *real = find(lp_libc_is_musl() ? "pthread_atfork" : "__register_atfork");
    return real ? ((registrar *)real)(before, in_parent, in_child, NULL) : ENOSYS;
}
#endif

int lp_fstat(int fd, struct stat *info) {
    return lp_own_fstat(fd, info);
}
