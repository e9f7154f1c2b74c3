#include "preload/core/probe.h"

#include <errno.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "src/wire/pool.h"

#define PAGE_SHIFT 12 /* with larger pages we only ask the kernel more often than we need to */

/* rt_sigprocmask copies the set before it rejects the operation, so it changes nothing, and its
 * error tells whether the copy worked. No system call filter that lets libc run refuses it. */
static bool is_readable(struct lp_probe *probe, uint64_t page) {
    uint64_t *known = &probe->readable[lp_mix(page, 0) >> 60];
    if (page == 0 || page > LP_ADDRESS_MASK >> PAGE_SHIFT) return false;
    if (*known == page) return true;
    if (lp_sandbox_is_hushed() ||
        lp_bare_syscall(SYS_rt_sigprocmask, -1, (long)(page << PAGE_SHIFT), 0, 8) != -EINVAL)
        return false;
    *known = page;
    return true;
}

static bool probe_read(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    for (uint64_t page = address >> PAGE_SHIFT; page <= (address + size - 1) >> PAGE_SHIFT; page++)
        if (!is_readable((struct lp_probe *)memory, page)) return false;
    if (address + size < address) return false;
    if (size == 8) {
        __builtin_memcpy(out, (const void *)address, 8);
        return true;
    }
    /* Not memcpy: a sanitizer in the program would report reads of freed memory. */
    for (size_t i = 0; i < size; i++) ((char *)out)[i] = ((const volatile char *)address)[i];
    return true;
}

struct lp_probe lp_probe_new(void) {
    return (struct lp_probe){.memory = {probe_read}};
}
