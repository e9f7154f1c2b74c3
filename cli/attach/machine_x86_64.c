/* machine_x86_64.c: see machine.h. */
#include "cli/attach/machine.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "cli/attach/context.h"
#include "src/base/alloc.h"

/* The kernel's own results for a call that it will restart. */
enum { RESTART_SYS = 512, RESTART_NO_INTR, RESTART_NO_HANDLER, RESTART_BLOCK = 516 };

#define SYSCALL_SIZE 2
#define USER_CODE_SEGMENT 0x33
#define DIRECTION_FLAG 0x400

/* In an XSAVE area. */
#define SOFTWARE_BYTES 464
#define LEGACY_SIZE 512
#define HEADER_END 576

#define STUB_RAISED 24
// clang-format off
static const uint8_t returning_stub[LP_STUB_SIZE] = {
    0x48, 0x89, 0xc2,                            /* mov %rax, %rdx */
    0xb8, SYS_gettid, 0, 0, 0, 0x0f, 0x05,       /* mov $SYS_gettid, %eax; syscall */
    0x89, 0xc7, 0xbe, SIGURG, 0, 0, 0,           /* mov %eax, %edi; mov $SIGURG, %esi */
    0xb8, SYS_tkill, 0, 0, 0, 0x0f, 0x05,        /* mov $SYS_tkill, %eax; syscall */
    0xb8, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05, /* mov $SYS_rt_sigreturn, %eax; syscall */
};

/* Pops one struct lp_rest_step after another. rbx points to the finishing frame. */
#define AFTER_STEP (LP_STUB_SIZE + 12) /* where its system call returns, in the spare code */
static const uint8_t finishing_stub[LP_SPARE_CODE_SIZE - LP_STUB_SIZE] = {
    0x58, 0x5f, 0x5e, 0x5a,             /* 1: pop %rax; pop %rdi; pop %rsi; pop %rdx */
    0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, /*    pop %r10; pop %r8; pop %r9 */
    0x0f, 0x05,                         /*    syscall */
    0x48, 0x85, 0xc0, 0x7e, 13,         /*    test %rax, %rax; jle 2f */
    0x59, 0x48, 0x21, 0xc1,             /*    pop %rcx (counted); and %rax, %rcx */
    0x48, 0x01, 0x0b,                   /*    add %rcx, done */
    0x59, 0x48, 0x39, 0xc1,             /*    pop %rcx (whole); cmp %rax, %rcx */
    0x74, (uint8_t)-30,                 /*    je 1b */
    0x48, 0x89, 0xdc,                   /* 2: mov %rbx, %rsp */
    0x58, 0x5f, 0x5e, 0x5a,             /*    pop %rax; pop %rdi; pop %rsi; pop %rdx */
    0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, /*    pop %r10; pop %r8; pop %r9 */
    0x5b, 0x9d, 0x59, 0x5c,             /*    pop %rbx; popf; pop %rcx; pop %rsp */
    0xff, 0xe1,                         /*    jmp *%rcx, which any call spoils */
};
// clang-format on

const void *const lp_machine_stub = returning_stub;

/* The program's own call, above the steps on the stack. */
struct finishing_frame {
    uint64_t done, arguments[6], rbx, flags, rip, rsp, number;
};

static bool will_restart(const struct user_regs_struct *registers) {
    long error = -(long)registers->rax;
    return (long)registers->orig_rax >= 0 &&
           ((error >= RESTART_SYS && error <= RESTART_NO_HANDLER) || error == RESTART_BLOCK);
}

/* The instruction leaves its own end in rcx. The kernel keeps the call's number for longer: also
 * once it has wound the thread back for a restart, or has sent it to a handler. */
static bool is_leaving_call(const struct user_regs_struct *registers) {
    return (long)registers->orig_rax >= 0 && registers->rcx == registers->rip;
}

static void set_arguments(struct user_regs_struct *r, const uint64_t arguments[6]) {
    r->rdi = arguments[0];
    r->rsi = arguments[1];
    r->rdx = arguments[2];
    r->r10 = arguments[3];
    r->r8 = arguments[4];
    r->r9 = arguments[5];
}

/* Turns the registers of a thread in the finishing stub into those of its own call. One whose rest
 * has met an end or an error is leaving no call that could go on. */
static void see_through_stub(pid_t tid, uint64_t room, struct user_regs_struct *r) {
    struct finishing_frame frame;
    uint64_t counted;
    if (r->rip != room + AFTER_STEP || !is_leaving_call(r) ||
        !lp_fetch(tid, r->rbx, &frame, sizeof frame) ||
        !lp_fetch(tid, r->rsp, &counted, sizeof counted))
        return;
    long result = (long)r->rax;
    r->orig_rax = result > 0 || result == -EINTR || will_restart(r) ? frame.number : UINT64_MAX;
    r->rax = frame.done + ((uint64_t)LP_MAX(result, 0) & counted);
    set_arguments(r, frame.arguments);
    r->rbx = frame.rbx;
    r->eflags = frame.flags;
    r->rip = r->rcx = frame.rip;
    r->rsp = frame.rsp;
}

