/* hooks.c: finds the code of the functions that are hooked, some of which have no symbol. */
#include "src/elf/unwind.h"

#define VM_ENTRY_SIZE 96 /* no branch within it leads back to its start */
#define STEP_SIZE 4096   /* is taken for it where there is no unwind table */

static struct lp_code code_of(const struct lp_elf *elf, const struct lp_lua_api *api,
                              enum lp_api function) {
    struct lp_code code = lp_elf_bytes(elf, api->address[function], PF_R | PF_X);
    if (!api->address[function] || code.size < api->size[function])
        return (struct lp_code){NULL, 0, 0};
    code.size = api->size[function];
    return code;
}

static struct lp_code vm_entry_at(const struct lp_elf *elf, uint64_t address,
                                  enum lp_vm_entry entry) {
    struct lp_code code = lp_elf_bytes(elf, address, PF_R | PF_X);
    bool fits = code.size >= VM_ENTRY_SIZE && lp_code_is_vm_entry(code, entry);
    return fits ? (struct lp_code){code.bytes, VM_ENTRY_SIZE, code.address}
                : (struct lp_code){NULL, 0, 0};
}

/* The entries to LuaJIT's interpreter have no symbols, but the API's functions branch to them. */
static struct lp_code vm_entry_of(const struct lp_elf *elf, struct lp_code caller,
                                  enum lp_vm_entry entry) {
    size_t offset = 0;
    for (uint64_t target; (target = lp_code_next_branch(caller, &offset));) {
        struct lp_code callee = vm_entry_at(elf, target - elf->bias, entry);
        if (callee.size) return callee;
    }
    return (struct lp_code){NULL, 0, 0};
}

static bool branches_to(struct lp_code function, uint64_t target) {
    size_t offset = 0;
    for (uint64_t next; (next = lp_code_next_branch(function, &offset));)
        if (next == target) return true;
    return false;
}

/* Those that make an object let the collector step. The compiler may have split one of them, but we
 * insist on lua_pushvfstring, which shares little else with the rest. A function that makes no
 * object may still call what they all do, such as a lock. */
static bool is_step(const struct lp_elf *elf, const struct lp_lua_api *api, uint64_t target) {
    int witnesses = branches_to(code_of(elf, api, LP_API_lua_pushcclosure), target) +
                    branches_to(code_of(elf, api, LP_API_lua_newthread), target);
    bool is_shared =
        api->address[LP_API_lua_pushvfstring]
            ? witnesses && branches_to(code_of(elf, api, LP_API_lua_pushvfstring), target)
            : witnesses == 2;
    return is_shared && !branches_to(code_of(elf, api, LP_API_lua_pushnil), target);
}

/* luaC_step, or lj_gc_step. It is in the same object as its callers. */
static struct lp_code step_of(const struct lp_elf *elf, const struct lp_lua_api *api) {
    struct lp_code found = {NULL, 0, 0}, maker = code_of(elf, api, LP_API_lua_pushlstring);
    size_t offset = 0;
    for (uint64_t target; (target = lp_code_next_branch(maker, &offset));) {
        struct lp_code callee = lp_elf_function_at(elf, target);
        if (!callee.size) {
            callee = lp_elf_bytes(elf, target - elf->bias, PF_R | PF_X);
            callee.size = callee.size < STEP_SIZE ? callee.size : STEP_SIZE;
        }
        if (callee.address != target || target == found.address || lp_code_is_import_stub(callee) ||
            !is_step(elf, api, target))
            continue;
        if (found.size) return (struct lp_code){NULL, 0, 0};
        found = callee;
    }
    return found;
}

struct lp_code lp_elf_hook_code(const struct lp_elf *elf, const struct lp_lua_api *api,
                                enum lp_api hook) {
    bool in_assembly = lp_lua_traits[api->family].resumes_in_assembly;
    if (hook == LP_API_STEP && !api->address[hook]) return step_of(elf, api);
    if (in_assembly && hook == LP_API_lua_resume && !api->size[hook]) /* a search found only that */
        return vm_entry_at(elf, api->address[hook], LP_VM_RESUME);
    if (in_assembly && hook == LP_API_lua_resume)
        return vm_entry_of(elf, code_of(elf, api, hook), LP_VM_RESUME);
    if (in_assembly && hook == LP_API_lua_callk)
        return vm_entry_of(elf, code_of(elf, api, LP_API_lua_call), LP_VM_CALL);
    return code_of(elf, api, hook);
}
