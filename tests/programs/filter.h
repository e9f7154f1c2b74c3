/* filter.h: seccomp filters, and system calls that pass no function which luaprof could wrap. */
#ifndef FILTER_H
#define FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>

#define INLINE_MARK 0x4c7561 /* the sixth argument of each inline call */

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define NUMBER LOAD(nr)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF_EQUAL(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(action)
#define IF_CALL(name, action) IF_EQUAL(SYS_##name, action)
#define ALLOW_INLINE_CALLS LOAD(args[5]), IF_EQUAL(INLINE_MARK, ALLOW)
#define FILTER(steps) ((struct sock_fprog){sizeof(steps) / sizeof *(steps), steps})

/* It wipes the mark from its register, where a later call would inherit it. */
static inline long inline_call(long number, long a, long b, long c) {
#ifdef __x86_64__
    register long d __asm__("r10") = 0, e __asm__("r8") = 0, mark __asm__("r9") = INLINE_MARK;
    long result = number;
    __asm__ volatile("syscall; xor %%r9d, %%r9d"
                     : "+a"(result), "+r"(mark)
                     : "D"(a), "S"(b), "d"(c), "r"(d), "r"(e)
                     : "rcx", "r11", "cc", "memory");
#else
    register long result __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                         d __asm__("x3") = 0, e __asm__("x4") = 0, mark __asm__("x5") = INLINE_MARK,
                         x8 __asm__("x8") = number;
    __asm__ volatile("svc 0; mov x5, 0"
                     : "+r"(result), "+r"(mark)
                     : "r"(x1), "r"(x2), "r"(d), "r"(e), "r"(x8)
                     : "memory");
#endif
    return result;
}

static inline long inline_prctl(long option, long a, long b) {
    return inline_call(SYS_prctl, option, a, b);
}

#endif
