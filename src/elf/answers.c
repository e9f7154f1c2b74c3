#include "src/elf/answers.h"

#include "src/elf/unwind.h"
#include "src/wire/mix.h"
#include "src/wire/text.h"

#define KEYED_BYTES 4096 /* of a segment */

_Static_assert(LP_API_COUNT <= LP_ANSWERED_FUNCTIONS, "an answer has room for each function");

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at++) hash = lp_mix(hash, ((const uint8_t *)bytes)[at]);
    return hash;
}

static uint64_t hash_part(uint64_t hash, const struct lp_elf *elf, uint64_t address, size_t size) {
    struct lp_code part = lp_elf_bytes(elf, address, PF_R);
    return hash_bytes(hash, part.bytes, part.size < size ? part.size : size);
}

uint64_t lp_elf_key(const struct lp_elf *elf) {
    uint64_t hash = hash_bytes(0, elf->segments, elf->segment_count * sizeof *elf->segments);
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type == PT_NOTE || segment->p_type == PT_GNU_EH_FRAME)
            hash = hash_part(hash, elf, segment->p_vaddr,
                             segment->p_filesz < KEYED_BYTES ? segment->p_filesz : KEYED_BYTES);
    }
    return hash | 1;
}

static uint64_t seal_of(const struct lp_answer *answer, const struct lp_elf *elf) {
    uint64_t hash = hash_bytes(lp_elf_key(elf), answer, offsetof(struct lp_answer, seal));
    for (size_t i = 0; i < LP_API_COUNT; i++)
        hash = hash_part(hash, elf, answer->addresses[i], answer->sizes[i]);
    return hash;
}

struct lp_answer lp_answer_of(const struct lp_elf *file, const struct lp_lua_api *api,
                              const char *declined) {
    struct lp_answer answer = {.resumes_by_helper = api->resumes_by_helper};
    if (declined) lp_append(answer.declined, sizeof answer.declined, declined);
    for (size_t i = 0; !declined && i < LP_API_COUNT; i++) {
        if (i == LP_API_lua_ident || api->address[i] > UINT32_MAX || api->size[i] > UINT16_MAX)
            continue;
        answer.addresses[i] = (uint32_t)api->address[i];
        answer.sizes[i] = (uint16_t)api->size[i];
    }
    answer.seal = seal_of(&answer, file);
    return answer;
}

/* An entry of LuaJIT's interpreter has no size, and lp_elf_hook_code checks its instructions. */
static bool is_function(const struct lp_elf *elf, const struct lp_lua_api *api, enum lp_api which) {
    struct lp_code code = lp_elf_bytes(elf, api->address[which], PF_R | PF_X);
    struct lp_code listed = lp_elf_function_at(elf, code.address);
    if (!api->size[which]) return which == LP_API_lua_resume && code.size;
    return code.size >= api->size[which] && (!listed.size || listed.address == code.address);
}

const char *lp_answer_take(const struct lp_answer *answer, const struct lp_elf *loaded,
                           struct lp_lua_api *api) {
    static const char differs[] = "it has no symbols, and its code is not that of its file";
    struct lp_lua_api found = {.resumes_by_helper = answer->resumes_by_helper};
    if (answer->declined[0] && !answer->declined[sizeof answer->declined - 1])
        return answer->declined;
    if (answer->seal != seal_of(answer, loaded)) return differs;
    for (int i = 0; i < LP_API_COUNT; i++) {
        found.address[i] = answer->addresses[i];
        found.size[i] = answer->sizes[i];
        if (found.address[i] && !is_function(loaded, &found, i)) return differs;
    }
    if (!found.address[LP_API_lua_resume]) return LP_CODE_NOT_FOUND;
    lp_lua_api_fill(api, &found);
    return NULL;
}
