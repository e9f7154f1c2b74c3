/* patch.h: the only writes to the program's code and to its read-only data.
 *
 * For the constructor and the loader's notifications, when no thread is running the code.
 * An attachment defers them, and leaves them to the launcher.
 */
#ifndef LP_PRELOAD_LOADER_PATCH_H
#define LP_PRELOAD_LOADER_PATCH_H

#include "preload/core/guest.h"
#include "src/arch/code.h"
#include "src/wire/attach.h"

struct lp_patch {
    struct lp_code function; /* empty to skip */
    uint64_t handler;
    uint64_t original;    /* out: calls the function past the patch; 0 if declined */
    const char *declined; /* out */
    struct lp_site site;
    struct lp_edit *edit; /* receives the jump, for the launcher to undo; may be NULL */
    const void *context;  /* if not NULL, the handler's sixth argument; it then gets no tag */
    const struct lp_code_gate *gate; /* for an allocator; may be NULL */
};

/* Builds the stubs and trampolines for functions of one object. Each handler gets `tag` ORed into
 * its first argument. Returns their page, or NULL. */
void *lp_patch_prepare(struct lp_patch *patches, size_t count, uint64_t tag);

/* Writes the jumps. The caller first makes its handlers ready for them. */
void lp_patch_apply(struct lp_patch *patches, size_t count, void *page);

/* Whether the function now starts with the jump. For the first patch of a page. */
bool lp_patch_stands(const struct lp_patch *patch, const void *page);

void lp_patch_free(void *page);

/* Declines all patches from now on, without a system call. Any thread. */
void lp_patch_forbid(void);

/* While deferred, a jump is only noted in its edit. */
void lp_patch_defer(bool deferred);
bool lp_patch_is_deferred(void);

/* Redirects a function that only returns. */
bool lp_patch_empty(uint64_t address, lp_function *handler, struct lp_edit *edit);

/* Makes read-only data writable, or read-only again. */
bool lp_patch_unprotect(const void *start, size_t size, bool writable);

#endif
