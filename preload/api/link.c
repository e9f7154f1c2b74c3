#include "preload/api/link.h"

#include "preload/api/calls.h"
#include "preload/core/thread.h"
#include "preload/loader/edits.h"
#include "preload/loader/patch.h"
#include "preload/lua/errors.h"

#define OWNER "luaprof"

static bool is_writable(const struct lp_elf *elf, uint64_t address) {
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            address - elf->bias - segment->p_vaddr < segment->p_memsz)
            return address % sizeof(void *) == 0;
    }
    return false;
}

/* What an object's notes say. Each source file leaves one, and all lead to the same pointer. */
struct noted {
    uint64_t address;
    uint32_t version; /* of the latest header among them */
};

/* A note's type is the header's version, and its content the distance to the pointer. */
static void search(const struct lp_elf *elf, const Elf64_Phdr *segment, struct noted *noted) {
    struct lp_code notes = lp_elf_bytes(elf, segment->p_vaddr, PF_R);
    uint64_t step = segment->p_align == 8 ? 8 : 4;
    uint64_t size = notes.size < segment->p_filesz ? notes.size : segment->p_filesz;
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes.bytes + at, sizeof note);
        const uint8_t *name = notes.bytes + at + sizeof note;
        uint64_t content = (at + sizeof note + note.n_namesz + step - 1) & -step;
        at = (content + note.n_descsz + step - 1) & -step;
        if (content + note.n_descsz > size || note.n_namesz != sizeof OWNER || note.n_descsz < 4 ||
            memcmp(name, OWNER, sizeof OWNER) != 0 || note.n_type <= noted->version)
            continue;
        uint64_t from = (uint64_t)(notes.bytes + content);
        *noted = (struct noted){from + (uint64_t)(int64_t)lp_peek_int(NULL, from), note.n_type};
    }
}

void lp_api_link(const struct lp_elf *elf) {
    struct noted noted = {0};
    for (size_t i = 0; i < elf->segment_count; i++)
        if (elf->segments[i].p_type == PT_NOTE) search(elf, &elf->segments[i], &noted);
    if (noted.version > LUAPROF_VERSION) lp_thread_notice(LP_NOTICE_NEWER_API);
    if (!noted.version || noted.version > LUAPROF_VERSION || !is_writable(elf, noted.address))
        return;
    LP_STORE(lp_errors_are_watched, true);
    if (lp_patch_is_deferred())
        lp_edits_add_pointer((void *)noted.address, 0, (uint64_t)&lp_api_calls);
    else
        *(const struct luaprof_calls *volatile *)noted.address = &lp_api_calls;
}
