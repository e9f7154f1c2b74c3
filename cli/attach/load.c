#include "cli/attach/load.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/collect/shared/pools.h"
#include "cli/native/hidden.h"
#include "cli/process/program.h"
#include "src/wire/attach.h"
#include "src/wire/kernel.h"

struct work {
    struct lp_load *load;
    struct lp_borrowed borrowed;
    const uint64_t *functions;
    pid_t pid;
};

/* A file that only the process and we can reach, whatever its user and namespaces. */
struct shared_file {
    int theirs, ours;
};

static int call_system(struct work *work, long number, uint64_t a, uint64_t b) {
    return (int)lp_borrowed_call(&work->borrowed, work->functions[LP_SYSCALL], (uint64_t)number, a,
                                 b);
}

static int borrow_descriptor(pid_t pid, int fd) {
    char *path = lp_format("/proc/%d/fd/%d", pid, fd);
    int copy = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    free(path);
    int process = copy < 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (process >= 0) {
        copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
        close(process);
    }
    return copy;
}

static void close_shared(struct work *work, struct shared_file file) {
    if (file.theirs >= 0) call_system(work, SYS_close, (uint64_t)file.theirs, 0);
    if (file.ours >= 0) close(file.ours);
}

/* The process could name any file of its own. Only an empty memfd is written to. */
static struct shared_file open_shared(struct work *work, const char *name) {
    struct stat info;
    struct shared_file file = {call_system(work, SYS_memfd_create,
                                           lp_borrowed_text(&work->borrowed, name),
                                           MFD_CLOEXEC | MFD_ALLOW_SEALING),
                               -1};
    if (file.theirs >= 0) file.ours = borrow_descriptor(work->pid, file.theirs);
    if (file.ours >= 0 && fstat(file.ours, &info) == 0 && !info.st_size && !info.st_nlink &&
        fcntl(file.ours, F_GET_SEALS) >= 0)
        return file;
    close_shared(work, file);
    return (struct shared_file){-1, -1};
}

static char *loader_refusal(struct work *work) {
    struct lp_remote *remote = &work->load->objects->remote;
    char text[512];
    if (!work->functions[LP_DLERROR])
        return lp_copy(
            "its loader refused luaprof's library, as happens in a chroot without /proc");
    uint64_t error = lp_borrowed_call(&work->borrowed, work->functions[LP_DLERROR], 0, 0, 0);
    lp_remote_look(remote, work->pid, NULL);
    lp_peek_text(&remote->memory, error, text, sizeof text);
    lp_borrowed_call(&work->borrowed, work->functions[LP_DLERROR], 0, 0, 0); /* frees the message */
    return lp_format("its loader refused luaprof's library (%s)%s", text,
                     strstr(text, "No such file") ? ", as happens in a chroot without /proc" : "");
}

static uint64_t open_library(struct work *work, const char *path) {
    uint64_t copy = lp_borrowed_text(&work->borrowed, path);
    if (!copy) return 0;
    uint64_t handle = lp_borrowed_call(&work->borrowed, work->functions[LP_DLOPEN], copy,
                                       RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE, 0);
    free(work->load->problem);
    work->load->problem = handle ? NULL : loader_refusal(work);
    return handle;
}

static bool sees_our_file(pid_t pid, const char *path) {
    struct stat ours, theirs;
    char *inside = lp_format("/proc/%d/root%s", pid, path);
    bool same = stat(path, &ours) == 0 && stat(inside, &theirs) == 0 &&
                ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    free(inside);
    return same;
}

/* The loader remembers a library by its path. This spelling is one that the program will not use
 * for a descriptor of its own. */
static uint64_t open_copy(struct work *work, const char *library) {
    struct shared_file file = open_shared(work, LP_LIBRARY_STEM ".so");
    int source = open(library, O_RDONLY | O_CLOEXEC);
    uint64_t handle = 0;
    ssize_t sent = -1;
    while (file.ours >= 0 && (sent = sendfile(file.ours, source, NULL, INT32_MAX)) > 0) {
    }
    if (source >= 0) close(source);
    char *path = lp_format("/proc/thread-self/fd/../fd/./%d", file.theirs);
    if (sent == 0) handle = open_library(work, path);
    free(path);
    close_shared(work, file);
    return handle;
}

static uint64_t control_offset(const char *library) {
    struct lp_elf image;
    uint64_t offset = 0;
    if (!lp_program_open(library, &image)) return 0;
    struct lp_symbols symbols = lp_elf_symbols(&image, SHT_DYNSYM);
    for (size_t i = 0; i < symbols.count; i++)
        if (symbols.table[i].st_name < symbols.names_size &&
            strcmp(symbols.names + symbols.table[i].st_name, LP_CONTROL_SYMBOL) == 0)
            offset = symbols.table[i].st_value;
    lp_program_close(&image);
    return offset;
}

