/* machine_aarch64.c: see machine.h.
 *
 * This kernel settles a system call before it stops the thread. It forgets the call's number, and
 * either winds the thread back to the instruction `svc` or leaves it just after, with the result in
 * place of the first argument. So the call is told by the code around the pc, and by x8.
 */
#include "cli/attach/machine.h"

#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/attach/context.h"
#include "cli/process/procfs.h"
#include "src/arch/aarch64_decode.h"

#define RESTARTS (-512) /* stands for the result of a call that will be made again */
#define NUMBER 8        /* the register that has a call's */
#define BRANCH_TYPE 0xc00
#define SIGNAL_FRAME_REACH 16384 /* below the stack pointer */
#define LOOK_BACK 12             /* instructions, in which a call's number is looked for */
#define SET_NUMBER(number) (0xd2800008 | (number) << 5) /* mov x8 */

/* Older headers lack these. */
enum { GET_SYSCALL_INFO = 0x420e, INFO_OF_SECCOMP = 3, EVENT_STOP = 128 };
enum { SET_SVE = 0x405, SET_STREAMING = 0x40b, SET_MATRIX, SET_SHADOW_STACK = 0x410 };

#define STUB_RAISING 20 /* its last call but one */
#define STUB_RAISED 24
// clang-format off
static const uint32_t returning_stub[LP_STUB_SIZE / 4] = {
    0xaa0003e2,                               /* mov x2, x0 */
    SET_NUMBER(SYS_gettid), LP_A64_SVC,
    0xd2800001 | SIGURG << 5,                 /* mov x1, SIGURG */
    SET_NUMBER(SYS_tkill), LP_A64_SVC,
    SET_NUMBER(SYS_rt_sigreturn), LP_A64_SVC,
};

/* Takes one struct lp_rest_step after another. A system call spoils no register, so it leaves
 * through a signal frame, which restores them all. */
enum { FRAME = 19, CURSOR, DONE };
#define STEP_CALL (LP_STUB_SIZE + 16) /* its system call, in the spare code */
static const uint32_t finishing_stub[(LP_SPARE_CODE_SIZE - LP_STUB_SIZE) / 4] = {
    0xf8408688,             /* 1: ldr x8, [x20], 8 */
    0xa8c10680,             /*    ldp x0, x1, [x20], 16 */
    0xa8c10e82,             /*    ldp x2, x3, [x20], 16 */
    0xa8c11684,             /*    ldp x4, x5, [x20], 16 */
    LP_A64_SVC,
    0xf100001f, 0x540000cd, /*    cmp x0, 0; b.le 2f */
    0xa8c10a81,             /*    ldp x1 (counted), x2 (whole), [x20], 16 */
    0x8a000021, 0x8b0102b5, /*    and x1, x1, x0; add x21, x21, x1 */
    0xeb00005f, 0x54fffea0, /*    cmp x2, x0; b.eq 1b */
    0xf9009e75,             /* 2: str x21, [x19, 312], which is the frame's x0 */
    0x9100027f,             /*    mov sp, x19 */
    SET_NUMBER(SYS_rt_sigreturn), LP_A64_SVC,
};
// clang-format on

const void *const lp_machine_stub = returning_stub;

/* Signal frames */

/* Records of further registers follow. Each starts with a mark and its size. */
struct signal_frame {
    uint8_t information[128];
    uint64_t flags, link;
    stack_t alternate_stack;
    uint64_t mask, unused[16], fault_address;
    struct user_regs_struct registers;
    uint64_t padding;
};

_Static_assert(offsetof(struct signal_frame, registers) == 312, "as the kernel has it");

#define RECORD_ROOM 4096
#define FLOATS_MARK 0x46508001
#define SVE_MARK 0x53564501

struct floats_record {
    uint32_t mark, size, status, control;
    uint8_t vectors[512];
};

struct sve_record {
    uint32_t mark, size;
    uint16_t length, unused[3];
};

