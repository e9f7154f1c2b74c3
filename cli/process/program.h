/* program.h: what a program's file says of whether luaprof can see into it. */
#ifndef LP_CLI_PROGRAM_H
#define LP_CLI_PROGRAM_H

#include "src/elf/elf.h"

/* Follows the name of a file. */
#define LP_NO_SYMBOLS                                                                              \
    "has Lua inside but no symbols for it, so only its threads' states are recorded: no "          \
    "coroutines, "                                                                                 \
    "stacks or function names. Keep its symbol table (do not strip it), or link it with -Wl,-E."

/* Maps a 64-bit ELF file. */
bool lp_program_open(const char *path, struct lp_elf *elf);
void lp_program_close(struct lp_elf *elf);

/* Returns false at the end of the dynamic section. Count `index` up from 0. */
bool lp_program_dynamic_entry(const struct lp_elf *elf, size_t index, Elf64_Dyn *entry);

/* The file that the kernel would load for a command: found in PATH, and for a script its
 * interpreter. For the caller to free; NULL if there is none. */
char *lp_program_find(const char *command);

/* Why the library cannot be loaded into the program, and what to do; for the caller to free.
 * NULL if it can. */
char *lp_program_obstacle(const char *path);

/* Whether exec would give the program other rights than ours. */
bool lp_program_is_privileged(const char *path);

bool lp_program_is_32_bit(const char *path);

/* The path of the loader that it names, to be freed; or NULL. */
char *lp_program_loader(const char *path);

/* Whether it is for uClibc or bionic, or is the loader of one. */
bool lp_program_has_other_libc(const char *path);

/* Follows the name of such a program. */
#define LP_OTHER_LIBC                                                                              \
    "is linked with another C library than glibc or musl, and luaprof's library needs one of "     \
    "those. Use a build of it for either"

/* A listed Lua is only in the symbol table. A hidden one shows only by its error messages. */
enum lp_lua_presence { LP_NO_LUA, LP_HIDDEN_LUA, LP_LISTED_LUA, LP_EXPORTED_LUA };

enum lp_lua_presence lp_program_find_lua(const struct lp_elf *elf, struct lp_lua_api *api);
bool lp_program_hides_lua(const char *path);

#endif