/* The handle is the library's place in the loader's list. */
static uint64_t find_control(struct work *work, const char *library) {
    uint64_t offset = control_offset(library), bias;
    if (!offset) {
        work->load->problem = lp_format("%s cannot be read; install luaprof again", library);
        return 0;
    }
    /* The copy seldom fails, and in musl a failure would replace the program's message of dlerror.
     */
    bool is_copy_first = work->load->objects->has_musl;
    uint64_t handle = is_copy_first ? open_copy(work, library) : 0;
    if (!handle && sees_our_file(work->pid, library)) handle = open_library(work, library);
    if (!handle && !is_copy_first) handle = open_copy(work, library);
    if (!handle || work->borrowed.failure ||
        !lp_halt_peek(work->borrowed.thread, handle + offsetof(struct link_map, l_addr), 8, &bias))
        return 0;
    return bias + offset;
}

/* musl's loader needs a barrier. In a process that has not asked for those, it would make one with
 * a signal to each thread. */
static uint64_t find_control_in_musl(struct work *work) {
    if (call_system(work, SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) != 0) {
        if (!work->borrowed.failure)
            work->load->problem = lp_copy("it is refused membarrier, without which musl would "
                                          "interrupt its threads; start it with 'luaprof run'");
        return 0;
    }
    const char *usual = work->load->library;
    char *library =
        lp_format("%.*s" LP_LIBRARY_STEM "-musl.so", (int)(basename(usual) - usual), usual);
    uint64_t control = find_control(work, library);
    free(library);
    return control;
}

static void name_allocators(const struct lp_inspection *inspection, struct lp_pool_header *header) {
    size_t count = 0;
    LP_EACH (main, inspection->mains) {
        size_t at = 0;
        while (at < count && header->allocators[at] != main->allocator) at++;
        if (at == count && count < LP_MAX_ALLOCATORS) header->allocators[count++] = main->allocator;
    }
}

static void start(struct work *work, const struct lp_control *control) {
    struct lp_load *load = work->load;
    struct shared_file file = open_shared(work, LP_POOL_FILE);
    uint32_t chunks = LP_MAX(lp_pool_largest_file(), LP_POOL_MIN_CHUNKS);
    if (file.ours < 0) return;
    load->pool = lp_collector_make_pool(load->collector, file.ours, chunks);
    if (!load->pool)
        load->problem = lp_format("no memory can be shared with it (%s)", strerror(errno));
    else
        name_allocators(load->inspection, load->pool->map.header);
    if (load->pool) lp_answers_post_all(&load->pool->map.header->answers, &load->objects->maps);
    load->list = lp_objects_list(load->objects);
    uint64_t result = load->pool ? lp_borrowed_call(&work->borrowed, (uint64_t)control->start,
                                                    (uint64_t)file.theirs, chunks, 0)
                                 : UINT64_MAX;
    close_shared(work, file);
    load->is_busy = result == LP_START_BUSY;
    if (result == LP_START_NO_MEMORY)
        load->problem = lp_copy("its limit on address space or on locked memory leaves no room for "
                                "luaprof's shared memory");
    if (!load->pool || (result == LP_STARTED && !work->borrowed.failure)) return;
    lp_pool_destroy(load->pool);
    load->pool = NULL;
}

void lp_load(struct lp_load *load, struct lp_tracee *thread) {
    struct lp_objects *objects = load->objects;
    struct work work = {load, .functions = objects->functions, .pid = objects->maps.pid};
    struct lp_control control = {0};
    lp_borrow(&work.borrowed, thread, objects);
    load->is_unsafe = work.borrowed.failure;
    if (!objects->control && !load->is_unsafe)
        objects->control =
            objects->has_musl ? find_control_in_musl(&work) : find_control(&work, load->library);
    if (objects->control && !load->is_unsafe &&
        pread(load->memory, &control, sizeof control, (off_t)objects->control) > 0 &&
        control.version == LP_WIRE_VERSION)
        start(&work, &control);
    lp_borrowed_return(&work.borrowed);
    load->may_succeed_later = work.borrowed.may_succeed_later;
    if (load->pool || load->is_busy || load->problem) return;
    load->problem =
        lp_copy(work.borrowed.failure ? work.borrowed.failure
                : objects->control && control.version != LP_WIRE_VERSION
                    ? "it holds the library of another version of luaprof until it is restarted"
                    : "it cannot make a memfd: it may have no descriptor to spare");
}
