/* aarch64.h: see processor.h, which alone includes this. */
#ifndef LP_ARCH_AARCH64_H
#define LP_ARCH_AARCH64_H

#include <sys/syscall.h>

enum { LP_SP = 31, LP_PC, LP_REGISTERS };

#define LP_DWARF_REGISTERS 32
#define LP_RETURN_COLUMN 30
#define LP_KEPT_BY_CALLEE 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
#define LP_PUSHED_WORDS 0 /* gcc saves them at the bottom */
#define LP_ADDRESS_BITS 48
#define LP_JUMP_REACH (UINT64_C(124) << 20) /* of 128 MB, leaving room for a whole Lua */
#define LP_ADDRESS_SLOT R_AARCH64_GLOB_DAT
#define LP_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define LP_MUSL_MODULES (-8)

#define LP_LUAJIT_PC 21
#define LP_LUAJIT_SAVED_PC(gc64) 8
#define LP_LUAJIT_FRAME_SIZE 208
#define LP_LUAJIT_CODE_UNIT 4
#define LP_LUAJIT_NAMES_TRACE false

static inline uint64_t lp_thread_pointer(void) {
    uint64_t pointer;
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

static inline const void *lp_stack_pointer(void) {
    const void *pointer;
    __asm__("mov %0, sp" : "=r"(pointer));
    return pointer;
}

static inline long lp_bare_syscall(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = 0;
    register long x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline void lp_prefetch_to_write(const void *place) {
    __builtin_prefetch(place, 1);
}

/* The hint is xpaclri. It needs no key, and does nothing where addresses are never signed. */
static inline uint64_t lp_unsigned_address(uint64_t address) {
    register uint64_t x30 __asm__("x30") = address;
    __asm__("hint 7" : "+r"(x30));
    return x30;
}

/* Such an allocator must first have the kernel accept its pointers. */
static inline bool lp_pointers_are_tagged(void) {
    enum { GET_TAGGED_ADDRESS_CONTROL = 56, ARE_ACCEPTED = 1 };
    long control = lp_bare_syscall(SYS_prctl, GET_TAGGED_ADDRESS_CONTROL, 0, 0, 0);
    return control > 0 && control & ARE_ACCEPTED;
}

#define LP_ENTRY_WITH_CALLER(name, handler)                                                        \
    __asm__(".text\n .p2align 2\n .globl " #name "\n .hidden " #name "\n .type " #name             \
            ", %function\n" #name ":\n .cfi_startproc\n hint 34\n stp x19, x20, [sp, -96]!\n"      \
            ".cfi_def_cfa_offset 96\n stp x21, x22, [sp, 16]\n stp x23, x24, [sp, 32]\n"           \
            "stp x25, x26, [sp, 48]\n stp x27, x28, [sp, 64]\n stp x29, x30, [sp, 80]\n"           \
            ".cfi_offset 30, -8\n mov x4, sp\n bl " #handler "\n ldr x30, [sp, 88]\n"              \
            "add sp, sp, 96\n .cfi_def_cfa_offset 0\n .cfi_restore 30\n ret\n .cfi_endproc\n"      \
            ".size " #name ", . - " #name)

#define LP_DEFINE_CALL_ON                                                                          \
    __asm__(                                                                                       \
        ".text\n .p2align 2\n .type lp_call_on, %function\n .hidden lp_call_on\n lp_call_on:\n"    \
        ".cfi_startproc\n stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"                     \
        ".cfi_offset 29, -16\n .cfi_offset 30, -8\n mov x29, sp\n .cfi_def_cfa_register 29\n"      \
        "mov sp, x4\n blr x5\n mov sp, x29\n ldp x29, x30, [sp], 16\n .cfi_def_cfa 31, 0\n ret\n"  \
        ".cfi_endproc\n .size lp_call_on, . - lp_call_on")

/* A jump would have to arrive at a landing pad. */
#define LP_DEFINE_RETURN_BY_JUMP(name)                                                             \
    static long name(long result) {                                                                \
        return result;                                                                             \
    }

#endif
