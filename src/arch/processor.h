/* processor.h: the facts and the few instructions that differ between processors.
 *
 * x86_64.h and aarch64.h each define all of these. Everything is safe in the target.
 *
 *   LP_SP, LP_PC, LP_REGISTERS  Registers, as DWARF numbers them. The pc is the last.
 *   LP_DWARF_REGISTERS          How many of those an unwind table may mention.
 *   LP_RETURN_COLUMN            The one in which it gives the return address.
 *   LP_KEPT_BY_CALLEE           A list of those that a call preserves.
 *   LP_PUSHED_WORDS             How many words at the top of any frame may be saved registers.
 *   LP_ADDRESS_BITS             Of the addresses that a program gets.
 *   LP_JUMP_REACH               Bytes that a patch's jump surely spans.
 *   LP_ADDRESS_SLOT             The relocation that puts a symbol's address in a slot.
 *   LP_AUDIT_ARCH               The processor's name in a seccomp filter.
 *   LP_MUSL_MODULES             From the thread pointer to musl's table of thread-local data.
 *   LP_LUAJIT_PC                The register in which LuaJIT's interpreter has its pc.
 *   LP_LUAJIT_SAVED_PC(gc64)    Where it saves that in its C frame.
 *   LP_LUAJIT_FRAME_SIZE        The size of that frame.
 *   LP_LUAJIT_CODE_UNIT         The bytes in which LuaJIT counts machine code.
 *   LP_LUAJIT_NAMES_TRACE       Whether a trace stores its number as the VM's state, and not 0.
 *
 * These define functions in assembly:
 *
 *   LP_ENTRY_WITH_CALLER(name, handler)  Calls `handler`, whose fifth argument then points to the
 *                                        registers of LP_KEPT_BY_CALLEE and the return address.
 *   LP_DEFINE_CALL_ON                    lp_call_on, which preload/core/aside.c declares.
 *   LP_DEFINE_RETURN_BY_JUMP(name)       Returns its argument, by a jump where that is allowed.
 */
#ifndef LP_ARCH_PROCESSOR_H
#define LP_ARCH_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

/* Thread-local data lies at a fixed distance from it. */
static inline uint64_t lp_thread_pointer(void);

static inline const void *lp_stack_pointer(void) __attribute__((always_inline));

/* A system call that passes no wrapper, ours or a sanitizer's. An error is its negative number. A
 * fifth and a sixth argument are 0. */
static inline long lp_bare_syscall(long number, long a, long b, long c, long d);

static inline void lp_prefetch_to_write(const void *place) __attribute__((always_inline));

/* A saved return address, without the signature that pointer authentication gives it. It may come
 * from another process. */
static inline uint64_t lp_unsigned_address(uint64_t address);

/* Whether this process's allocator may put tags in the top byte of pointers. It may ask the kernel.
 */
static inline bool lp_pointers_are_tagged(void);

#ifdef __x86_64__
#include "src/arch/x86_64.h"
#else
#include "src/arch/aarch64.h"
#endif

#define LP_KEPT_COUNT sizeof((const uint8_t[]){LP_KEPT_BY_CALLEE})

#endif
