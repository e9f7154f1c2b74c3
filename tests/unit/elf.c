#include "src/elf/elf.h"
#include "src/lua/texts.h"
#include "tests/unit/unit.h"

#define BASE 0x400000
#define ADDRESS(member) (BASE + offsetof(struct file, member))

/* A small ELF file with a Lua's symbols. Its names are last, so a read past them leaves it. */
struct file {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[4];
    Elf64_Sym symbols[4];
    Elf64_Rela relocations[2];
    uint8_t code[32];
    char ident[64];
    char names[3][40];
};

static Elf64_Shdr section(uint32_t type, size_t offset, size_t size) {
    return (Elf64_Shdr){.sh_type = type, .sh_offset = offset, .sh_size = size, .sh_link = 2};
}

#define SECTION(type, member) section(type, offsetof(struct file, member), sizeof file.member)

static struct file make_file(const char *resume, const char *marker, const char *ident) {
    struct file file = {.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                                   .e_phoff = offsetof(struct file, segment),
                                   .e_phnum = 1,
                                   .e_shoff = offsetof(struct file, sections),
                                   .e_shnum = LP_COUNT(file.sections)},
                        .segment = {PT_LOAD, PF_R | PF_X, 0, BASE, .p_filesz = sizeof file}};
    const char *names[] = {resume, marker, "lua_ident"};
    file.sections[1] = SECTION(SHT_SYMTAB, symbols);
    file.sections[2] = SECTION(SHT_STRTAB, names);
    file.sections[3] = SECTION(SHT_RELA, relocations);
    for (size_t i = 0; i < LP_COUNT(names); i++) {
        memcpy(file.names[i], names[i], strlen(names[i]));
        file.symbols[i + 1] = (Elf64_Sym){.st_name = (uint32_t)(i * sizeof *file.names),
                                          .st_shndx = 1,
                                          .st_value = i == 2 ? ADDRESS(ident) : ADDRESS(code),
                                          .st_size = sizeof file.code};
    }
    memcpy(file.ident, ident, strlen(ident));
    return file;
}

static struct lp_lua_api find_lua(const struct file *file, struct lp_elf *elf) {
    struct lp_lua_api api;
    ck_assert(lp_elf_from_file(file, sizeof *file, elf));
    lp_elf_find_lua(elf, lp_elf_symbols(elf, SHT_SYMTAB), &api);
    return api;
}

static const struct {
    const char *resume, *marker, *ident;
    enum lp_lua_family family;
    const char *version;
} luas[] = {
    {"lua_resume", "main", "$LuaVersion: Lua 5.4.6  Copyright", LP_LUA_54, "Lua 5.4.6"},
    {"lua_resume", "main", "$Lua: Lua 5.1.5 Copyright", LP_LUA_51, "Lua 5.1.5"},
    {"_Z10lua_resumeP9lua_StateS0_i", "main", "Lua 5.3.6", LP_LUA_53, "Lua 5.3.6"},
    {"lua_resume", "lua_rotate", "", LP_LUA_53, "Lua 5.3"},
    {"lua_resume", "luaL_openselectedlibs", "", LP_LUA_55, "Lua 5.5"},
    {"lua_resume", "luaJIT_setmode", "LuaJIT 2.1.0-beta3 --", LP_LUA_JIT, "LuaJIT 2.1.0-beta3"},
    {"lua_resume", "lua_rotate", "Lua 5.9.0", LP_LUA_NONE, "Lua 5.9.0"},
    {"lua_resume", "main", "", LP_LUA_NONE, "unknown Lua"},
    {"lua_resume_all", "lua_rotate", "Lua 5.3.6", LP_LUA_NONE, ""},
    {"_Z10lua_resumeP9lua_Statei.cold", "lua_rotate", "Lua 5.3.6", LP_LUA_NONE, ""},
    {"_Z99lua_resume", "lua_rotate", "Lua 5.3.6", LP_LUA_NONE, ""},
};

TEST_EACH(lua_is_recognised_by_its_symbols, LP_COUNT(luas)) {
    struct file file = make_file(luas[_i].resume, luas[_i].marker, luas[_i].ident);
    struct lp_elf elf;
    struct lp_lua_api api = find_lua(&file, &elf);
    ck_assert_int_eq(api.family, luas[_i].family);
    ck_assert_str_eq(api.version, luas[_i].version);
}

static const struct {
    const char *texts;
    enum lp_lua_family family;
    const char *version;
} stripped[] = {
    {"attempt to yield across metamethod/C-call boundary", LP_LUA_51, "Lua 5.1"},
    {"attempt to yield from outside a coroutine $LuaVersion: Lua 5.2.4 ", LP_LUA_52, "Lua 5.2.4"},
    {"attempt to yield from outside a coroutine; number%s has no integer representation", LP_LUA_53,
     "Lua 5.3"},
    {"variable '%s' got a non-closable value; global '%s' already defined", LP_LUA_55, "Lua 5.5"},
    {"attempt to yield across C-call boundary; LuaJIT 2.1.17 --", LP_LUA_JIT, "LuaJIT 2.1.17"},
    {"$LuaVersion: Lua 5.4.6", LP_LUA_NONE, ""},
};