/* What ptrace puts before the scalable vectors, and before the matrix. */
struct scalable_header {
    uint32_t size, most_size;
    uint16_t length, most_length, is_live, unused;
};

struct frame_with_records {
    struct signal_frame head;
    struct floats_record floats;
    uint8_t more[RECORD_ROOM - sizeof(struct floats_record)];
};

#define END_RECORD_SIZE 16 /* all zeros */
#define PLAIN_FRAME_SIZE (offsetof(struct frame_with_records, more) + END_RECORD_SIZE)

static bool get_set(pid_t tid, int set, void *out, size_t size) {
    return ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){out, size}) == 0;
}

static bool put_set(pid_t tid, int set, const void *values, size_t size) {
    return ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){(void *)values, size}) == 0;
}

static bool get_registers(pid_t tid, struct user_regs_struct *r) {
    return get_set(tid, NT_PRSTATUS, r, sizeof *r);
}

static bool put_registers(pid_t tid, const struct user_regs_struct *r) {
    return put_set(tid, NT_PRSTATUS, r, sizeof *r);
}

static bool get_mask(pid_t tid, uint64_t *mask) {
    return ptrace(PTRACE_GETSIGMASK, tid, sizeof *mask, mask) == 0;
}

static bool put_mask(pid_t tid, uint64_t mask) {
    return ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) == 0;
}

/* Flags that make no sense leave the alternate signal stack as it is. */
static bool make_frame(pid_t tid, const struct user_regs_struct *r,
                       struct frame_with_records *frame) {
    struct user_fpsimd_struct floats;
    *frame = (struct frame_with_records){
        .head = {.alternate_stack.ss_flags = SS_ONSTACK | SS_DISABLE, .registers = *r}};
    if (!get_mask(tid, &frame->head.mask) || !get_set(tid, NT_PRFPREG, &floats, sizeof floats))
        return false;
    frame->floats =
        (struct floats_record){FLOATS_MARK, sizeof frame->floats, floats.fpsr, floats.fpcr};
    memcpy(frame->floats.vectors, floats.vregs, sizeof frame->floats.vectors);
    return true;
}

/* System calls */

static bool is_call_at(pid_t tid, uint64_t address) {
    uint32_t word;
    return lp_fetch(tid, address, &word, sizeof word) && word == LP_A64_SVC;
}

/* The thread may have jumped to the instruction after a call that it did not make. */
static bool follows_own_call(pid_t tid, const struct user_regs_struct *r) {
    uint32_t code[LOOK_BACK];
    if (!lp_fetch(tid, r->pc - sizeof code, code, sizeof code) || code[LOOK_BACK - 1] != LP_A64_SVC)
        return false;
    for (size_t i = LOOK_BACK - 1; i-- && code[i] != LP_A64_SVC && !lp_a64_is_indirect(code[i]);)
        if (lp_a64_sets_constant(code[i]) && lp_a64_destination(code[i]) == NUMBER)
            return lp_a64_constant(code[i]) == r->regs[NUMBER];
    return true;
}

/* A handler that has just returned leaves the same registers as the call that it interrupted. Its
 * frame still lies below `top`, which is the stack pointer or the top of the alternate stack. */
static bool is_back_from_handler(pid_t tid, const struct user_regs_struct *r, uint64_t top) {
    static uint8_t below[SIGNAL_FRAME_REACH];
    size_t size = sizeof below, wanted = offsetof(struct user_regs_struct, pstate);
    while (size >= wanted && !lp_fetch(tid, top - size, below, size)) size -= size / 4;
    return size >= wanted && memmem(below, size, r, wanted);
}

/* Of the thread's last call. The kernel still has it, but tells it only at some kinds of stop. It
 * knows the kind from the stop's signal, which a tracer may set. */
