#include "cli/attach/machine.h"

#include <stdlib.h>

#ifdef __x86_64__

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <ucontext.h>

#include "src/base/alloc.h"

/* The kernel's own results for a call that it will restart. */
enum { RESTART_SYS = 512, RESTART_NO_INTR, RESTART_NO_HANDLER, RESTART_BLOCK = 516 };

#define TEXT_ROOM 512
#define SYSCALL_SIZE 2
#define USER_CODE_SEGMENT 0x33
#define DIRECTION_FLAG 0x400
#define SETXID_SIGNAL 33 /* glibc's: a thread that calls setuid waits for it under a lock */

/* In an XSAVE area. */
#define SOFTWARE_BYTES 464
#define LEGACY_SIZE 512
#define HEADER_END 576

const bool lp_machine_is_supported = true;

#define STUB_RAISED 24
// clang-format off
const uint8_t lp_machine_stub[LP_STUB_SIZE] = {
    0x48, 0x89, 0xc2,                            /* mov %rax, %rdx */
    0xb8, SYS_gettid, 0, 0, 0, 0x0f, 0x05,       /* mov $SYS_gettid, %eax; syscall */
    0x89, 0xc7, 0xbe, SIGURG, 0, 0, 0,           /* mov %eax, %edi; mov $SIGURG, %esi */
    0xb8, SYS_tkill, 0, 0, 0, 0x0f, 0x05,        /* mov $SYS_tkill, %eax; syscall */
    0xb8, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05, /* mov $SYS_rt_sigreturn, %eax; syscall */
};

static const uint8_t finishing_stub[LP_SPARE_CODE_SIZE - LP_STUB_SIZE] = {
    0x0f, 0x05,                   /* 1: syscall */
    0x48, 0x85, 0xc0, 0x7e, 28,   /*    test %rax, %rax; jle 2f */
    0x48, 0x01, 0x44, 0x24, 40,   /*    add %rax, done */
    0x48, 0x29, 0x04, 0x24,       /*    sub %rax, first_size */
    0x75, 17,                     /*    jne 2f */
    0x48, 0x8b, 0x74, 0x24, 8,    /*    mov second_step[0], %rsi */
    0x48, 0x8b, 0x54, 0x24, 16,   /*    mov second_step[1], %rdx */
    0x48, 0x8b, 0x44, 0x24, 24,   /*    mov number, %rax */
    0xeb, (uint8_t)-35,           /*    jmp 1b */
    0x48, 0x83, 0xc4, 40,         /* 2: add $40, %rsp */
    0x58, 0x5e, 0x5a,             /*    pop %rax; pop %rsi; pop %rdx */
    0x41, 0x5a, 0x41, 0x58, 0x9d, /*    pop %r10; pop %r8; popf */
    0x59, 0x5c, 0xff, 0xe1,       /*    pop %rcx; pop %rsp; jmp *%rcx, which any call spoils */
};
// clang-format on

/* At the stack pointer, while that stub runs. */
struct finishing_frame {
    uint64_t first_size, second_step[2], number, own_number, done;
    uint64_t rsi, rdx, r10, r8, flags, rip, rsp; /* of the program's own call */
};

struct lp_context {
    pid_t tid;
    struct user_regs_struct registers;
    uint64_t mask;
    struct iovec vectors;
    int vector_set;
    uint64_t stub, frame;
    uint64_t text; /* the room above the frame */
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

/* One whose rest has met an end or an error is leaving no call that could go on. */
static bool read_own_registers(pid_t tid, uint64_t room, struct user_regs_struct *r) {
    struct finishing_frame frame;
    if (ptrace(PTRACE_GETREGS, tid, NULL, r) != 0) return false;
    if (r->rip != room + LP_STUB_SIZE + SYSCALL_SIZE || !is_leaving_call(r) ||
        !lp_fetch(tid, r->rsp, &frame, sizeof frame))
        return true;
    long result = (long)r->rax;
    r->orig_rax = result > 0 || result == -EINTR || will_restart(r) ? frame.own_number : UINT64_MAX;
    r->rax = frame.done + (uint64_t)LP_MAX(result, 0);
    r->rsi = frame.rsi;
    r->rdx = frame.rdx;
    r->r10 = frame.r10;
    r->r8 = frame.r8;
    r->eflags = frame.flags;
    r->rip = r->rcx = frame.rip;
    r->rsp = frame.rsp;
    return true;
}

bool lp_machine_position(pid_t tid, uint64_t room, struct lp_position *position) {
    struct user_regs_struct r;
    if (!read_own_registers(tid, room, &r)) return false;
    *position = (struct lp_position){r.rip,
                                     r.rsp,
                                     {is_leaving_call(&r) ? (long)r.orig_rax : -1,
                                      {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                                      (long)r.rax},
                                     will_restart(&r) ? (long)r.orig_rax : -1,
                                     {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                      r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip}};
    return true;
}

/* A signal's handler still makes a repeated call fail. */
void lp_machine_repeat(pid_t tid, bool repeat) {
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax),
           repeat ? -(long)RESTART_NO_HANDLER : -(long)EINTR);
}

static bool place_finishing_stub(pid_t tid, uint64_t address) {
    for (size_t at = 0; at < sizeof finishing_stub; at += 8) {
        uint64_t word;
        memcpy(&word, finishing_stub + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, tid, address + at, word) != 0) return false;
    }
    return true;
}

/* The thread is left as if it had been stopped in the first step. So a signal's handler ends the
 * transfer, as it would have. */
