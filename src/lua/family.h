/* family.h: all that differs between Luas, as one set of traits for each family.
 *
 * Other code reads a trait instead of asking which family it has. The exceptions are the two
 * predicates of layout.h, which the walkers need at compile time. Offsets are in bytes and are the
 * stock release's. A trait that a family lacks, or that is never needed for it, is 0.
 */
#ifndef LP_LUA_FAMILY_H
#define LP_LUA_FAMILY_H

#include "src/lua/layout.h"

#define LP_FAMILY_SYMBOLS 3
#define LP_FAMILY_AMENDMENTS 2

/* A member of the layout that had another value in the releases before `release`. */
struct lp_lua_amendment {
    uint8_t release;
    uint8_t offset, size; /* of the member, within struct lp_lua_layout */
    uint32_t value;
};

/* Offsets in the global state. */
struct lp_global_fields {
    uint8_t allocator;              /* its function */
    uint8_t total;                  /* the bytes allocated */
    uint8_t debt;                   /* a correction to `total` */
    uint8_t white;                  /* the current white, which each collection flips */
    uint8_t objects;                /* the head of the collector's list */
    uint8_t mode;                   /* the collector's mode */
    uint8_t major;                  /* a number that each major collection changes */
    uint16_t main_thread, vm_state; /* LuaJIT */
    uint16_t current, trace_base;   /* `cur_L` and `jit_base`; 0 where they are searched for */
    bool has_more_vm_states;        /* see lp_jit_vm_state */
};

/* PUC Lua's opcodes. Opcode 0 is MOVE in all of them, so here it stands for none. */
struct lp_puc_opcodes {
    uint8_t bits; /* of an opcode: 6 or 7, which also tells how the operands are packed */
    uint8_t load_integer, load_float, add_immediate;
    uint8_t first_compare_immediate, last_compare_immediate;
    uint8_t get_upvalue, get_global, get_upvalue_field, get_field, get_method;
    uint8_t set_upvalue_field;
    uint8_t jump, for_loop, call_iterator;
    uint8_t call, tail_call, first_return, last_return;
    uint8_t extra_argument;
    uint8_t hasty[3];        /* those that allocate before they have saved their pc */
    uint8_t set_list;        /* only where a plain number, not an instruction, may follow it */
    bool method_is_constant; /* else an operand says whether its name is a constant */
};

struct lp_lua_traits {
    /* How it is recognised. The linker may drop the text that states the version, but not an error
     * message. Later families are tried first, so symbols and a message must be new in their
     * family, but may stay in later ones. */
    char name[12];                       /* its version, where it states none */
    char banner[24];                     /* how the text that states its version starts */
    char symbols[LP_FAMILY_SYMBOLS][24]; /* it has all of these, which start with "lua" */
    char message[48]; /* capitalised, or luaprof's own files would pass for a Lua */

    /* Where things are. */
    struct lp_lua_layout layout; /* of the latest release */
    struct lp_lua_amendment amendments[LP_FAMILY_AMENDMENTS];
    struct lp_global_fields global; /* for LuaJIT, see lp_jit_global_fields */
    struct {
        uint8_t size, key;
        uint8_t key_tag;  /* if the key is not a whole value, with its tag after it */
    } node;               /* of a table's hash part; it starts with its value */
    uint8_t upvalue_size; /* of an item at LP_P_UPVALUES, which starts with the name */
    int8_t error_jump;    /* from a state's first CallInfo; with a call array, from LP_L_STACK */

    /* Values and code. */
    struct lp_puc_opcodes opcodes;
    uint8_t integer_tag;
    bool long_string_is_indirect; /* it holds a pointer to its text at LP_STR_TEXT */
    bool array_grows_down;        /* a table's values lie below its address, and their tags above */
    bool chunk_has_header;        /* a main function's first instruction stands for no text */
    bool stores_every_pc;         /* else only before what may call or fail */
    bool hides_running_frame;     /* a running state keeps its innermost frame in registers */
    bool require_is_closure;      /* its upvalue is the table `package` */

    /* The collector. */
    uint8_t first_white;       /* at global.white; the other white is the next bit */
    uint8_t pause_phase;       /* in the byte after that, between two cycles */
    uint8_t generational_mode; /* at global.mode, which is the byte after that */
    bool debt_is_subtracted;
    bool main_is_in_global;     /* else the main thread lies just before the global state */
    bool main_has_next;         /* other objects may follow the main thread on the list */
    bool list_ends_in_registry; /* else it leads to the main thread */

    /* The C API. */
    bool has_own_allocator;   /* luaL_newstate does not pass it to lua_newstate */
    bool lacks_ident;         /* it has no symbol lua_ident, so its banner must be searched for */
    bool resumes_in_assembly; /* most resumes and some calls bypass the API's functions */
    bool resume_takes_from;   /* lua_resume has the resumer before the count of arguments */
    bool continuation_has_context; /* it is passed the status and the context */
    bool gethook_gives_only_nil;   /* without a hook, debug.gethook has no further results */
};

extern const struct lp_lua_traits lp_lua_traits[LP_LUA_FAMILIES]
    __attribute__((visibility("hidden")));

LP_INLINE const struct lp_lua_traits *lp_lua_traits_of(const struct lp_lua_layout *layout) {
    return &lp_lua_traits[layout->family];
}

/* `release` is the third number of the version. */
struct lp_lua_layout lp_lua_stock_layout(enum lp_lua_family family, unsigned release);

/* LuaJIT built without GC64, the default before 2019. */
struct lp_lua_layout lp_lua_narrow_jit_layout(void);

/* The forms that LuaJIT's global state may have under this layout, the latest first. */
#define LP_JIT_GLOBAL_FORMS 6
const struct lp_global_fields *lp_jit_global_fields(const struct lp_lua_layout *layout);

#endif
