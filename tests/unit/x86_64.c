/* x86_64.c: holds our small decoder to Zydis, which knows the whole instruction set. */
#include <Zydis/Zydis.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/arch/x86_64_decode.h"
#include "src/elf/elf.h"
#include "tests/unit/unit.h"

#define ORIGIN UINT64_C(0x7f0040000000)

struct decoded {
    size_t length; /* 0 if it is no instruction */
    ZydisMnemonic mnemonic;
    uint64_t target; /* of a branch, or of an operand relative to rip; else 0 */
    bool is_branch;
    uint8_t fixed[ZYDIS_MAX_INSTRUCTION_LENGTH]; /* the bytes that do not depend on its address */
};

static struct decoded decode(struct lp_code code, size_t at) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.bytes + at, code.size - at,
                                             &instruction, operands)) ||
        instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX ||
        instruction.meta.isa_ext == ZYDIS_ISA_EXT_KNC) /* of a coprocessor */
        return (struct decoded){0};
    struct decoded found = {instruction.length, instruction.mnemonic};
    found.is_branch = instruction.raw.imm[0].is_relative;
    if (!found.is_branch) memcpy(found.fixed, code.bytes + at, found.length);
    if (!(instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE)) return found;
    for (size_t i = 0; i < instruction.operand_count_visible && !found.target; i++)
        ZydisCalcAbsoluteAddress(&instruction, &operands[i], code.address + at, &found.target);
    if (!found.is_branch) memset(found.fixed + instruction.raw.disp.offset, 0, 4);
    return found;
}

/* xbegin's target is where a transaction goes on, which our decoder has no need to know. */
static void check_parts(struct lp_code code, size_t at, struct decoded truth, uint64_t start) {
    struct lp_x86_instruction ours = lp_x86_decode(code.bytes + at, code.size - at);
    int32_t distance = ours.distance;
    if (ours.relative_at) memcpy(&distance, code.bytes + at + ours.relative_at, sizeof distance);
    uint64_t target = code.address + at + ours.length + (uint64_t)(int64_t)distance;
    EXPECT(ours.length == truth.length, "%016" PRIx64 " is not %zu bytes long", start, ours.length);
    if (truth.mnemonic == ZYDIS_MNEMONIC_XBEGIN || ours.prefixes & LP_X86_ADDRESS_SIZE) return;
    EXPECT(ours.is_branch == truth.is_branch && (!truth.target || target == truth.target),
           "%016" PRIx64 " has another target", start);
}

static size_t checked_length(struct lp_code code, size_t at) {
    struct decoded truth = decode(code, at);
    size_t length = lp_code_movable(code.bytes + at, code.size - at);
    uint64_t start = 0;
    memcpy(&start, code.bytes + at, LP_MIN(code.size - at, sizeof start));
    start = __builtin_bswap64(start);
    if (truth.length) check_parts(code, at, truth, start);
    EXPECT(!length || length == truth.length, "%016" PRIx64 " may not be moved", start);
    return length;
}

static void expect_same_meaning(struct lp_code function, struct lp_site site,
                                struct lp_code moved) {
    size_t from = site.offset, to = 0;
    while (from < site.offset + site.length) {
        struct decoded before = decode(function, from), after = decode(moved, to);
        EXPECT(before.length && before.mnemonic == after.mnemonic &&
                   before.target == after.target &&
                   memcmp(before.fixed, after.fixed, sizeof before.fixed) == 0,
               "a moved %s means something else", ZydisMnemonicGetString(before.mnemonic));
        from += before.length;
        to += after.length;
    }
    struct decoded back = decode(moved, to);
    EXPECT(site.length >= 5 && from == site.offset + site.length, "the site is not whole");
    EXPECT(back.mnemonic == ZYDIS_MNEMONIC_JMP && back.target == function.address + from,
           "the moved code does not go on in the function");
}

/* Returns why the entry was declined, or NULL. */
static const char *checked_move(struct lp_code function, uint64_t to, struct lp_site *site) {
    uint8_t out[LP_CODE_MAX] = {0};
    const char *declined = lp_code_move_entry(function, to, out, site);
    if (!declined) expect_same_meaning(function, *site, (struct lp_code){out, sizeof out, to});
    return declined;
}

/* Every opcode and ModRM byte, behind each kind of prefix, with random bytes after. */
TEST(instructions_have_their_true_length) {
    static const char *const prefixes[] = {"",
                                           "\x41",
                                           "\x48",
                                           "\x64\x4c",
                                           "\x66",
                                           "\x66\x48",
                                           "\x48\x66",
                                           "\x67",
                                           "\xf3",
                                           "\x0f",
                                           "\x48\x0f",
                                           "\x66\x0f",
                                           "\xf2\x0f",
                                           "\xf3\x0f",
                                           "\x66\x0f\x38",
                                           "\x66\x0f\x3a",
                                           "\xc5\xf8",
                                           "\xc5\xf9",
                                           "\xc4\xe2\x79",
                                           "\xc4\xe3\x79",
                                           "\x8f\xe8\x78",
                                           "\x8f\xea\x78",
                                           "\x62\xf1\x7d\x48",
                                           "\x62\xf2\x7d\x48",
                                           "\x62\xf3\x7d\x48",
                                           "\x62\xf5\x7c\x48"};
    uint64_t seed = 1, accepted = 0;
    for (size_t round = 0; round < LP_COUNT(prefixes) << 16; round++) {
        uint8_t bytes[16];
        random_fill(&seed, bytes, sizeof bytes);
        const char *prefix = prefixes[round >> 16];
        memcpy(mempcpy(bytes, prefix, strlen(prefix)), &round, 2);
        size_t length = checked_length((struct lp_code){bytes, sizeof bytes, ORIGIN}, 0);
        EXPECT(!length || !lp_code_movable(bytes, length - 1), "took a cut-off instruction");
        accepted += length > 0;
    }
    ck_assert_uint_gt(accepted, 50000);
}

