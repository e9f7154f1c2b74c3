/* code.h: reads and writes machine code, in buffers. One file for each processor implements it.
 * Nothing here changes a running program, and all of it is safe in the target. */
#ifndef LP_ARCH_CODE_H
#define LP_ARCH_CODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LP_CODE_MAX 64 /* no function here writes more to `out` */

/* Some reasons why a function is not patched. */
#define LP_CODE_NOT_FOUND "its code was not found"
#define LP_CODE_FORBIDDEN "the system forbids writing to code"

/* A function's bytes, and the address at which they run. */
struct lp_code {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

/* The bytes that a jump may replace: `length` of them, from `offset`. */
struct lp_site {
    size_t offset, length;
};

/* The length of the instruction at `bytes` if it is on the short list that may be moved, else 0. */
size_t lp_code_movable(const uint8_t *bytes, size_t size);

/* Writes code for address `to` that does what the site's bytes do and then goes on in the
 * function. Returns NULL, or why the function must be left alone. */
const char *lp_code_move_entry(struct lp_code function, uint64_t to, uint8_t *out,
                               struct lp_site *site);

/* The site in a function that only returns. Returns NULL, or why there is none. */
const char *lp_code_empty_site(struct lp_code function, struct lp_site *site);

/* Writes code that ORs `tag` into the first argument and jumps to `handler`. */
void lp_code_stub(uint64_t tag, uint64_t handler, uint8_t *out);

/* The same, but it sets the sixth argument to `context`. */
void lp_code_context_stub(uint64_t context, uint64_t handler, uint8_t *out);

/* Code for the entry of a Lua allocator. A call goes to the stub if the filter's byte for its block
 * is not 0, or if it grows the block by the thread's countdown or more. Otherwise the growth is
 * taken from the countdown, and the call goes on after the gate. */
struct lp_code_gate {
    uint64_t filter; /* its byte is at (block >> shift & mask) */
    uint8_t shift;
    uint32_t mask; /* one less than a power of two */
    /* 64 bits, at this distance from the thread pointer; or with a `module`, from where musl's
     * table of the thread has that one's data. With neither, all growth goes to the stub. */
    int32_t countdown;
    uint16_t module;
};

/* `out` has LP_CODE_MAX bytes with the stub, then as many for the gate, which is entered at their
 * start and left at their end. */
void lp_code_write_gate(const struct lp_code_gate *gate, uint8_t *out);

/* Whether the code only jumps through a slot that the loader fills. */
bool lp_code_is_import_stub(struct lp_code function);

/* Writes the jump for a site at `from`, and returns its length, or 0 if `to` is out of reach. */
size_t lp_code_jump(uint64_t from, uint64_t to, uint8_t *out);

/* The target of the next possible jump or call at or after *offset, or 0. Advances *offset. */
uint64_t lp_code_next_branch(struct lp_code function, size_t *offset);

/* The entries to LuaJIT's interpreter, lj_vm_call and lj_vm_resume, by the frame that each makes.
 */
enum lp_vm_entry { LP_VM_CALL = 1, LP_VM_RESUME = 5 };

/* Whether `function` starts as that entry does. */
bool lp_code_is_vm_entry(struct lp_code function, enum lp_vm_entry entry);

/* Whether the code makes a system call of its own, soon after it has loaded this number. */
bool lp_code_may_make_call(struct lp_code code, uint32_t number);

/* The flag of mprotect with which this machine checks landing pads on a page; 0 if it has none. */
int lp_code_guard(void);

#endif
