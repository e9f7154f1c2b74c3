#include "preload/loader/dynamic.h"

#include <string.h>

#include "preload/core/libc.h"
#include "src/wire/mix.h"

#define VERSION_HIDDEN 0x8000
#define FEW_CALLS 4 /* start-up code and the compiler's own calls use a PLT even under -fno-plt */

struct lp_elf lp_loaded_elf(const struct dl_phdr_info *info) {
    return (struct lp_elf){
        .segments = info->dlpi_phdr, .segment_count = info->dlpi_phnum, .bias = info->dlpi_addr};
}

struct lp_dynamic lp_dynamic_of(const struct lp_elf *elf) {
    const Elf64_Phdr *segment = lp_elf_segment(elf, PT_DYNAMIC);
    return (struct lp_dynamic){segment ? (const void *)(elf->bias + segment->p_vaddr) : NULL,
                               elf->bias};
}

static inline const struct r_debug *published(void) {
    return &lp_musl_debug ? lp_musl_debug : &lp_glibc_debug;
}

const struct link_map *lp_dynamic_first(void) {
    return published() ? published()->r_map : NULL;
}

/* First asked by the constructor or before it, while the list cannot change. */
const struct link_map *lp_dynamic_self(void) {
    static const struct link_map *_Atomic self;
    const struct link_map *map = LP_LOAD(self);
    if (map) return map;
    for (map = lp_dynamic_first(); map && map->l_ld != _DYNAMIC;) map = map->l_next;
    LP_STORE(self, map);
    return map;
}

/* The loader's list never changes up to the C library, so that much is read without a lock. musl is
 * its own loader. */
static bool is_libc(const struct link_map *map) {
    if (lp_libc_is_musl()) return map->l_addr == lp_musl_debug->r_ldbase;
    return lp_dynamic_lookup((struct lp_dynamic){map->l_ld, map->l_addr},
                             lp_libc_is_uclibc() ? "__uClibc_main" : "gnu_get_libc_version");
}

bool lp_dynamic_is_preloaded(void) {
    const struct link_map *map = lp_dynamic_first();
    while (map && map->l_ld != _DYNAMIC && !is_libc(map)) map = map->l_next;
    return map && map->l_ld == _DYNAMIC;
}

bool lp_dynamic_is_permanent(struct lp_dynamic object) {
    if (lp_libc_is_musl()) return true;
    const struct link_map *map = lp_dynamic_first();
    uint64_t loader = lp_dynamic_loader()->r_ldbase;
    while (map && map->l_ld != object.entries && map->l_addr != loader) map = map->l_next;
    return map && map->l_ld == object.entries;
}

static const Elf64_Sym *defined_in(const struct link_map *map, const char *name, uint64_t *bias) {
    const Elf64_Sym *symbol = lp_dynamic_lookup((struct lp_dynamic){map->l_ld, map->l_addr}, name);
    *bias = map->l_addr;
    return symbol && symbol->st_value ? symbol : NULL;
}

static const struct link_map *libc_map(void) {
    const struct link_map *map = lp_dynamic_first();
    while (map && !is_libc(map)) map = map->l_next;
    return map;
}

struct lp_dynamic lp_dynamic_libc(void) {
    const struct link_map *map = libc_map();
    return map ? (struct lp_dynamic){map->l_ld, map->l_addr} : (struct lp_dynamic){0};
}

/* Before glibc 2.34, libpthread has the functions for threads, and its own read, write and others.
 * The list is read only as far as the loader, since what follows may be unloaded meanwhile. */
static LP_NOINLINE const Elf64_Sym *in_parts_of_libc(const char *name, uint64_t *bias) {
    const Elf64_Sym *symbol = NULL;
    uint64_t loader = lp_dynamic_loader()->r_ldbase;
    for (const struct link_map *map = lp_dynamic_first(); map && map->l_addr != loader && !symbol;
         map = map->l_next)
        if (strstr(map->l_name, "/libpthread.so.0") || is_libc(map))
            symbol = defined_in(map, name, bias);
    return symbol ? symbol : lp_dynamic_in_libc(name, bias);
}

/* These two have their callees inlined, because a wrapper's first call may have little stack. */
__attribute__((flatten)) const Elf64_Sym *lp_dynamic_in_libc(const char *name, uint64_t *bias) {
    const struct link_map *map = libc_map();
    return map ? defined_in(map, name, bias) : NULL;
}