TEST(moved_random_code_has_the_same_targets) {
    uint64_t seed = 1, moved = 0;
    for (int round = 0; round < 200000; round++) {
        uint8_t bytes[24];
        struct lp_site site;
        random_fill(&seed, bytes, sizeof bytes);
        uint64_t to = ORIGIN + (uint64_t)((int32_t)random_next(&seed) / (1 << round % 12));
        moved += !checked_move((struct lp_code){bytes, sizeof bytes, ORIGIN}, to, &site);
    }
    ck_assert_uint_gt(moved, 10000);
}

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

static const struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t distance;
    const char *declined;
} entries[] = {
    {BYTES("\xf3\x0f\x1e\xfa\x55\x53\x48\x89\xfb\xc3"), 4096, ""}, /* endbr64 stays */
    {BYTES("\x48\x85\xff\x74\x01\x90\xc3"), 4096, ""},             /* a short branch grows */
    {BYTES("\x55\x53\x48\x89\xfb\xc3"), UINT64_C(1) << 32, "no free memory"},
    {BYTES("\xcc\x53\x48\x89\xfb\xc3"), 4096, "breakpoint"},
    {BYTES("\x55\xe8\x00\x00\x00\x00\xc3"), 4096, "cannot be moved"}, /* a call */
    {BYTES("\x31\xc0\xc3"), 4096, "cannot be moved"},
    {BYTES("\x55\x53\x48\x89\xfb\x75\xfb\xc3"), 4096, "its own first"},
    {BYTES("\x55\x53\x48\x89\xfb\x66\x3d\x00\x01\xe2\xf7"), 4096, "its own first"}, /* a loop */
    {BYTES("\x55\x53\x48\x89\xfb\x06\xb8\x75\xf9\x00\x00"), 4096, "its own first"}, /* no opcode */
    /* cmp $256,%ax, and then a pshuflw whose last bytes look like a jump back */
    {BYTES("\x55\x53\x48\x89\xfb\x66\x3d\x00\x01\xf2\x0f\x70\xf5\x00\xc3"), 4096, ""},
    {BYTES("\x8a\x07\x3c\x01\x74\x01\x90\xc3"), 4096, ""}, /* cmp $1,%al */
};

TEST_EACH(doubtful_entry_is_declined_with_the_reason, LP_COUNT(entries)) {
    struct lp_site site;
    struct lp_code function = {entries[_i].bytes, entries[_i].size, ORIGIN};
    const char *declined = checked_move(function, ORIGIN + entries[_i].distance, &site);
    if (entries[_i].declined[0])
        ck_assert(declined && strstr(declined, entries[_i].declined));
    else
        ck_assert(!declined && site.offset == (function.bytes[0] == 0xf3 ? 4 : 0));
}

static void check_function(struct lp_code function, const char *path, enum lp_api hook) {
    struct lp_site site;
    const char *declined = checked_move(function, function.address + (1 << 29), &site);
    EXPECT(!declined, "%s: %s: %s", path, lp_api_names[hook], declined);
    for (size_t at = 0; at < function.size; at++) checked_length(function, at);
    struct decoded next;
    for (size_t at = 0; !declined && (next = decode(function, at)).length; at += next.length) {
        uint64_t into = next.target - function.address - site.offset;
        EXPECT(!next.is_branch || into == 0 || into >= site.length, "%s: %s jumps into its site",
               path, lp_api_names[hook]);
    }
}

static bool check_elf(const struct lp_elf *elf, const char *path) {
    struct lp_lua_api api;
    lp_elf_find_lua(elf, lp_elf_symbols(elf, SHT_DYNSYM), &api);
    if (!api.family) return false;
    for (int hook = 0; hook < LP_API_PATCHES; hook++) {
        if (!lp_lua_is_patched(&api, hook)) continue;
        struct lp_code function = lp_elf_hook_code(elf, &api, hook);
        bool is_there = hook == LP_API_STEP || api.address[hook];
        EXPECT(function.size || !is_there, "%s: no code for %s", path, lp_api_names[hook]);
        if (function.size) check_function(function, path, hook);
    }
    return true;
}

/* Returns whether the file holds a Lua. */
static bool check_file(const char *path) {
    struct stat info;
    struct lp_elf elf;
    int fd = open(path, O_RDONLY | O_NOFOLLOW);
    if (fd < 0) return false;
    size_t size = fstat(fd, &info) == 0 ? (size_t)info.st_size : 0;
    const Elf64_Ehdr *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED) return false;
    bool is_lua = lp_elf_from_file(bytes, size, &elf) && bytes->e_machine == EM_X86_64 &&
                  check_elf(&elf, path);
    munmap((void *)bytes, size);
    return is_lua;
}

TEST(hooked_functions_of_every_installed_lua_move_truly) {
    const char *hosts = getenv("LUAPROF_TEST_HOSTS"); /* of scripts/install-test-hosts */
    char *pattern =
        lp_format("{/usr,/usr/local,%s/*{,/usr}}/{bin/{lua,redis,valkey}*,lib{,/*}/liblua*.so*}",
                  hosts ? hosts : "/var/cache/luaprof-test-hosts");
    glob_t files;
    size_t luas = 0;
    ck_assert_msg(glob(pattern, GLOB_BRACE, NULL, &files) == 0, "no Lua is installed");
    for (size_t i = 0; i < files.gl_pathc; i++) luas += check_file(files.gl_pathv[i]);
    globfree(&files);
    free(pattern);
    ck_assert_uint_gt(luas, 0);
}