TEST_EACH(lua_is_recognised_by_its_latest_message, LP_COUNT(stripped)) {
    struct lp_lua_api api = {0};
    char *bytes = lp_format("perform arithmetic on; %s", stripped[_i].texts);
    lp_lua_api_from_texts(&api, bytes, strlen(bytes));
    free(bytes);
    ck_assert_int_eq(api.family, stripped[_i].family);
    ck_assert_str_eq(api.version, stripped[_i].version);
}

TEST(the_table_of_traits_is_no_lua) {
    static const char common[] = "perform arithmetic on";
    char bytes[sizeof lp_lua_traits + sizeof common];
    struct lp_lua_api api;
    memcpy(mempcpy(bytes, lp_lua_traits, sizeof lp_lua_traits), common, sizeof common);
    ck_assert(!lp_lua_is_mentioned(bytes, sizeof bytes));
    ck_assert(!lp_lua_api_from_texts(&api, bytes, sizeof bytes));
}

TEST(hook_needs_a_defined_symbol_within_code) {
    struct file file = make_file("lua_resume", "main", "Lua 5.4.6");
    struct lp_elf elf;
    struct lp_lua_api api = find_lua(&file, &elf);
    struct lp_code code = lp_elf_hook_code(&elf, &api, LP_API_lua_resume);
    ck_assert(code.bytes == file.code && code.size == sizeof file.code);
    ck_assert_uint_eq(code.address, ADDRESS(code));
    ck_assert_uint_eq(lp_elf_hook_code(&elf, &api, LP_API_lua_close).size, 0);
    file.segment.p_flags = PF_R;
    ck_assert_uint_eq(lp_elf_hook_code(&elf, &api, LP_API_lua_resume).size, 0);
    file.symbols[1].st_shndx = SHN_UNDEF;
    ck_assert_int_eq(find_lua(&file, &elf).family, LP_LUA_NONE);
}

static void expect_within(const struct lp_elf *elf, const void *part, size_t size) {
    size_t offset = (uintptr_t)part - (uintptr_t)elf->file;
    EXPECT(!size || (offset <= elf->file_size && size <= elf->file_size - offset),
           "a part lies outside the file");
}

static void expect_all_within(const struct lp_elf *elf, struct lp_lua_api *api) {
    struct lp_symbols symbols = lp_elf_symbols(elf, SHT_SYMTAB);
    struct lp_relocations relocations;
    expect_within(elf, elf->segments, elf->segment_count * sizeof *elf->segments);
    expect_within(elf, symbols.table, symbols.count * sizeof *symbols.table);
    expect_within(elf, symbols.names, symbols.names_size);
    for (size_t at = 0; (relocations = lp_elf_relocations(elf, &at)).table;)
        expect_within(elf, relocations.table, relocations.count * sizeof *relocations.table);
    lp_elf_find_lua(elf, symbols, api);
    struct lp_code code = lp_elf_hook_code(elf, api, LP_API_lua_resume);
    expect_within(elf, code.bytes, code.size);
    EXPECT(!lp_elf_mentions_lua(elf), "it mentions no Lua");
}

/* Returns whether the bytes still pass for a Lua. */
static bool examine(const struct file *file, size_t size) {
    void *bytes = exact_copy(file, size);
    struct lp_elf elf;
    struct lp_lua_api api = {0};
    if (lp_elf_from_file(bytes, size, &elf)) expect_all_within(&elf, &api);
    free(bytes);
    return api.family != LP_LUA_NONE;
}

TEST(file_cut_off_anywhere_has_no_lua) {
    struct file file = make_file("lua_resume", "lua_rotate", "Lua 5.3.6");
    for (size_t size = 0; size < sizeof file; size++)
        EXPECT(!examine(&file, size), "found one in %zu bytes", size);
    ck_assert(examine(&file, sizeof file));
}

TEST(garbage_leads_nowhere_outside_the_file) {
    uint64_t seed = 1;
    int rounds = 50000, recognised = 0;
    for (int round = 0; round < rounds; round++) {
        struct file file = make_file("lua_resume", round % 2 ? "luaJIT_setmode" : "", "Lua 5.3.6");
        for (int i = 0; i <= round % 8; i++) {
            uint64_t values[] = {random_next(&seed), random_below(&seed, 2 * sizeof file),
                                 0 - (uint64_t)random_below(&seed, sizeof file)};
            memcpy((char *)&file + (size_t)8 * random_below(&seed, sizeof file / 8),
                   &values[random_below(&seed, LP_COUNT(values))], 8);
        }
        recognised += examine(&file, sizeof file);
    }
    ck_assert(recognised > 0 && recognised < rounds);
}