static bool find_first_argument(pid_t tid, uint64_t *argument) {
    struct {
        uint8_t kind;
        uint64_t pc, sp, number, arguments[6];
    } call = {0};
    siginfo_t own, other = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &own) != 0 ||
        ptrace(PTRACE_SETSIGINFO, tid, NULL, &other) != 0)
        return false;
    syscall(SYS_ptrace, GET_SYSCALL_INFO, tid, sizeof call, &call);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &own);
    *argument = call.arguments[0];
    return call.kind == INFO_OF_SECCOMP;
}

/* Only a call that a stop may have cut short counts as being left. */
static struct lp_syscall call_of(pid_t tid, const struct user_regs_struct *r) {
    struct lp_syscall call = {(int)r->regs[NUMBER], .result = (long)r->regs[0]};
    memcpy(call.arguments, r->regs, sizeof call.arguments);
    if (is_call_at(tid, r->pc))
        call.result = RESTARTS;
    else if ((call.result <= 0 && call.result != -EINTR) || !follows_own_call(tid, r) ||
             is_back_from_handler(tid, r, r->sp) || !find_first_argument(tid, &call.arguments[0]))
        call.number = -1;
    return call;
}

/* Turns the registers and the call of a thread in the finishing stub into its own. */
static void see_through_stub(pid_t tid, uint64_t room, struct user_regs_struct *r,
                             struct lp_syscall *call) {
    struct signal_frame frame;
    uint64_t counted;
    if (r->pc - (room + STEP_CALL) > LP_A64_SIZE || call->number < 0 ||
        !lp_fetch(tid, r->regs[FRAME], &frame, sizeof frame) ||
        !lp_fetch(tid, r->regs[CURSOR], &counted, sizeof counted))
        return;
    call->result = (long)(r->regs[DONE] + ((uint64_t)LP_MAX(call->result, 0) & counted));
    *r = frame.registers;
    call->number = (int)r->regs[NUMBER];
    memcpy(call->arguments, r->regs, sizeof call->arguments);
}

bool lp_machine_position(pid_t tid, uint64_t room, struct lp_position *position) {
    struct user_regs_struct r;
    if (!get_registers(tid, &r)) return false;
    struct lp_syscall call = call_of(tid, &r);
    bool goes_on = call.number >= 0 && call.result == RESTARTS;
    see_through_stub(tid, room, &r, &call);
    *position = (struct lp_position){r.pc, r.sp, call, goes_on ? call.number : -1};
    memcpy(position->unwind, &r, sizeof position->unwind);
    position->unwind[LP_RETURN_COLUMN] = lp_unsigned_address(r.regs[LP_RETURN_COLUMN]);
    return true;
}

/* Setting the mask ends one that the call had set for its own duration. A signal that only such a
 * mask lets in then waits for the new call. */
void lp_machine_repeat(pid_t tid, const struct lp_syscall *call, bool repeat) {
    struct user_regs_struct r;
    uint64_t mask;
    if (!get_registers(tid, &r)) return;
    r.regs[0] = repeat ? call->arguments[0] : (uint64_t)-EINTR;
    r.pc = repeat ? r.pc - LP_A64_SIZE : r.pc + LP_A64_SIZE;
    if (put_registers(tid, &r) && repeat && get_mask(tid, &mask)) put_mask(tid, mask);
}

/* The thread is left about to make the first step. Until the stub ends, the frame's x0 keeps the
 * first argument of the program's call. */
