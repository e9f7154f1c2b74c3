/* elf.c: a program's file, from its headers to the code that would be patched. */
#include "src/elf/elf.h"
#include "src/search/search.h"
#include "tests/fuzz/fuzz.h"

static void try_hooks(const struct lp_elf *elf, uint32_t table) {
    struct lp_lua_api api;
    lp_elf_find_lua(elf, lp_elf_symbols(elf, table), &api);
    for (size_t hook = 0; hook < LP_COUNT(api.address); hook++) {
        struct lp_code code = lp_elf_hook_code(elf, &api, (enum lp_api)hook);
        struct lp_site site;
        uint8_t out[LP_CODE_MAX];
        if (!code.size) continue;
        if (!lp_code_move_entry(code, code.address + 4096, out, &site))
            REQUIRE(site.offset + site.length <= code.size);
        lp_code_empty_site(code, &site);
    }
}

static void take(const uint8_t *bytes, size_t size) {
    struct lp_elf elf;
    struct lp_relocations found;
    if (!lp_elf_from_file(bytes, size, &elf)) return;
    lp_elf_segment(&elf, PT_INTERP);
    lp_elf_mentions_lua(&elf);
    for (size_t section = 0; (found = lp_elf_relocations(&elf, &section)).table;)
        REQUIRE((const uint8_t *)(found.table + found.count) <= bytes + size);
    lp_search_lua(&elf);
    try_hooks(&elf, SHT_DYNSYM);
    try_hooks(&elf, SHT_SYMTAB);
}

struct file {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[3];
    Elf64_Sym symbols[8];
    Elf64_Rela relocation;
    char names[128], ident[32];
    uint8_t code[128];
};

#define PART(member)                                                                               \
    .sh_offset = offsetof(struct file, member), .sh_size = sizeof((struct file *)0)->member

/* `symbols` are separated by spaces. The first is the ident, and the others share one function. */
static void sow_lua(const char *ident, const char *symbols) {
    struct file file = {
        {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
         .e_phoff = offsetof(struct file, segment),
         .e_shoff = offsetof(struct file, sections),
         .e_phnum = 1,
         .e_shnum = 3},
        {PT_LOAD, PF_R | PF_X, .p_filesz = sizeof file},
        {{.sh_type = SHT_DYNSYM, PART(symbols), .sh_link = 1},
         {PART(names)},
         {.sh_type = SHT_RELA, PART(relocation)}},
        .code = {0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x83, 0xec, 0x18, 0xe8, 1, 0, 0, 0, 0xc3}};
    snprintf(file.ident, sizeof file.ident, "%s", ident);
    snprintf(file.names, sizeof file.names, "%s", symbols);
    char *rest = file.names;
    for (size_t i = 0; rest; i++)
        file.symbols[i] =
            (Elf64_Sym){(uint32_t)(strsep(&rest, " ") - file.names), .st_shndx = 1,
                        .st_value = i ? offsetof(struct file, code) : offsetof(struct file, ident),
                        .st_size = 15};
    add_seed(&file, sizeof file);
}

static void sow(void) {
    sow_lua("$LuaVersion: Lua 5.4.6 ", "lua_ident lua_resume lua_newuserdatauv lua_close lua_load");
    sow_lua("LuaJIT 2.1.0", "lua_ident luaJIT_setmode lua_resume lua_pcall lua_close lua_load");
}

const struct target elf_target = {"elf", take, sow};
