#include "cli/attach/edits.h"

#include <string.h>
#include <unistd.h>

#include "cli/attach/objects.h"
#include "src/base/map.h"

#define STACK_WORDS 4096        /* of each thread, searched for a signal frame */
#define LARGEST_DATA (16 << 20) /* slots come first in an object's data */

bool lp_edits_read(struct lp_edits *edits, int memory, uint64_t control) {
    struct lp_control *head = &edits->control;
    *edits = (struct lp_edits){{0}};
    if (pread(memory, head, sizeof *head, (off_t)control) != sizeof *head ||
        head->version != LP_WIRE_VERSION || head->edit_count > LP_MAX_EDITS ||
        head->redirect_count > LP_MAX_REDIRECTS)
        return false;
    size_t size = head->edit_count * sizeof(struct lp_edit), count = 0;
    LP_AT(edits->all, head->edit_count);
    if (pread(memory, edits->all.items, size, (off_t)head->edits) != (ssize_t)size) return false;
    LP_EACH (edit, edits->all)
        if (edit->size && edit->size <= 8) edits->all.items[count++] = *edit;
    edits->all.count = count;
    return true;
}

bool lp_edits_stand(const struct lp_edits *edits, int memory) {
    LP_EACH (edit, edits->all) {
        uint64_t value = 0;
        if (pread(memory, &value, edit->size, (off_t)edit->address) > 0 && value == edit->after)
            return true;
    }
    return false;
}

static void add_bindings_in(struct lp_edits *edits, int memory, const struct lp_mapping *data,
                            const struct lp_map *wrappers) {
    size_t size = LP_MIN(data->end - data->start, LARGEST_DATA);
    uint64_t *words = lp_alloc(size);
    ssize_t got = pread(memory, words, size, (off_t)data->start);
    for (ssize_t i = 0; i < got / 8; i++) {
        uint32_t number = lp_map_get(wrappers, words[i]);
        if (number)
            *LP_APPEND(edits->all) =
                (struct lp_edit){data->start + 8 * (uint64_t)i,
                                 edits->control.redirects[number - 1].real, words[i], 8};
    }
    free(words);
}

/* Slots lie in an object's writable data, or in the part before it that the loader has protected.
 */
void lp_edits_add_bindings(struct lp_edits *edits, int memory, const struct lp_maps *maps) {
    struct lp_map wrappers = {0};
    const struct lp_mapping *code = NULL;
    for (uint32_t i = 0; i < edits->control.redirect_count; i++)
        lp_map_put(&wrappers, edits->control.redirects[i].wrapper, i + 1);
    for (size_t i = 0; wrappers.count && i < maps->all.count; i++) {
        const struct lp_mapping *mapping = &maps->all.items[i];
        if (lp_mapping_starts_code(maps, mapping) && !strstr(mapping->path, LP_LIBRARY_STEM))
            code = mapping;
        if (!code || !lp_mapping_same_file(mapping, code) || mapping->rights[0] != 'r' ||
            mapping->rights[2] == 'x')
            continue;
        bool is_last_read_only = i + 1 == maps->all.count || mapping[1].rights[1] == 'w' ||
                                 !lp_mapping_same_file(mapping + 1, code);
        if (mapping->rights[1] == 'w' || is_last_read_only)
            add_bindings_in(edits, memory, mapping, &wrappers);
    }
    lp_map_free(&wrappers);
}

static bool is_displaced(const lp_ranges *insides, struct lp_range bounds, uint64_t address) {
    return lp_range_has(bounds, address) && lp_ranges_have(insides, address);
}

/* A signal's handler returns to where the thread stood, which is then on its stack. */
static bool is_in_the_way(const struct lp_edits *edits, const struct lp_halt *halt, int memory) {
    static uint64_t stack[STACK_WORDS];
    lp_ranges insides = {0};
    struct lp_range bounds = {UINT64_MAX, 0};
    bool found = false;
    LP_EACH (edit, edits->all) {
        if (!edit->displaced) continue;
        *LP_APPEND(insides) = (struct lp_range){edit->address + 1, edit->address + edit->displaced};
        bounds = (struct lp_range){LP_MIN(bounds.start, edit->address),
                                   LP_MAX(bounds.end, edit->address + edit->displaced)};
    }
    LP_EACH (thread, halt->threads) {
        if (thread->stop == LP_STOP_GONE) continue;
        ssize_t size =
            pread(memory, stack, sizeof stack, (off_t)(thread->position.sp & -UINT64_C(8)));
        found |= is_displaced(&insides, bounds, thread->position.pc);
        for (ssize_t i = 0; i + LP_SAVED_PC_WORDS <= size / 8; i++)
            found |= is_displaced(&insides, bounds, stack[i]) && lp_machine_is_saved_pc(stack + i);
    }
    free(insides.items);
    return found;
}

/* A thread that is spared may wake at any time. So code comes first, before it can get that far. */
static void exchange(const struct lp_edits *edits, const struct lp_halt *halt, bool undo) {
    for (int is_code = 1; is_code >= 0; is_code--)
        LP_EACH (edit, edits->all)
            if ((edit->displaced > 0) == is_code)
                lp_halt_exchange(halt, edit->address, edit->size, undo ? edit->after : edit->before,
                                 undo ? edit->before : edit->after);
}

bool lp_edits_make(const struct lp_edits *edits, const struct lp_halt *halt, int memory) {
    if (is_in_the_way(edits, halt, memory) || !lp_halt_holds(halt)) return false;
    exchange(edits, halt, false);
    return true;
}

void lp_edits_undo(const struct lp_edits *edits, const struct lp_halt *halt) {
    exchange(edits, halt, true);
}
