/* none.c: processors whose code is not patched. Interposition alone serves them. */
#include "src/arch/code.h"

const char *const lp_code_unsupported = "code is only patched on x86-64";

size_t lp_code_movable(const uint8_t *bytes, size_t size) {
    (void)bytes, (void)size;
    return 0;
}

const char *lp_code_move_entry(struct lp_code function, uint64_t to, uint8_t *out,
                               struct lp_site *site) {
    (void)function, (void)to, (void)out, (void)site;
    return lp_code_unsupported;
}

const char *lp_code_empty_site(struct lp_code function, struct lp_site *site) {
    (void)function, (void)site;
    return lp_code_unsupported;
}

void lp_code_stub(uint64_t tag, uint64_t handler, uint8_t *out) {
    (void)tag, (void)handler, (void)out;
}

void lp_code_context_stub(uint64_t context, uint64_t handler, uint8_t *out) {
    (void)context, (void)handler, (void)out;
}

void lp_code_write_gate(const struct lp_code_gate *gate, uint8_t *out) {
    (void)gate, (void)out;
}

bool lp_code_is_import_stub(struct lp_code function) {
    (void)function;
    return false;
}

size_t lp_code_jump(uint64_t from, uint64_t to, uint8_t *out) {
    (void)from, (void)to, (void)out;
    return 0;
}

uint64_t lp_code_next_branch(struct lp_code function, size_t *offset) {
    (void)function, (void)offset;
    return 0;
}

bool lp_code_is_vm_entry(struct lp_code function, enum lp_vm_entry entry) {
    (void)function, (void)entry;
    return false;
}
