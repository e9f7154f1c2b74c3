#include "cli/native/blocks.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

/* The index of the unwind tables, in the one form that linkers write. */
struct unwind_index {
    uint8_t version, tables_form, count_form, entry_form;
    int32_t tables;
    uint32_t count;
    struct {
        int32_t start, entry;
    } blocks[];
};

static void read_index(lp_code_blocks *blocks, Elf *elf, const GElf_Phdr *segment) {
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_WORD);
    const struct unwind_index *index = data ? data->d_buf : NULL;
    if (!index || data->d_size < sizeof *index || index->count_form != DW_EH_PE_udata4 ||
        index->entry_form != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        index->count > (data->d_size - sizeof *index) / sizeof *index->blocks)
        return;
    for (size_t i = 0; i < index->count; i++)
        *LP_APPEND(*blocks) = segment->p_vaddr + (uint64_t)index->blocks[i].start;
}

static Elf_Data *find_tables(Elf *elf, GElf_Shdr *header) {
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0) return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && strcmp(name, ".eh_frame") == 0) return elf_rawdata(section, NULL);
    }
    return NULL;
}

static int by_address(const void *left, const void *right) {
    return LP_DESCENDING(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Assemblers write each start as a distance of 32 bits from the place where it is written. */
static void read_tables(lp_code_blocks *blocks, Elf *elf) {
    GElf_Shdr header;
    Elf_Data *data = find_tables(elf, &header);
    const unsigned char *format = (const unsigned char *)elf_getident(elf, NULL);
    Dwarf_CFI_Entry entry;
    int32_t distance;
    if (!data || !data->d_buf) return;
    for (Dwarf_Off at = 0, next; dwarf_next_cfi(format, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry) || entry.fde.start + sizeof distance > entry.fde.end) continue;
        uint64_t place = header.sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf);
        memcpy(&distance, entry.fde.start, sizeof distance);
        *LP_APPEND(*blocks) = place + (uint64_t)distance;
    }
    LP_SORT(*blocks, by_address);
}

/* A program that was linked with -static has no index. */
void lp_code_blocks_read(lp_code_blocks *blocks, Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; !blocks->count && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME) read_index(blocks, elf, &segment);
    if (!blocks->count) read_tables(blocks, elf);
}
