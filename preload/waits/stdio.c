/* stdio.c: every FILE reaches the kernel through two entries of a function table in glibc.
 * Replacing those covers all of stdio, and costs nothing while a buffer serves the call. */
#include "preload/waits/stdio.h"

#include <stdio.h>
#include <unistd.h>

#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/patch.h"
#include "preload/waits/wait.h"

typedef ssize_t transfer(FILE *file, void *data, ssize_t size);

static transfer *real_read, *real_write;

static ssize_t watch(enum lp_call call, transfer *real, FILE *file, void *data, ssize_t size) {
    uint64_t fd = (uint64_t)file->_fileno, begin = lp_wait_begin(call, fd);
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

static void redirect(transfer **entry, transfer *real, transfer *watched) {
    if (lp_edits_are_listed())
        lp_edits_add_pointer((const void *)entry, (uint64_t)real, (uint64_t)watched);
    else
        *entry = watched;
}

/* In each table the write entry follows the read entry. */
static int redirect_if_libc(struct dl_phdr_info *info, size_t size, void *unused) {
    struct lp_elf elf = lp_loaded_elf(info);
    const Elf64_Sym *reader = lp_dynamic_lookup(lp_dynamic_of(&elf), "_IO_file_read");
    const Elf64_Sym *writer = lp_dynamic_lookup(lp_dynamic_of(&elf), "_IO_file_write");
    const Elf64_Phdr *constants = lp_elf_segment(&elf, PT_GNU_RELRO);
    (void)size, (void)unused;
    if (!reader || !writer || !constants) return 0;
    real_read = (transfer *)(elf.bias + reader->st_value);
    real_write = (transfer *)(elf.bias + writer->st_value);
    /* The loader protects only whole pages, and what follows them must stay writable. */
    uint64_t start = (elf.bias + constants->p_vaddr) & ~UINT64_C(7);
    uint64_t end = (elf.bias + constants->p_vaddr + constants->p_memsz) & -(uint64_t)getpagesize();
    bool writes = !lp_edits_are_listed();
    if (end <= start || (writes && !lp_patch_unprotect((void *)start, end - start, true))) return 1;
    for (transfer **entry = (transfer **)start; entry + 1 < (transfer **)end; entry++)
        if ((entry[0] == real_read && entry[1] == real_write) || entry[0] == file_read) {
            redirect(entry, real_read, file_read);
            redirect(entry + 1, real_write, file_write);
        }
    if (writes) lp_patch_unprotect((void *)start, end - start, false);
    return 1;
}

void lp_stdio_watch(void) {
    dl_iterate_phdr(redirect_if_libc, NULL);
}