__attribute__((flatten)) const Elf64_Sym *lp_dynamic_next_definition(const char *name,
                                                                     uint64_t *bias) {
    if (!lp_dynamic_is_preloaded()) return in_parts_of_libc(name, bias);
    const Elf64_Sym *symbol = NULL;
    for (const struct link_map *map = lp_dynamic_self()->l_next; map && !symbol; map = map->l_next)
        symbol = defined_in(map, name, bias);
    return symbol;
}

static uint64_t value_of(struct lp_dynamic object, int64_t tag) {
    for (const Elf64_Dyn *entry = object.entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

/* A program that names _r_debug gets a copy of it, which the loader may not keep up. */
const struct r_debug *lp_dynamic_loader(void) {
    uint64_t original = value_of((struct lp_dynamic){lp_dynamic_first()->l_ld, 0}, DT_DEBUG);
    return original ? (const struct r_debug *)original : published();
}

/* The loader relocates some entries in place, and leaves others. */
static const void *table_of(struct lp_dynamic object, int64_t tag) {
    uint64_t address = value_of(object, tag);
    return (const void *)(address && address < object.bias ? address + object.bias : address);
}

struct gnu_hash {
    uint32_t bucket_count, first_symbol;
    const uint32_t *buckets, *chain;
};

static struct gnu_hash gnu_hash_at(const uint32_t *words) {
    const uint32_t *buckets = words + 4 + 2 * (size_t)words[2];
    return (struct gnu_hash){words[0], words[1], buckets, buckets + words[0]};
}

struct lp_symbols lp_dynamic_symbols(struct lp_dynamic object) {
    struct lp_symbols symbols = {table_of(object, DT_SYMTAB), 0, table_of(object, DT_STRTAB),
                                 value_of(object, DT_STRSZ)};
    const uint32_t *classic = table_of(object, DT_HASH), *gnu = table_of(object, DT_GNU_HASH);
    if (!symbols.table || !symbols.names) return symbols;
    if (classic) {
        symbols.count = classic[1];
    } else if (gnu) {
        struct gnu_hash hash = gnu_hash_at(gnu);
        uint32_t last = 0;
        for (uint32_t i = 0; i < hash.bucket_count; i++)
            if (hash.buckets[i] > last) last = hash.buckets[i];
        while (last && !(hash.chain[last - hash.first_symbol] & 1)) last++;
        symbols.count = last ? last + 1 : hash.first_symbol;
    }
    return symbols;
}

static const Elf64_Sym *defined_as(struct lp_dynamic object, struct lp_symbols symbols,
                                   size_t index, const char *name) {
    const Elf64_Sym *symbol = &symbols.table[index];
    if (symbol->st_shndx == SHN_UNDEF || strcmp(symbols.names + symbol->st_name, name) != 0)
        return NULL;
    const uint16_t *versions = table_of(object, DT_VERSYM);
    return versions && versions[index] & VERSION_HIDDEN ? NULL : symbol;
}

const Elf64_Sym *lp_dynamic_lookup(struct lp_dynamic object, const char *name) {
    const uint32_t *gnu = table_of(object, DT_GNU_HASH);
    const Elf64_Sym *found = NULL;
    if (!gnu) {
        struct lp_symbols all = lp_dynamic_symbols(object);
        for (size_t i = 1; i < all.count && !found; i++) found = defined_as(object, all, i, name);
        return found;
    }
    struct lp_symbols symbols = {table_of(object, DT_SYMTAB), 0, table_of(object, DT_STRTAB), 0};
    struct gnu_hash table = gnu_hash_at(gnu);
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++) hash = hash * 33 + (uint8_t)*at;
    if (!table.bucket_count || !symbols.table || !symbols.names) return NULL;
    for (uint32_t i = table.buckets[hash % table.bucket_count]; i && !found; i++) {
        uint32_t link = table.chain[i - table.first_symbol];
        if ((link | 1) == (hash | 1)) found = defined_as(object, symbols, i, name);
        if (link & 1) break;
    }
    return found;
}

const Elf64_Sym *lp_dynamic_reference(struct lp_dynamic object, const char *name) {
    static const int64_t tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
    const char *names = table_of(object, DT_STRTAB);
    for (size_t table = 0; table < 2 && symbols && names; table++) {
        const Elf64_Rela *relocations = table_of(object, tags[table][0]);
        size_t count = relocations ? value_of(object, tags[table][1]) / sizeof *relocations : 0;
        for (size_t i = 0; i < count; i++) {
            size_t index = ELF64_R_SYM(relocations[i].r_info);
            if (index && strcmp(names + symbols[index].st_name, name) == 0) return &symbols[index];
        }
    }
    return NULL;
}

uint64_t *lp_dynamic_next_weak_slot(struct lp_dynamic object, size_t *cursor) {
    const Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
    const Elf64_Rela *relocations = table_of(object, DT_RELA);
    size_t count = symbols && relocations ? value_of(object, DT_RELASZ) / sizeof *relocations : 0;
    if (!*cursor) *cursor = value_of(object, DT_RELACOUNT); /* these name no symbol */
    while (*cursor < count) {
        const Elf64_Rela *next = &relocations[(*cursor)++];
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(next->r_info)];
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
            next->r_offset % sizeof(uint64_t) == 0)
            return (uint64_t *)(object.bias + next->r_offset);
    }
    return NULL;
}