bool lp_machine_finish(pid_t tid, uint64_t room, struct lp_syscall call,
                       const struct lp_rest *rest) {
    struct user_regs_struct r;
    struct frame_with_records frame;
    if (lp_machine_obstacle(tid) || !get_registers(tid, &r)) return false;
    see_through_stub(tid, room, &r, &call);
    r.regs[0] = call.arguments[0];
    if (!make_frame(tid, &r, &frame)) return false;
    size_t size = rest->count * sizeof *rest->steps;
    r.regs[FRAME] = rest->stack - PLAIN_FRAME_SIZE;
    r.sp = (r.regs[FRAME] - size) & -UINT64_C(16);
    r.regs[CURSOR] = r.sp + offsetof(struct lp_rest_step, counted);
    r.regs[DONE] = rest->done;
    r.regs[NUMBER] = rest->steps[0].number;
    memcpy(r.regs, rest->steps[0].arguments, sizeof rest->steps[0].arguments);
    r.pc = room + STEP_CALL;
    return lp_store_code(tid, room + LP_STUB_SIZE, finishing_stub, sizeof finishing_stub) &&
           lp_store_on_stack(tid, r.sp, rest->steps, size) &&
           lp_store(tid, r.regs[FRAME], &frame, PLAIN_FRAME_SIZE) && put_registers(tid, &r);
}

/* Letting go */

static bool has_pending_signal(pid_t tid) {
    struct __ptrace_peeksiginfo_args own = {.nr = 1}, shared = {0, PTRACE_PEEKSIGINFO_SHARED, 1};
    siginfo_t first;
    return ptrace(PTRACE_PEEKSIGINFO, tid, &own, &first) > 0 ||
           ptrace(PTRACE_PEEKSIGINFO, tid, &shared, &first) > 0;
}

static bool will_run_handler(pid_t tid, int signal, uint64_t mask) {
    if (!signal && !has_pending_signal(tid)) return false;
    uint64_t due = (lp_status_signals(tid, "SigPnd") | lp_status_signals(tid, "ShdPnd")) & ~mask;
    if (signal) due |= UINT64_C(1) << (signal - 1);
    return due & lp_status_signals(tid, "SigCgt");
}

/* A thread that stands before its call would run a handler first, and then sleep on. So it enters
 * the call with signals blocked, which also puts `signal` back among those that are pending. */
int lp_machine_prepare_release(pid_t tid, int signal) {
    struct user_regs_struct r;
    uint64_t mask;
    int status = 0;
    if (signal == SIGSTOP || !get_registers(tid, &r) || !is_call_at(tid, r.pc) ||
        !get_mask(tid, &mask) || !will_run_handler(tid, signal, mask) || !put_mask(tid, UINT64_MAX))
        return signal;
    if (ptrace(PTRACE_SYSCALL, tid, NULL, signal) == 0 && waitpid(tid, &status, __WALL) == tid)
        signal = status >> 16 || WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    put_mask(tid, mask);
    return signal;
}

/* Unwinding */

/* A jump replaces one instruction, and no thread can stand inside that. */
bool lp_machine_is_saved_pc(const uint64_t *words) {
    (void)words;
    return false;
}

/* Neither the vDSO nor musl has an unwind rule for it. */
bool lp_machine_is_signal_return(struct lp_memory *memory, uint64_t pc) {
    return lp_peek(memory, pc, 8) == ((uint64_t)LP_A64_SVC << 32 | SET_NUMBER(SYS_rt_sigreturn));
}

/* Calls */

const char *lp_machine_obstacle(pid_t tid) {
    struct scalable_header header;
    uint64_t shadow_stack[3];
    if (get_set(tid, SET_SHADOW_STACK, shadow_stack, sizeof shadow_stack) && shadow_stack[0] & 1)
        return LP_HAS_SHADOW_STACK;
    if ((get_set(tid, SET_STREAMING, &header, sizeof header) && header.is_live & 1) ||
        (get_set(tid, SET_MATRIX, &header, sizeof header) && header.size > sizeof header))
        return "its thread is using the matrix registers of SME, which luaprof cannot save";
    return NULL;
}

/* Scalable vectors do not outlast a system call. */
static bool save_vectors(struct lp_context *context) {
    struct scalable_header header;
    bool is_scalable = !is_call_at(context->tid, context->registers.pc) &&
                       get_set(context->tid, SET_SVE, &header, sizeof header) && header.is_live & 1;
    size_t size = is_scalable ? header.size : sizeof(struct user_fpsimd_struct);
    context->vector_set = is_scalable ? SET_SVE : NT_PRFPREG;
    context->vectors = (struct iovec){lp_alloc(size), size};
    return get_set(context->tid, context->vector_set, context->vectors.iov_base, size);
}

