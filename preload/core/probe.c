#include "preload/core/probe.h"

#include <errno.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "src/wire/pool.h"

#define PAGE_SHIFT 12 /* with larger pages we only ask the kernel more often than we need to */

/* rt_sigprocmask copies the set before it rejects the operation, so it changes nothing, and its
 * error tells whether the copy worked. Any other answer is that of a seccomp filter. */
static bool is_readable(struct lp_probe *probe, uint64_t page) {
    uint64_t *known = &probe->readable[2 * (lp_mix(page, 0) >> 61)]; /* a pair, the newer first */
    if (page == 0 || page > LP_ADDRESS_MASK >> PAGE_SHIFT) return false;
    if (known[0] == page || known[1] == page) return true;
    if (page == probe->unreadable || lp_sandbox_is_hushed()) return false;
    long answer = lp_bare_syscall(SYS_rt_sigprocmask, -1, (long)(page << PAGE_SHIFT), 0, 8);
    if (answer != -EINVAL && answer != -EFAULT) lp_sandbox.is_hushed = true;
    if (answer != -EINVAL) {
        probe->unreadable = page;
        return false;
    }
    known[1] = known[0];
    known[0] = page;
    return true;
}

/* Not memcpy: a sanitizer in the program would report reads of freed memory, or past a text. */
static bool read_unchecked(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    (void)memory;
    if (address >> PAGE_SHIFT == 0) return false;
    for (size_t i = 0; i < size; i++) ((char *)out)[i] = ((const volatile char *)address)[i];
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
    return read_unchecked(memory, address, out, size);
}

struct lp_probe lp_probe_new(void) {
    return (struct lp_probe){.memory = {probe_read}};
}

struct lp_probe lp_probe_for_arguments(bool may_call) {
    return (struct lp_probe){.memory = {may_call ? probe_read : read_unchecked}};
}
