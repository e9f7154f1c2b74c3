/* x86_64.h: see processor.h, which alone includes this. */
#ifndef LP_ARCH_X86_64_H
#define LP_ARCH_X86_64_H

enum { LP_RAX, LP_RDX, LP_RCX, LP_RBX, LP_RSI, LP_RDI, LP_RBP, LP_SP, LP_R8 };
enum { LP_R12 = 12, LP_R13, LP_R14, LP_R15, LP_PC, LP_REGISTERS };

#define LP_DWARF_REGISTERS 17
#define LP_RETURN_COLUMN 16
#define LP_KEPT_BY_CALLEE LP_RBX, LP_RBP, LP_R12, LP_R13, LP_R14, LP_R15
#define LP_PUSHED_WORDS 7
#define LP_ADDRESS_BITS 47
#define LP_JUMP_REACH (UINT64_C(1) << 30)
#define LP_ADDRESS_SLOT R_X86_64_GLOB_DAT
#define LP_AUDIT_ARCH AUDIT_ARCH_X86_64
#define LP_MUSL_MODULES 8

#define LP_LUAJIT_PC LP_RBX
#define LP_LUAJIT_SAVED_PC(gc64) ((gc64) ? 24 : 28)
#define LP_LUAJIT_FRAME_SIZE 96
#define LP_LUAJIT_CODE_UNIT 1
#define LP_LUAJIT_NAMES_TRACE true

static inline uint64_t lp_thread_pointer(void) {
    uint64_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

static inline const void *lp_stack_pointer(void) {
    const void *pointer;
    __asm__("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}

static inline long lp_bare_syscall(long number, long a, long b, long c, long d) {
    register long fourth __asm__("r10") = d, fifth __asm__("r8") = 0, sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

/* The builtin would ask only to read. */
static inline void lp_prefetch_to_write(const void *place) {
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)place));
}

static inline uint64_t lp_unsigned_address(uint64_t address) {
    return address;
}

static inline bool lp_pointers_are_tagged(void) {
    return false;
}

#define LP_SAVE(name) "push %" name "; .cfi_adjust_cfa_offset 8;"

#define LP_ENTRY_WITH_CALLER(name, handler)                                                        \
    __asm__(".text; .p2align 4; .globl " #name "; .hidden " #name "; .type " #name                 \
            ", @function;" #name ": .cfi_startproc; endbr64;" LP_SAVE("r15") LP_SAVE("r14")        \
                LP_SAVE("r13") LP_SAVE("r12") LP_SAVE("rbp")                                       \
                    LP_SAVE("rbx") "mov %rsp, %r8;" LP_SAVE(                                       \
                        "r8") "call " #handler                                                     \
                              "; add $56, %rsp; .cfi_adjust_cfa_offset -56; ret; .cfi_endproc;"    \
                              ".size " #name ", . - " #name)

#define LP_DEFINE_CALL_ON                                                                          \
    __asm__(".text; .type lp_call_on, @function; .hidden lp_call_on; lp_call_on: .cfi_startproc;"  \
            "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"                            \
            "mov %rsp, %rbp; .cfi_def_cfa_register %rbp; mov %r8, %rsp; call *%r9;"                \
            "leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size lp_call_on, . - lp_call_on")

/* A shadow stack forbids the jump. Without one, rdssp does nothing. */
#define LP_DEFINE_RETURN_BY_JUMP(name)                                                             \
    __attribute__((naked, noinline)) static long name(long result __attribute__((unused))) {       \
        __asm__("mov %rdi, %rax; xor %ecx, %ecx; rdsspq %rcx; test %rcx, %rcx; jnz 1f;"            \
                "pop %rcx; notrack jmp *%rcx; 1: ret");                                            \
    }

#endif
