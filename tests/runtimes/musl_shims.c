/* musl_shims.c: what Debian's Luas, which were compiled for glibc, ask for and musl lacks. */
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SHIM(result, name, parameters)                                                             \
    result shim_##name parameters __asm__(#name);                                                  \
    result shim_##name parameters
#define FORWARD(result, name, parameters, call)                                                    \
    SHIM(result, name, parameters) {                                                               \
        return call;                                                                               \
    }
#define FORWARD_LIST(name, parameters, call)                                                       \
    SHIM(int, name, parameters) {                                                                  \
        va_list list;                                                                              \
        va_start(list, format);                                                                    \
        int result = call;                                                                         \
        va_end(list);                                                                              \
        return result;                                                                             \
    }
#define UNUSED __attribute__((unused))

// clang-format off
FORWARD(void *, __memcpy_chk, (void *to, const void *from, size_t size), memcpy(to, from, size))
FORWARD(char *, __strncpy_chk, (char *to, const char *from, size_t size), strncpy(to, from, size))
FORWARD(long, __isoc23_strtol, (const char *text, char **end, int base), strtol(text, end, base))
FORWARD(unsigned long, __isoc23_strtoul, (const char *text, char **end, int base), strtoul(text, end, base))
FORWARD(int, open64, (const char *path, int how, unsigned mode), open(path, how, mode))
FORWARD(FILE *, fopen64, (const char *path, const char *mode), fopen(path, mode))
FORWARD(FILE *, freopen64, (const char *path, const char *mode, FILE *file), freopen(path, mode, file))
FORWARD(FILE *, tmpfile64, (void), tmpfile())
FORWARD(int, mkstemp64, (char *pattern), mkstemp(pattern))
FORWARD(int, fseeko64, (FILE *file, off_t to, int from), fseeko(file, to, from))
FORWARD(off_t, ftello64, (FILE *file), ftello(file))
FORWARD(void *, mmap64, (void *at, size_t size, int rights, int how, int fd, off_t offset), mmap(at, size, rights, how, fd, offset))
FORWARD_LIST(__isoc23_fscanf, (FILE *file, const char *format, ...), vfscanf(file, format, list))
FORWARD_LIST(__fprintf_chk, (FILE *file, UNUSED int level, const char *format, ...), vfprintf(file, format, list))
FORWARD_LIST(__sprintf_chk, (char *to, UNUSED int level, size_t room, const char *format, ...), vsnprintf(to, room < 4096 ? room : 4096, format, list))
FORWARD_LIST(__snprintf_chk, (char *to, size_t size, UNUSED int level, UNUSED size_t room, const char *format, ...), vsnprintf(to, size, format, list))
// clang-format on

SHIM(void, __longjmp_chk, (jmp_buf place, int value)) {
    longjmp(place, value);
}

/* For the compiler's unwinder, by which LuaJIT raises errors. */
struct found_object {
    unsigned long flags, start, end, link_map, unwind_index;
};

static int fill_if_holder(struct dl_phdr_info *info, UNUSED size_t size, void *data) {
    struct found_object *found = data;
    int holds = 0;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        unsigned long start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        if (info->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME) found->unwind_index = start;
        holds |= found->start - start < info->dlpi_phdr[i].p_memsz;
    }
    return holds;
}

SHIM(int, _dl_find_object, (unsigned long address, struct found_object *found)) {
    *found = (struct found_object){.start = address};
    return dl_iterate_phdr(fill_if_holder, found) ? 0 : -1;
}