/* Returns the frame's size, or 0 if the vectors are too long for it. There are 32 of them, and 17
 * predicates of an eighth of their length. */
static size_t add_scalable_vectors(const struct lp_context *context,
                                   struct frame_with_records *frame) {
    const struct scalable_header *header = context->vectors.iov_base;
    if (context->vector_set != SET_SVE) return PLAIN_FRAME_SIZE;
    size_t size = (size_t)header->length * 32 + (size_t)header->length / 8 * 17;
    struct sve_record record = {SVE_MARK, (uint32_t)(sizeof record + size + 15) & ~15u,
                                header->length};
    if (record.size + END_RECORD_SIZE > sizeof frame->more) return 0;
    memcpy(frame->more, &record, sizeof record);
    memcpy(frame->more + sizeof record, header + 1, size);
    return PLAIN_FRAME_SIZE + record.size;
}

/* Whether it slept in a call whose timeout counts from its start. The kernel then keeps the
 * deadline, for restart_syscall, and forgets it at a sigreturn. */
static bool keeps_deadline(pid_t tid, const struct user_regs_struct *r) {
    int number = (int)r->regs[NUMBER], operation = (int)r->regs[1];
    uint64_t last;
    bool is_relative =
        number == SYS_nanosleep ||
        (number == SYS_clock_nanosleep && !(operation & TIMER_ABSTIME)) ||
        (number == SYS_futex && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT && r->regs[3]);
    return is_call_at(tid, r->pc) &&
           (number == SYS_restart_syscall ||
            (is_relative && find_first_argument(tid, &last) && last == r->regs[0]));
}

static bool store_frame(struct lp_context *context) {
    struct user_regs_struct r = context->registers;
    struct frame_with_records frame;
    if (keeps_deadline(context->tid, &r)) {
        context->registers.regs[NUMBER] = SYS_restart_syscall;
        r.regs[0] = (uint64_t)-EINTR;
        r.pc += LP_A64_SIZE;
    }
    size_t size = make_frame(context->tid, &r, &frame) ? add_scalable_vectors(context, &frame) : 0;
    context->text = (r.sp - LP_RED_ZONE - LP_TEXT_ROOM) & -UINT64_C(16);
    context->frame = context->text - size;
    return size && lp_store_on_stack(context->tid, context->frame, &frame, size);
}

struct lp_context *lp_context_save(pid_t tid, uint64_t stub, int libc_signal) {
    struct lp_context *context = lp_alloc(sizeof *context);
    *context = (struct lp_context){.tid = tid, .stub = stub, .libc_signal = libc_signal};
    if (get_registers(tid, &context->registers) && get_mask(tid, &context->mask) &&
        save_vectors(context) && store_frame(context))
        return context;
    lp_context_free(context);
    return NULL;
}

/* A thread that has just jumped through a pointer would need a landing pad for that kind of jump.
 */
bool lp_context_call(struct lp_context *context, uint64_t function, const uint64_t arguments[3]) {
    struct user_regs_struct r = context->registers;
    r.pc = function;
    r.sp = context->frame;
    r.regs[LP_RETURN_COLUMN] = context->stub;
    r.pstate &= ~(uint64_t)BRANCH_TYPE;
    memcpy(r.regs, arguments, 3 * sizeof *arguments);
    return put_registers(context->tid, &r) && lp_block_for_call(context);
}

bool lp_context_has_returned(const struct lp_context *context, uint64_t *result) {
    struct user_regs_struct r;
    if (!get_registers(context->tid, &r) || r.pc != context->stub + STUB_RAISED) return false;
    *result = r.regs[2];
    return true;
}

