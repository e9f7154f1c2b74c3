/* bytecode.h: the instructions, constants and variables of a loaded function, in any Lua. */
#ifndef LP_LUA_BYTECODE_H
#define LP_LUA_BYTECODE_H

#include "src/lua/function.h"

/* LuaJIT 2.1's opcodes, under its own names. PUC Lua's are among the traits of each family. */
enum {
    LP_BC_ISNEP = 11,
    LP_BC_IST = 14,
    LP_BC_ISF = 15,
    LP_BC_MOV = 18,
    LP_BC_UNM = 20,
    LP_BC_LEN = 21,
    LP_BC_ADDVN = 22,
    LP_BC_POW = 37,
    LP_BC_CAT = 38,
    LP_BC_KSHORT = 41,
    LP_BC_UGET = 45,
    LP_BC_USETV = 46,
    LP_BC_USETP = 49,
    LP_BC_UCLO = 50,
    LP_BC_FNEW = 51,
    LP_BC_TNEW = 52,
    LP_BC_TDUP = 53,
    LP_BC_GGET = 54,
    LP_BC_GSET = 55,
    LP_BC_TGETV = 56,
    LP_BC_TGETS = 57,
    LP_BC_TGETR = 59,
    LP_BC_TSETV = 60,
    LP_BC_TSETS = 61,
    LP_BC_TSETM = 63,
    LP_BC_TSETR = 64,
    LP_BC_CALLM = 65,
    LP_BC_CALLMT = 67,
    LP_BC_CALLT = 68,
    LP_BC_ITERC = 69,
    LP_BC_ITERN = 70,
    LP_BC_VARG = 71,
    LP_BC_ISNEXT = 72,
    LP_BC_RETM = 73,
    LP_BC_RET1 = 76,
    LP_BC_FORI = 77,
    LP_BC_FORL = 79,
    LP_BC_IFORL = 80,
    LP_BC_JFORL = 81,
    LP_BC_JITERL = 84,
    LP_BC_JLOOP = 87,
    LP_BC_JMP = 88,
    LP_BC_FUNCF = 89,
};

struct lp_bytecode {
    const struct lp_lua_layout *layout;
    struct lp_memory *memory; /* checked, never NULL */
    struct lp_lua_function function;
};

enum lp_action {
    LP_DOES_OTHER,
    LP_DOES_CALL,
    LP_SETS_NOTHING,
    LP_GETS_LOCAL,
    LP_GETS_UPVALUE,
    LP_GETS_FIELD /* or a global, or a method */
};

struct lp_instruction {
    enum lp_action action;
    uint32_t target;  /* the register that it sets, or calls */
    uint32_t operand; /* the register, upvalue or constant that says what it gets */
};

uint32_t lp_code_word(const struct lp_bytecode *code, int32_t position);
struct lp_instruction lp_instruction_at(const struct lp_bytecode *code, int32_t position);

/* `field` is one of the prototype's pointers, or one of its counts. */
uint64_t lp_proto_array(const struct lp_bytecode *code, int field);
uint32_t lp_proto_count(const struct lp_bytecode *code, int field);

/* Each gives the address of a text, or 0. */
uint64_t lp_constant_text(const struct lp_bytecode *code, uint64_t index);
uint64_t lp_upvalue_name(const struct lp_bytecode *code, uint64_t index);

/* Start it zeroed. Of the locals that live at a position, the nth is in register n. */
struct lp_local {
    uint64_t name;      /* the address of a text, or 0 */
    int64_t first, end; /* the positions at which it lives */
    uint64_t next;
    uint32_t count;
};

/* Moves on in the order of declaration. Returns false after the last. */
bool lp_next_local(const struct lp_bytecode *code, struct lp_local *local);

#endif
