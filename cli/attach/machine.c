/* machine.c: the part of machine.h that is the same on every processor. */
#include "cli/attach/machine.h"

#include <signal.h>
#include <string.h>

#include "cli/attach/context.h"
#include "src/base/alloc.h"

bool lp_store_code(pid_t tid, uint64_t address, const void *code, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word;
        memcpy(&word, (const char *)code + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, tid, address + at, word) != 0) return false;
    }
    return true;
}

uint64_t lp_context_text(struct lp_context *context, const char *text) {
    size_t size = strlen(text) + 1;
    bool is_stored = size <= LP_TEXT_ROOM && lp_store(context->tid, context->text, text, size);
    return is_stored ? context->text : 0;
}

void lp_context_free(struct lp_context *context) {
    free(context->vectors.iov_base);
    free(context);
}

/* A fault that is blocked would reset its handler. */
bool lp_block_for_call(const struct lp_context *context) {
    const int open[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE,
                        SIGTRAP, SIGSYS, SIGURG, context->libc_signal};
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < LP_COUNT(open); i++) mask &= ~(UINT64_C(1) << (open[i] - 1));
    return ptrace(PTRACE_SETSIGMASK, context->tid, sizeof mask, &mask) == 0;
}