bool lp_machine_position(pid_t tid, uint64_t room, struct lp_position *position) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0) return false;
    bool goes_on = will_restart(&r);
    see_through_stub(tid, room, &r);
    *position = (struct lp_position){r.rip,
                                     r.rsp,
                                     {is_leaving_call(&r) ? (long)r.orig_rax : -1,
                                      {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                                      (long)r.rax},
                                     goes_on ? (long)r.orig_rax : -1,
                                     {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                      r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip}};
    return true;
}

/* A handler's return has the kernel forget the call's number. */
const bool lp_machine_mistakes_returns = false;

bool lp_machine_confirm_call(pid_t tid, uint64_t room,
                             int *status) { // NOLINT(readability-non-const-parameter)
    (void)tid, (void)room, (void)status;
    return true;
}

/* A signal's handler still makes a repeated call fail. */
void lp_machine_repeat(pid_t tid, const struct lp_syscall *call, bool repeat) {
    (void)call;
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax),
           repeat ? -(long)RESTART_NO_HANDLER : -(long)EINTR);
}

/* The thread is left as if it had been stopped in the first step. So a signal's handler ends the
 * transfer, as it would have. */
bool lp_machine_finish(pid_t tid, uint64_t room, struct lp_syscall call,
                       const struct lp_rest *rest) {
    struct user_regs_struct r;
    (void)call;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0) return false;
    see_through_stub(tid, room, &r);
    struct finishing_frame frame = {
        rest->done, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}, r.rbx, r.eflags, r.rip, r.rsp,
        r.orig_rax};
    size_t size = rest->count * sizeof *rest->steps;
    r.rbx = rest->stack - sizeof frame;
    uint64_t steps = r.rbx - size;
    r.rip = r.rcx = room + AFTER_STEP;
    r.rsp = steps + offsetof(struct lp_rest_step, counted);
    r.orig_rax = rest->steps[0].number;
    r.rax = (uint64_t)-RESTART_NO_HANDLER;
    set_arguments(&r, rest->steps[0].arguments);
    return lp_store_code(tid, room + LP_STUB_SIZE, finishing_stub, sizeof finishing_stub) &&
           lp_store_on_stack(tid, steps, rest->steps, size) &&
           lp_store(tid, r.rbx, &frame, sizeof frame) && ptrace(PTRACE_SETREGS, tid, NULL, &r) == 0;
}

bool lp_machine_is_saved_pc(const uint64_t *words) {
    return (uint16_t)words[REG_CSGSFS - REG_RIP] == USER_CODE_SEGMENT;
}