/* Better than the stub's sigreturn, which forgets how much of a timed wait is left. */
bool lp_context_restore(const struct lp_context *context) {
    return put_set(context->tid, context->vector_set, context->vectors.iov_base,
                   context->vectors.iov_len) &&
           put_mask(context->tid, context->mask) &&
           put_registers(context->tid, &context->registers);
}

/* Handlers on an alternate stack */

#define STACK_STEP 4096 /* within which no mapping ends */
#define CONTEXT_REACH ((size_t)3 * STACK_STEP)

_Static_assert(LP_RED_ZONE + LP_TEXT_ROOM + sizeof(struct frame_with_records) + STACK_STEP <
                   CONTEXT_REACH,
               "it covers a context");

const bool lp_machine_mistakes_returns = true;

static bool run_to_stop(pid_t tid, int request, int signal, int *status) {
    return syscall(SYS_ptrace, request, tid, NULL, signal) == 0 &&
           waitpid(tid, status, __WALL) == tid;
}

/* Our own request to stop is still pending if a signal has stopped the thread first. */
static bool run_to_call_stop(pid_t tid, int signal, int *status) {
    bool has_stopped = run_to_stop(tid, PTRACE_SYSCALL, signal, status);
    if (has_stopped && *status >> 8 == (SIGTRAP | EVENT_STOP << 8))
        has_stopped = run_to_stop(tid, PTRACE_SYSCALL, 0, status);
    return has_stopped && *status >> 8 == SIGTRAP;
}

/* With all signals blocked, one that it was about to take is put back among those that are pending.
 * A stop within a call shows a false x7, so it ends in a plain one. */
static bool ask_for_alternate_stack(const struct lp_context *context, int *status, stack_t *out) {
    pid_t tid = context->tid;
    struct user_regs_struct r = context->registers;
    r.pc = context->stub + STUB_RAISING;
    r.sp = context->frame;
    r.pstate &= ~(uint64_t)BRANCH_TYPE;
    r.regs[NUMBER] = SYS_sigaltstack;
    r.regs[0] = 0;
    r.regs[1] = context->text;
    return put_registers(tid, &r) && put_mask(tid, UINT64_MAX) &&
           run_to_call_stop(tid, *status >> 16 ? 0 : WSTOPSIG(*status), status) &&
           run_to_call_stop(tid, 0, status) && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 &&
           run_to_stop(tid, PTRACE_CONT, 0, status) && get_registers(tid, &r) && !r.regs[0] &&
           lp_fetch(tid, context->text, out, sizeof *out);
}

/* Only the thread can ask where its alternate stack is. What our own frame has covered is put back:
 * the stack may be a fiber's, and the frame would later pass for a handler's. */
bool lp_machine_confirm_call(pid_t tid, uint64_t room, int *status) {
    uint8_t displaced[LP_STUB_SIZE], below[CONTEXT_REACH] = {0};
    struct user_regs_struct r;
    stack_t stack = {0};
    if (WSTOPSIG(*status) == SIGSTOP || lp_machine_obstacle(tid) || !get_registers(tid, &r) ||
        !lp_fetch(tid, room, displaced, sizeof displaced))
        return false;
    uint64_t bottom = (r.sp | (STACK_STEP - 1)) + 1 - sizeof below;
    for (size_t at = 0; at < sizeof below; at += STACK_STEP)
        lp_fetch(tid, bottom + at, below + at, STACK_STEP);
    struct lp_context *context = lp_context_save(tid, room, 0);
    if (!context) return false;
    bool is_told = lp_store_code(tid, room, returning_stub, sizeof returning_stub) &&
                   ask_for_alternate_stack(context, status, &stack);
    if (lp_context_restore(context)) {
        lp_store_code(tid, room, displaced, sizeof displaced);
        lp_store(tid, context->frame, below + (context->frame - bottom), r.sp - context->frame);
    }
    lp_context_free(context);
    return is_told &&
           !(stack.ss_size && is_back_from_handler(tid, &r, (uint64_t)stack.ss_sp + stack.ss_size));
}
