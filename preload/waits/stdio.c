/* stdio.c: every FILE reaches the kernel through two functions, which glibc keeps in a table and
 * musl in the FILE. Standing in front of those covers all of stdio, and costs nothing while a
 * buffer serves the call. A third closes the file, which libc also does with those that it has
 * opened for itself. */
#include "preload/waits/stdio.h"

#include <stdio.h>
#include <unistd.h>

#include "preload/core/libc.h"
#include "preload/loader/callers.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/patch.h"
#include "preload/waits/targets.h"
#include "preload/waits/wait.h"
#include "src/lua/memory.h"

typedef ssize_t transfer(FILE *file, void *data, ssize_t size);

/* Places in a table, from the read entry. */
enum { READ, WRITE, CLOSE = 3 };

static transfer *real_read, *real_write;
static int (*real_close)(FILE *file);

static ssize_t watch(enum lp_call call, transfer *real, FILE *file, void *data, ssize_t size) {
    uint64_t fd = (uint64_t)lp_file_descriptor(file), begin = lp_wait_begin(call, fd);
    ssize_t result = real(file, data, size);
    lp_wait_end(call, fd, begin);
    return result;
}

static ssize_t file_read(FILE *file, void *data, ssize_t size) {
    return watch(LP_CALL_read, real_read, file, data, size);
}

static ssize_t file_write(FILE *file, void *data, ssize_t size) {
    return watch(LP_CALL_write, real_write, file, data, size);
}

static int file_close(FILE *file) {
    int fd = lp_file_descriptor(file);
    lp_target_changes(fd);
    int result = real_close(file);
    lp_target_changes(fd);
    return result;
}

static void redirect(uint64_t *entry, uint64_t real, uint64_t watched) {
    if (*entry != real && *entry != watched) return;
    if (lp_edits_are_listed())
        lp_edits_add_pointer(entry, real, watched);
    else
        *entry = watched;
}

/* The entries are ours already if the last launcher was killed. */
static void redirect_if_table(uint64_t *entries) {
    if ((entries[READ] != (uint64_t)real_read || entries[WRITE] != (uint64_t)real_write) &&
        entries[READ] != (uint64_t)file_read)
        return;
    redirect(entries + READ, (uint64_t)real_read, (uint64_t)file_read);
    redirect(entries + WRITE, (uint64_t)real_write, (uint64_t)file_write);
    redirect(entries + CLOSE, (uint64_t)real_close, (uint64_t)file_close);
}

static int redirect_if_libc(struct dl_phdr_info *info, size_t size, void *unused) {
    struct lp_elf elf = lp_loaded_elf(info);
    const Elf64_Sym *reader = lp_dynamic_lookup(lp_dynamic_of(&elf), "_IO_file_read");
    const Elf64_Sym *writer = lp_dynamic_lookup(lp_dynamic_of(&elf), "_IO_file_write");
    const Elf64_Sym *closer = lp_dynamic_lookup(lp_dynamic_of(&elf), "_IO_file_close");
    const Elf64_Phdr *constants = lp_elf_segment(&elf, PT_GNU_RELRO);
    (void)size, (void)unused;
    if (!reader || !writer || !closer || !constants) return 0;
    real_read = (transfer *)(elf.bias + reader->st_value);
    real_write = (transfer *)(elf.bias + writer->st_value);
    real_close = (int (*)(FILE *))(elf.bias + closer->st_value);
    /* The loader protects only whole pages, and what follows them must stay writable. */
    uint64_t start = (elf.bias + constants->p_vaddr) & ~UINT64_C(7);
    uint64_t end = (elf.bias + constants->p_vaddr + constants->p_memsz) & -(uint64_t)getpagesize();
    bool writes = !lp_edits_are_listed();
    if (end <= start || (writes && !lp_patch_unprotect((void *)start, end - start, true))) return 1;
    for (uint64_t *entry = (uint64_t *)start; entry + CLOSE < (uint64_t *)end; entry++)
        redirect_if_table(entry);
    if (writes) lp_patch_unprotect((void *)start, end - start, false);
    return 1;
}

/* Those of musl's functions have no symbols, and none is longer than this. */
#define MUSL_FUNCTION_SIZE 384

static struct lp_patch patch_of_member(const FILE *file, size_t offset, uint64_t handler) {
    uint64_t address = lp_peek(NULL, (uint64_t)file + offset, 8);
    struct lp_elf elf = lp_elf_with_code(address, true);
    struct lp_patch patch = {.handler = handler};
    if (elf.segments && elf.bias == lp_dynamic_libc().bias)
        patch.function = lp_elf_bytes(&elf, address - elf.bias, PF_X);
    if (patch.function.size > MUSL_FUNCTION_SIZE) patch.function.size = MUSL_FUNCTION_SIZE;
    patch.function.address = address;
    return patch;
}

/* The standard streams show where the functions are. All three are patched, or none, and only
 * once. */
static void patch_musl(void) {
    enum { CLOSE_MEMBER = 24, READ_MEMBER = 64, WRITE_MEMBER = 72 };
    if (real_read || lp_file_descriptor(stdin) != STDIN_FILENO ||
        lp_file_descriptor(stderr) != STDERR_FILENO)
        return;
    struct lp_patch patches[] = {patch_of_member(stderr, CLOSE_MEMBER, (uint64_t)file_close),
                                 patch_of_member(stdin, READ_MEMBER, (uint64_t)file_read),
                                 patch_of_member(stderr, WRITE_MEMBER, (uint64_t)file_write)};
    for (size_t i = 0; i < 3; i++) patches[i].edit = lp_edits_jump(LP_EDIT_STDIO + i);
    void *page = lp_patch_prepare(patches, 3, 0);
    real_close = (int (*)(FILE *))patches[0].original;
    real_read = (transfer *)patches[1].original;
    real_write = (transfer *)patches[2].original;
    if (real_close && real_read && real_write)
        lp_patch_apply(patches, 3, page);
    else
        lp_patch_free(page);
}

void lp_stdio_watch(void) {
    if (lp_libc_is_musl())
        patch_musl();
    else
        dl_iterate_phdr(redirect_if_libc, NULL);
}