/* An object without a PLT calls through the slots that give its functions' addresses. In any other
 * those are left alone, since the program may compare the addresses with older copies. */
const uint64_t *lp_dynamic_next_call_slot(struct lp_dynamic object, size_t *cursor,
                                          const char **name) {
    bool has_plt = value_of(object, DT_PLTRELSZ) > FEW_CALLS * sizeof(Elf64_Rela);
    const Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
    const Elf64_Rela *calls = table_of(object, DT_JMPREL), *others = table_of(object, DT_RELA);
    size_t call_count = calls ? value_of(object, DT_PLTRELSZ) / sizeof *calls : 0;
    size_t count =
        call_count + (others && !has_plt ? value_of(object, DT_RELASZ) / sizeof *calls : 0);
    while (symbols && *cursor < count) {
        size_t at = (*cursor)++;
        const Elf64_Rela *next = at < call_count ? &calls[at] : &others[at - call_count];
        if (!ELF64_R_SYM(next->r_info) || next->r_offset % sizeof(uint64_t) ||
            (at >= call_count && ELF64_R_TYPE(next->r_info) != LP_ADDRESS_SLOT))
            continue;
        *name =
            (const char *)table_of(object, DT_STRTAB) + symbols[ELF64_R_SYM(next->r_info)].st_name;
        return (const uint64_t *)(object.bias + next->r_offset);
    }
    return NULL;
}

static const void *step(const void *from, uint32_t bytes) {
    return bytes ? (const char *)from + bytes : NULL;
}

static const char *version_of(struct lp_dynamic object, const Elf64_Sym *symbol) {
    const uint16_t *versions = table_of(object, DT_VERSYM);
    const char *names = table_of(object, DT_STRTAB);
    if (!versions) return NULL;
    unsigned index =
        versions[symbol - (const Elf64_Sym *)table_of(object, DT_SYMTAB)] & ~VERSION_HIDDEN;
    if (index <= VER_NDX_GLOBAL) return NULL;
    for (const Elf64_Verdef *own = table_of(object, DT_VERDEF); own; own = step(own, own->vd_next))
        if (own->vd_ndx == index)
            return names + ((const Elf64_Verdaux *)((const char *)own + own->vd_aux))->vda_name;
    for (const Elf64_Verneed *file = table_of(object, DT_VERNEED); file;
         file = step(file, file->vn_next))
        for (const Elf64_Vernaux *need = step(file, file->vn_aux); need;
             need = step(need, need->vna_next))
            if (need->vna_other == index) return names + need->vna_name;
    return NULL;
}

static uint64_t hash_of(const char *text) {
    uint64_t hash = 1;
    for (; *text; text++) hash = lp_mix(hash, (uint8_t)*text);
    return hash | 1;
}

uint64_t lp_dynamic_version(struct lp_dynamic object, const Elf64_Sym *symbol) {
    const char *version = lp_libc_is_musl() ? NULL : version_of(object, symbol);
    return version ? hash_of(version) : 0;
}

uint64_t lp_dynamic_name(struct lp_dynamic object) {
    const char *names = table_of(object, DT_STRTAB);
    uint64_t soname = value_of(object, DT_SONAME);
    return names && soname ? hash_of(names + soname) : 0;
}

bool lp_dynamic_needs(struct lp_dynamic object, uint64_t name) {
    const char *names = table_of(object, DT_STRTAB);
    for (const Elf64_Dyn *entry = object.entries; names && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && hash_of(names + entry->d_un.d_val) == name) return true;
    return false;
}
