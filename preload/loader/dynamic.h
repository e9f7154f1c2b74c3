/* dynamic.h: the dynamic section of a loaded object, read without any dl* call, since those
 * allocate, lock and reset dlerror. */
#ifndef LP_PRELOAD_LOADER_DYNAMIC_H
#define LP_PRELOAD_LOADER_DYNAMIC_H

#include <link.h>

#include "preload/core/guest.h"
#include "src/elf/elf.h"

#ifndef __GLIBC__
extern Elf64_Dyn _DYNAMIC[]; /* ours; musl's header lacks it */
#endif

struct lp_dynamic {
    const Elf64_Dyn *entries; /* NULL if the object has none */
    uint64_t bias;
};

struct lp_elf lp_loaded_elf(const struct dl_phdr_info *info);
struct lp_dynamic lp_dynamic_of(const struct lp_elf *elf);

/* What the loader publishes for debuggers. */
const struct r_debug *lp_dynamic_loader(void);

/* The start of the loader's list: the program. */
const struct link_map *lp_dynamic_first(void);

/* Our own place in the loader's list. */
const struct link_map *lp_dynamic_self(void);

/* Whether the program started with us. If not, we were loaded by an attachment. */
bool lp_dynamic_is_preloaded(void);

/* Whether it is never unloaded. With glibc, that is an object listed before the loader: it came
 * with the program, and not from a constructor's dlopen. With musl it is any. */
bool lp_dynamic_is_permanent(struct lp_dynamic object);

/* One without entries if the C library is not loaded yet. */
struct lp_dynamic lp_dynamic_libc(void);

/* The C library's own definition of `name`, whatever stands in front of it; or NULL. */
const Elf64_Sym *lp_dynamic_in_libc(const char *name, uint64_t *bias);

/* What our wrapper of `name` stands in front of, or NULL. After an attachment that is libc's own: a
 * function that only shares the name may take other arguments. */
const Elf64_Sym *lp_dynamic_next_definition(const char *name, uint64_t *bias);

/* The default version of a symbol that the object defines, or NULL. */
const Elf64_Sym *lp_dynamic_lookup(struct lp_dynamic object, const char *name);

struct lp_symbols lp_dynamic_symbols(struct lp_dynamic object);

/* The symbol through which the loader binds the object's own uses of `name`, or NULL. */
const Elf64_Sym *lp_dynamic_reference(struct lp_dynamic object, const char *name);

/* Each place where the loader has put the address of a symbol that the object can do without,
 * then NULL. `cursor` starts at 0. */
uint64_t *lp_dynamic_next_weak_slot(struct lp_dynamic object, size_t *cursor);

/* The same for the slots through which the object calls a function, with its name. */
const uint64_t *lp_dynamic_next_call_slot(struct lp_dynamic object, size_t *cursor,
                                          const char **name);

/* A hash of the version that a symbol of the object has or asks for; 0 if there is none, or
 * if the loader ignores versions. */
uint64_t lp_dynamic_version(struct lp_dynamic object, const Elf64_Sym *symbol);

/* A hash of the name by which others need the object, or 0; and whether one needs that. */
uint64_t lp_dynamic_name(struct lp_dynamic object);
bool lp_dynamic_needs(struct lp_dynamic object, uint64_t name);

#endif
