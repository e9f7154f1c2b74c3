/* caller.h: lets a hook see the registers of the code that called the hooked function. */
#ifndef LP_PRELOAD_MEMORY_CALLER_H
#define LP_PRELOAD_MEMORY_CALLER_H

#include "preload/core/guest.h"
#include "src/elf/unwind.h"

/* The registers that a call preserves, as they lie on the stack. */
struct lp_hooked_call {
#ifdef __x86_64__
    uint64_t rbx, rbp, r12, r13, r14, r15;
#else
    uint64_t preserved[11]; /* x19 to x29 */
#endif
    uint64_t return_address;
};

#ifdef __x86_64__

#define LP_SAVE(name) "push %" name "; .cfi_adjust_cfa_offset 8;"

/* Defines `name`, which calls `handler` with a struct lp_hooked_call as its fifth argument. */
#define LP_ENTRY_WITH_CALLER(name, handler)                                                        \
    __asm__(".text; .p2align 4; .globl " #name "; .hidden " #name "; .type " #name                 \
            ", @function;" #name ": .cfi_startproc; endbr64;" LP_SAVE("r15") LP_SAVE("r14")        \
                LP_SAVE("r13") LP_SAVE("r12") LP_SAVE("rbp")                                       \
                    LP_SAVE("rbx") "mov %rsp, %r8;" LP_SAVE(                                       \
                        "r8") "call " #handler                                                     \
                              "; add $56, %rsp; .cfi_adjust_cfa_offset -56; ret; .cfi_endproc;"    \
                              ".size " #name ", . - " #name)

static inline void lp_caller_frame(const struct lp_hooked_call *caller,
                                   struct lp_machine_frame *frame) {
    *frame = (struct lp_machine_frame){caller->return_address,
                                       {[3] = caller->rbx,
                                        [6] = caller->rbp,
                                        [LP_DWARF_STACK_POINTER] = (uint64_t)(caller + 1),
                                        [12] = caller->r12,
                                        [13] = caller->r13,
                                        [14] = caller->r14,
                                        [15] = caller->r15}};
}

#else

#define LP_ENTRY_WITH_CALLER(name, handler)                                                        \
    __asm__(".text\n .p2align 2\n .globl " #name "\n .hidden " #name "\n .type " #name             \
            ", %function\n" #name ":\n .cfi_startproc\n hint 34\n stp x19, x20, [sp, -96]!\n"      \
            ".cfi_def_cfa_offset 96\n stp x21, x22, [sp, 16]\n stp x23, x24, [sp, 32]\n"           \
            "stp x25, x26, [sp, 48]\n stp x27, x28, [sp, 64]\n stp x29, x30, [sp, 80]\n"           \
            ".cfi_offset 30, -8\n mov x4, sp\n bl " #handler "\n ldr x30, [sp, 88]\n"              \
            "add sp, sp, 96\n .cfi_def_cfa_offset 0\n .cfi_restore 30\n ret\n .cfi_endproc\n"      \
            ".size " #name ", . - " #name)

static inline void lp_caller_frame(const struct lp_hooked_call *caller,
                                   struct lp_machine_frame *frame) {
    *frame = (struct lp_machine_frame){caller->return_address,
                                       {[LP_DWARF_STACK_POINTER] = (uint64_t)(caller + 1)}};
    for (int i = 0; i < 11; i++) frame->registers[19 + i] = caller->preserved[i];
}

#endif

#endif