bool lp_machine_finish(pid_t tid, uint64_t room, const struct lp_rest *rest) {
    struct user_regs_struct r;
    if (!read_own_registers(tid, room, &r)) return false;
    struct finishing_frame frame = {rest->first_size,
                                    {rest->steps[1][0], rest->steps[1][1]},
                                    (uint64_t)rest->number,
                                    r.orig_rax,
                                    rest->done,
                                    .rsi = r.rsi,
                                    r.rdx,
                                    r.r10,
                                    r.r8,
                                    r.eflags,
                                    r.rip,
                                    r.rsp};
    r.rip = r.rcx = room + LP_STUB_SIZE + SYSCALL_SIZE;
    r.rsp = (rest->stack - sizeof frame) & -UINT64_C(16);
    r.orig_rax = (uint64_t)rest->number;
    r.rax = (uint64_t)-RESTART_NO_HANDLER;
    r.rsi = rest->steps[0][0];
    r.rdx = rest->steps[0][1];
    r.r10 = rest->fourth;
    r.r8 = 0;                                  /* no address */
    ptrace(PTRACE_PEEKDATA, tid, r.rsp, NULL); /* may extend the main stack */
    return place_finishing_stub(tid, room + LP_STUB_SIZE) &&
           lp_store(tid, r.rsp, &frame, sizeof frame) && ptrace(PTRACE_SETREGS, tid, NULL, &r) == 0;
}

bool lp_machine_is_saved_pc(const uint64_t *words) {
    return (uint16_t)words[REG_CSGSFS - REG_RIP] == USER_CODE_SEGMENT;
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

/* The kernel does, for the restart, and forgets it at a sigreturn. */
static bool keeps_deadline(const struct user_regs_struct *r) {
    return will_restart(r) && (long)r->rax == -RESTART_BLOCK &&
           (r->orig_rax != SYS_poll || (int)r->rdx >= 0);
}

static ucontext_t frame_of(const struct lp_context *context, uint64_t vectors) {
    struct user_regs_struct r = context->registers;
    if (keeps_deadline(&r)) {
        r.rax = (uint64_t)-EINTR;
    } else if (will_restart(&r)) { /* no one will do it after a sigreturn */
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
    context->text = place - TEXT_ROOM;
    context->frame = (context->text - sizeof frame) & -UINT64_C(16);
    ptrace(PTRACE_PEEKDATA, context->tid, context->frame - 8, NULL); /* may extend the main stack */
    bool stored = lp_store(context->tid, place, vectors, size) &&
                  lp_store(context->tid, context->frame, &frame, sizeof frame) &&
                  lp_store(context->tid, context->frame - 8, &context->stub, 8);
    free(vectors);
    return stored;
}

struct lp_context *lp_context_save(pid_t tid, uint64_t stub) {
    struct lp_context *context = lp_alloc(sizeof *context);
    *context = (struct lp_context){.tid = tid, .stub = stub};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &context->registers) == 0 &&
        ptrace(PTRACE_GETSIGMASK, tid, sizeof context->mask, &context->mask) == 0 &&
        save_vectors(context) && store_frame(context))
        return context;
    lp_context_free(context);
    return NULL;
}

uint64_t lp_context_text(struct lp_context *context, const char *text) {
    size_t size = strlen(text) + 1;
    return size <= TEXT_ROOM && lp_store(context->tid, context->text, text, size) ? context->text
                                                                                  : 0;
}

/* The program's handlers wait until its thread is its own again. A fault that is blocked would
 * reset its handler. */
static uint64_t mask_for_call(void) {
    static const int open[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE,
                               SIGTRAP, SIGSYS, SIGURG, SETXID_SIGNAL};
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < LP_COUNT(open); i++) mask &= ~(UINT64_C(1) << (open[i] - 1));
    return mask;
}

bool lp_context_call(struct lp_context *context, uint64_t function, const uint64_t arguments[3]) {
    struct user_regs_struct r = context->registers;
    uint64_t mask = mask_for_call();
    r.rip = function;
    r.rsp = context->frame - 8;
    r.rdi = arguments[0];
    r.rsi = arguments[1];
    r.rdx = arguments[2];
    r.rax = 0;
    r.orig_rax = UINT64_MAX;
    r.eflags &= ~(uint64_t)DIRECTION_FLAG;
    return ptrace(PTRACE_SETREGS, context->tid, NULL, &r) == 0 &&
           ptrace(PTRACE_SETSIGMASK, context->tid, sizeof mask, &mask) == 0;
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

void lp_context_free(struct lp_context *context) {
    free(context->vectors.iov_base);
    free(context);
}

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"

const bool lp_machine_is_supported = false;
const uint8_t lp_machine_stub[LP_STUB_SIZE];

bool lp_machine_is_saved_pc(const uint64_t *words) {
    abort();
}

bool lp_machine_position(pid_t tid, uint64_t room, struct lp_position *position) {
    abort();
}
void lp_machine_repeat(pid_t tid, bool repeat) {
    abort();
}
bool lp_machine_finish(pid_t tid, uint64_t room, const struct lp_rest *rest) {
    abort();
}
struct lp_context *lp_context_save(pid_t tid, uint64_t stub) {
    abort();
}
uint64_t lp_context_text(struct lp_context *context, const char *text) {
    abort();
}
bool lp_context_call(struct lp_context *context, uint64_t function, const uint64_t arguments[3]) {
    abort();
}
bool lp_context_has_returned(const struct lp_context *context, uint64_t *result) {
    abort();
}
bool lp_context_restore(const struct lp_context *context) {
    abort();
}
void lp_context_free(struct lp_context *context) {
    abort();
}

#endif
