#include "preload/loader/edits.h"

static struct lp_control *control; /* NULL until the first attachment */

void lp_edits_begin(struct lp_control *shared) {
    control = shared;
    control->edit_count = LP_EDIT_POINTERS;
    control->redirect_count = 0;
}

bool lp_edits_are_listed(void) {
    return control;
}

struct lp_edit *lp_edits_jump(size_t place) {
    return control ? &control->edits[place] : NULL;
}

void lp_edits_add_pointer(const void *slot, uint64_t before, uint64_t after) {
    if (control->edit_count < LP_MAX_EDITS)
        control->edits[control->edit_count++] =
            (struct lp_edit){(uint64_t)slot, before, after, 8, 0};
}

void lp_edits_add_redirect(uint64_t real, uint64_t wrapper) {
    if (control->redirect_count < LP_MAX_REDIRECTS)
        control->redirects[control->redirect_count++] = (struct lp_redirect){real, wrapper};
}
