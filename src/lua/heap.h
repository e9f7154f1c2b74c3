/* heap.h: the objects of one Lua state: how large each is, and what it keeps alive.
 *
 * The program runs while it is read, so an object may be freed or resized at any moment. Each is
 * checked, and all the reading of a state ends within a budget, whatever the memory holds.
 */
#ifndef LP_LUA_HEAP_H
#define LP_LUA_HEAP_H

#include "src/lua/heap_layout.h"
#include "src/lua/running.h"

/* How one object holds another. The comments say what a step's detail is. */
enum lp_heap_step_kind {
    LP_VIA_INTERNAL,
    LP_VIA_FIELD,      /* the key, a string object */
    LP_VIA_INDEX,      /* the key, an integer */
    LP_VIA_OBJECT_KEY, /* a key of another type: its address, times 16, plus its kind */
    LP_VIA_OTHER_KEY,  /* a light userdata, a boolean or a fraction: some of its bits */
    LP_VIA_KEY,        /* the object is itself a key */
    LP_VIA_EPHEMERON,  /* the address of a weak key, without which the value is not held */
    LP_VIA_METATABLE,
    LP_VIA_UPVALUE,    /* the address of its name, or 0 */
    LP_VIA_C_UPVALUE,  /* its number */
    LP_VIA_CELL,       /* from an upvalue to its value */
    LP_VIA_LOCAL,      /* the address of its name */
    LP_VIA_SLOT,       /* any other value on a stack */
    LP_VIA_USER_VALUE, /* its number */
    LP_VIA_ENVIRONMENT,
    LP_VIA_CODE,
    LP_VIA_CONSTANT,
    LP_VIA_TRACE,
    LP_VIA_STATE, /* its number, or 0. This and the following lead from roots. */
    LP_VIA_GLOBALS,
    LP_VIA_LOADED,
    LP_VIA_REGISTRY,
    LP_VIA_MAIN_THREAD,
    LP_VIA_RUNNING,
    LP_VIA_KINDS
};

#define LP_DETAIL_MASK ((UINT64_C(1) << 56) - 1)

struct lp_heap_step {
    uint64_t detail : 56;
    uint64_t kind : 8; /* enum lp_heap_step_kind */
};

struct lp_object {
    uint64_t address : 56;
    uint64_t kind : 8; /* enum lp_object_kind */
};

static inline struct lp_heap_step lp_heap_step(enum lp_heap_step_kind kind, uint64_t detail) {
    return (struct lp_heap_step){detail & LP_DETAIL_MASK, kind};
}

static inline struct lp_object lp_object(enum lp_object_kind kind, uint64_t address) {
    return (struct lp_object){address & LP_DETAIL_MASK, kind};
}

/* Is told of each strong reference. The object has not been checked. */
struct lp_visitor {
    void (*visit)(struct lp_visitor *visitor, struct lp_object object, struct lp_heap_step step);
};

#define LP_KNOWN_MODES 64

struct lp_lua_heap {
    /* The caller sets these. */
    struct lp_lua_layout layout;
    struct lp_memory *copy; /* quick, but its parts may be from different moments */
    struct lp_memory *live; /* the memory as it is now */
    uint64_t main;
    uint64_t limit;   /* no heap of this process can be larger */
    bool wants_names; /* of locals and upvalues */

    struct lp_heap_layout objects;
    uint64_t global, registry, globals, loaded;
    uint64_t counted; /* by Lua itself, as collectgarbage("count") says; 0 if unknown */
    uint64_t budget;  /* the bytes of objects that may still be read */
    uint64_t c_types; /* LuaJIT: the state of the FFI, or 0 */
    struct lp_jit_offsets jit;
    struct lp_known_mode {
        uint64_t metatable;
        unsigned weakness;
    } modes[LP_KNOWN_MODES];
};

struct lp_object_size {
    uint64_t bytes;
    uint64_t external; /* the part of them that Lua does not count: 5.5's external strings */
    uint32_t entries;  /* of a table that was read with a visitor */
};

/* Returns false if no known layout fits the state. */
bool lp_lua_heap_open(struct lp_lua_heap *heap);

/* Visits the roots, and returns the bytes that the state takes outside any object. */
uint64_t lp_lua_heap_roots(struct lp_lua_heap *heap, struct lp_visitor *visitor);

/* Visits all that the collector has not freed, reachable or not. The step's detail is 1 for an
 * object that is never freed. Returns false if a list broke off. */
bool lp_lua_heap_list(struct lp_lua_heap *heap, struct lp_visitor *visitor);

/* Whether the memory holds an object of that kind there. */
bool lp_lua_object_exists(const struct lp_lua_heap *heap, struct lp_memory *memory,
                          struct lp_object object);

/* `memory` is the heap's `copy` or `live`, and `visitor` may be NULL. After false, all that was
 * visited is void: the object is gone, has changed meanwhile, or is too large for the copy. */
bool lp_lua_object_read(struct lp_lua_heap *heap, struct lp_memory *memory, struct lp_object object,
                        struct lp_visitor *visitor, struct lp_object_size *size);

/* The address of a string's bytes, or 0. */
uint64_t lp_lua_string_bytes(const struct lp_lua_heap *heap, struct lp_memory *memory,
                             uint64_t string, uint64_t *length);

/* The prototype that keeps a compiled trace alive. */
uint64_t lp_lua_trace_owner(const struct lp_lua_heap *heap, uint64_t trace);

#endif
