/* elf.h: an ELF program or library, as a file or as loaded, and the Lua in it.
 *
 * Addresses are the file's own, before relocation. A file is untrusted: every offset in it is
 * checked. All of this is safe in the target.
 */
#ifndef LP_ELF_ELF_H
#define LP_ELF_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#include "src/arch/code.h"
#include "src/lua/api.h"

struct lp_elf {
    const Elf64_Phdr *segments;
    size_t segment_count;
    const uint8_t *file; /* NULL for a loaded object */
    size_t file_size;
    uint64_t bias; /* what the loader added to each address */
};

struct lp_symbols {
    const Elf64_Sym *table;
    size_t count;
    const char *names; /* ends in a NUL */
    size_t names_size;
};

/* Returns false unless the bytes are a 64-bit ELF file. */
bool lp_elf_from_file(const void *file, size_t size, struct lp_elf *elf);

const Elf64_Phdr *lp_elf_segment(const struct lp_elf *elf, uint32_t type);

/* The bytes from `address` to the end of its segment, which has all of `flags`; else none. */
struct lp_code lp_elf_bytes(const struct lp_elf *elf, uint64_t address, uint32_t flags);

/* Whether it asks for its code to be mapped with lp_code_guard. */
bool lp_elf_has_landing_pads(const struct lp_elf *elf);

/* The next segment with constants from number *segment on, which is moved past it; or none. */
struct lp_code lp_elf_next_constants(const struct lp_elf *elf, size_t *segment);

/* A file's SHT_SYMTAB or SHT_DYNSYM section; empty if it has none. */
struct lp_symbols lp_elf_symbols(const struct lp_elf *elf, uint32_t type);

struct lp_relocations {
    const Elf64_Rela *table;
    size_t count;
};

/* A file's next relocation section from number *section on, which is moved past it; or none. */
struct lp_relocations lp_elf_relocations(const struct lp_elf *elf, size_t *section);

/* Fills `api` from the symbols. Its family stays LP_LUA_NONE unless they are a known Lua's. */
void lp_elf_find_lua(const struct lp_elf *elf, struct lp_symbols symbols, struct lp_lua_api *api);

/* These two need no symbols; see src/lua/texts.h. The first returns whether it found a known Lua.
 */
bool lp_elf_find_lua_by_texts(const struct lp_elf *elf, struct lp_lua_api *api);
bool lp_elf_mentions_lua(const struct lp_elf *elf);

/* The code to patch for a hook, at its loaded address; empty if there is none. In LuaJIT every
 * resume passes through lj_vm_resume, which has no symbol, and only some through lua_resume.
 * It has no lua_callk, and that hook is for lj_vm_call, into which lua_call may be inlined. */
struct lp_code lp_elf_hook_code(const struct lp_elf *elf, const struct lp_lua_api *api,
                                enum lp_api hook);

#endif