/* musl has no unwind rule for it. */
bool lp_machine_is_signal_return(struct lp_memory *memory, uint64_t pc) {
    static const uint8_t code[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
    uint8_t found[sizeof code];
    return memory->read(memory, pc, found, sizeof found) && !memcmp(found, code, sizeof code);
}

/* The kernel still knows the thread's call, and lets a handler end it. */
int lp_machine_prepare_release(pid_t tid, int signal) {
    (void)tid;
    return signal;
}

/* /proc shows a shadow stack, without a stop. */
const char *lp_machine_obstacle(pid_t tid) {
    (void)tid;
    return NULL;
}

/* The kernel tells the size only by how much of a buffer it fills. */
static bool save_vectors(struct lp_context *context) {
    context->vector_set = NT_X86_XSTATE;
    for (size_t size = 4096;; size *= 2) {
        free(context->vectors.iov_base);
        context->vectors = (struct iovec){lp_alloc(size + sizeof(uint32_t)), size};
        if (ptrace(PTRACE_GETREGSET, context->tid, NT_X86_XSTATE, &context->vectors) != 0) break;
        if (context->vectors.iov_len < size) return true;
    }
    context->vector_set = NT_PRFPREG;
    return errno == ENODEV &&
           ptrace(PTRACE_GETREGSET, context->tid, NT_PRFPREG, &context->vectors) == 0;
}

/* A signal frame may not be larger than the features that the thread is allowed. */
static size_t vectors_for_frame(const struct lp_context *context, uint8_t *out) {
    const uint32_t end_mark = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes software = {FP_XSTATE_MAGIC1, .xstate_size = HEADER_END};
    memcpy(out, context->vectors.iov_base, context->vectors.iov_len);
    if (context->vector_set != NT_X86_XSTATE) return LEGACY_SIZE;
    memcpy(&software.xstate_bv, out + LEGACY_SIZE, sizeof software.xstate_bv);
    for (unsigned feature = 2, size, offset, c, d; feature < 64; feature++)
        if (software.xstate_bv >> feature & 1 &&
            __get_cpuid_count(0xd, feature, &size, &offset, &c, &d))
            software.xstate_size = LP_MAX(software.xstate_size, offset + size);
    software.xstate_bv |= 3; /* MXCSR is loaded only with these */
    software.extended_size = software.xstate_size + sizeof end_mark;
    memcpy(out + SOFTWARE_BYTES, &software, sizeof software);
    memcpy(out + software.xstate_size, &end_mark, sizeof end_mark);
    return software.extended_size;
}

static ucontext_t frame_of(const struct lp_context *context, uint64_t vectors) {
    struct user_regs_struct r = context->registers;
    if (will_restart(&r)) { /* no one will do it after a sigreturn */
        r.rax = r.orig_rax;
        r.rip -= SYSCALL_SIZE;
    }
    const uint64_t registers[] = {r.r8,
                                  r.r9,
                                  r.r10,
                                  r.r11,
                                  r.r12,
                                  r.r13,
                                  r.r14,
                                  r.r15,
                                  r.rdi,
                                  r.rsi,
                                  r.rbp,
                                  r.rbx,
                                  r.rdx,
                                  r.rax,
                                  r.rcx,
                                  r.rsp,
                                  r.rip,
                                  r.eflags,
                                  r.cs | r.ss << 48};
    /* Flags that make no sense leave the alternate signal stack as it is. */
    ucontext_t frame = {.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE};
    memcpy(frame.uc_mcontext.gregs, registers, sizeof registers);
    memcpy(&frame.uc_sigmask, &context->mask, sizeof context->mask);
    frame.uc_mcontext.fpregs = (fpregset_t)vectors;
    return frame;
}

static bool store_frame(struct lp_context *context) {
    uint8_t *vectors = lp_alloc(context->vectors.iov_len + sizeof(uint32_t));
    size_t size = vectors_for_frame(context, vectors);
    uint64_t place = (context->registers.rsp - LP_RED_ZONE - size) & -UINT64_C(64);
    ucontext_t frame = frame_of(context, place);
    context->text = place - LP_TEXT_ROOM;
    context->frame = (context->text - sizeof frame) & -UINT64_C(16);
    ptrace(PTRACE_PEEKDATA, context->tid, context->frame - 8, NULL); /* may extend the main stack */
    bool stored = lp_store(context->tid, place, vectors, size) &&
                  lp_store(context->tid, context->frame, &frame, sizeof frame) &&
                  lp_store(context->tid, context->frame - 8, &context->stub, 8);
    free(vectors);
    return stored;
}

struct lp_context *lp_context_save(pid_t tid, uint64_t stub, int libc_signal) {
    struct lp_context *context = lp_alloc(sizeof *context);
    *context = (struct lp_context){.tid = tid, .stub = stub, .libc_signal = libc_signal};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &context->registers) == 0 &&
        ptrace(PTRACE_GETSIGMASK, tid, sizeof context->mask, &context->mask) == 0 &&
        save_vectors(context) && store_frame(context))
        return context;
    lp_context_free(context);
    return NULL;
}

bool lp_context_call(struct lp_context *context, uint64_t function, const uint64_t arguments[3]) {
    struct user_regs_struct r = context->registers;
    r.rip = function;
    r.rsp = context->frame - 8;
    r.rdi = arguments[0];
    r.rsi = arguments[1];
    r.rdx = arguments[2];
    r.rax = 0;
    r.orig_rax = UINT64_MAX;
    r.eflags &= ~(uint64_t)DIRECTION_FLAG;
    return ptrace(PTRACE_SETREGS, context->tid, NULL, &r) == 0 && lp_block_for_call(context);
}

bool lp_context_has_returned(const struct lp_context *context, uint64_t *result) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, context->tid, NULL, &r) != 0 || r.rip != context->stub + STUB_RAISED)
        return false;
    *result = r.rdx;
    return true;
}

/* Better than the stub's sigreturn, which forgets how much of a timed wait is left. */
bool lp_context_restore(const struct lp_context *context) {
    struct iovec vectors = context->vectors;
    return ptrace(PTRACE_SETREGSET, context->tid, context->vector_set, &vectors) == 0 &&
           ptrace(PTRACE_SETSIGMASK, context->tid, sizeof context->mask, &context->mask) == 0 &&
           ptrace(PTRACE_SETREGS, context->tid, NULL, &context->registers) == 0;
}
