#include "src/elf/elf.h"

#include "src/lua/texts.h"
#include "src/wire/text.h"

static const void *file_part(const struct lp_elf *elf, uint64_t offset, uint64_t size,
                             size_t alignment) {
    bool fits = offset <= elf->file_size && size <= elf->file_size - offset;
    return fits && offset % alignment == 0 ? elf->file + offset : NULL;
}

bool lp_elf_from_file(const void *file, size_t size, struct lp_elf *elf) {
    const Elf64_Ehdr *header = file;
    *elf = (struct lp_elf){.file = file, .file_size = size};
    if (size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    elf->segment_count = header->e_phnum;
    elf->segments = file_part(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), 8);
    return elf->segments != NULL;
}

const Elf64_Phdr *lp_elf_segment(const struct lp_elf *elf, uint32_t type) {
    for (size_t i = 0; i < elf->segment_count; i++)
        if (elf->segments[i].p_type == type) return &elf->segments[i];
    return NULL;
}

struct lp_code lp_elf_bytes(const struct lp_elf *elf, uint64_t address, uint32_t flags) {
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        uint64_t offset = address - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || offset >= segment->p_filesz ||
            (segment->p_flags & flags) != flags)
            continue;
        const uint8_t *start = elf->file ? file_part(elf, segment->p_offset, segment->p_filesz, 1)
                                         : (const uint8_t *)(elf->bias + segment->p_vaddr);
        if (start)
            return (struct lp_code){start + offset, segment->p_filesz - offset,
                                    elf->bias + address};
    }
    return (struct lp_code){NULL, 0, 0};
}

/* After the note's header, each property is a type, a size, and data that is padded to 8 bytes. */
bool lp_elf_has_landing_pads(const struct lp_elf *elf) {
    const uint32_t segment_type = 0x6474e553, features_of_aarch64 = 0xc0000000, bti = 1;
    const Elf64_Phdr *segment = lp_elf_segment(elf, segment_type);
    if (!segment) return false;
    struct lp_code note = lp_elf_bytes(elf, segment->p_vaddr, PF_R);
    uint32_t property[3];
    for (uint64_t at = sizeof(Elf64_Nhdr) + sizeof "GNU";
         at + sizeof property <= note.size && at + sizeof property <= segment->p_filesz;
         at += 8 + (property[1] + UINT64_C(7)) / 8 * 8) {
        memcpy(property, note.bytes + at, sizeof property);
        if (property[0] == features_of_aarch64) return property[2] & bti;
    }
    return false;
}

static size_t sections_of(const struct lp_elf *elf, const Elf64_Shdr **sections) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)elf->file;
    *sections = file_part(elf, header->e_shoff, header->e_shnum * sizeof **sections, 8);
    return *sections ? header->e_shnum : 0;
}

struct lp_relocations lp_elf_relocations(const struct lp_elf *elf, size_t *section) {
    const Elf64_Shdr *sections;
    for (size_t count = sections_of(elf, &sections); *section < count;) {
        const Elf64_Shdr *next = &sections[(*section)++];
        const Elf64_Rela *table = file_part(elf, next->sh_offset, next->sh_size, 8);
        if (next->sh_type == SHT_RELA && table)
            return (struct lp_relocations){table, next->sh_size / sizeof *table};
    }
    return (struct lp_relocations){NULL, 0};
}

struct lp_symbols lp_elf_symbols(const struct lp_elf *elf, uint32_t type) {
    const Elf64_Shdr *sections;
    size_t count = sections_of(elf, &sections);
    for (size_t i = 0; i < count; i++) {
        if (sections[i].sh_type != type || sections[i].sh_link >= count) continue;
        const Elf64_Shdr *names = &sections[sections[i].sh_link];
        struct lp_symbols symbols = {file_part(elf, sections[i].sh_offset, sections[i].sh_size, 8),
                                     sections[i].sh_size / sizeof(Elf64_Sym),
                                     file_part(elf, names->sh_offset, names->sh_size, 1),
                                     names->sh_size};
        if (symbols.table && symbols.names && names->sh_size && !symbols.names[names->sh_size - 1])
            return symbols;
    }
    return (struct lp_symbols){NULL, 0, NULL, 0};
}

/* A linker that keeps the headers out of the code keeps the constants out too. */
struct lp_code lp_elf_next_constants(const struct lp_elf *elf, size_t *segment) {
    while (*segment < elf->segment_count) {
        const Elf64_Phdr *next = &elf->segments[(*segment)++];
        if (next->p_type != PT_LOAD || next->p_flags & PF_W ||
            (next->p_flags & PF_X && next->p_offset))
            continue;
        struct lp_code all = lp_elf_bytes(elf, next->p_vaddr, PF_R);
        if (all.size) return all;
    }
    return (struct lp_code){NULL, 0, 0};
}

static void read_banner(const struct lp_elf *elf, const struct lp_lua_api *api,
                        enum lp_lua_family guess, char out[LP_BANNER_SIZE]) {
    struct lp_code part;
    out[0] = '\0';
    if (lp_lua_traits[guess].lacks_ident) {
        for (size_t at = 0; (part = lp_elf_next_constants(elf, &at)).size;)
            if (lp_lua_find_banner(guess, part.bytes, part.size, out)) return;
    } else if (api->address[LP_API_lua_ident]) {
        part = lp_elf_bytes(elf, api->address[LP_API_lua_ident], PF_R);
        lp_append_part(out, LP_BANNER_SIZE, (const char *)part.bytes, part.size);
    }
}

void lp_elf_find_lua(const struct lp_elf *elf, struct lp_symbols symbols, struct lp_lua_api *api) {
    memset(api, 0, sizeof *api);
    for (size_t i = 0; i < symbols.count; i++) {
        const Elf64_Sym *symbol = &symbols.table[i];
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_name < symbols.names_size)
            lp_lua_api_add(api, symbols.names + symbol->st_name, symbol->st_value, symbol->st_size);
    }
    if (!api->address[LP_API_lua_resume]) return;
    char banner[LP_BANNER_SIZE];
    enum lp_lua_family guess = lp_lua_api_guess(api);
    read_banner(elf, api, guess, banner);
    lp_lua_api_settle(api, guess, banner);
}

bool lp_elf_find_lua_by_texts(const struct lp_elf *elf, struct lp_lua_api *api) {
    struct lp_code part;
    for (size_t at = 0; (part = lp_elf_next_constants(elf, &at)).size;)
        if (lp_lua_api_from_texts(api, part.bytes, part.size) && api->family) return true;
    return false;
}

bool lp_elf_mentions_lua(const struct lp_elf *elf) {
    struct lp_code part;
    for (size_t at = 0; (part = lp_elf_next_constants(elf, &at)).size;)
        if (lp_lua_is_mentioned(part.bytes, part.size)) return true;
    return false;
}
