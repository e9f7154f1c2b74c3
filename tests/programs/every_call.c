/* every_call.c: blocks a thread in each call of a table, for argv[1] milliseconds, and prints the
 * call, the thread's id and what it waited on. Calls are found by name, as the loader finds them.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "asleep.h"

#define CALL(name, target, ...) start(#name, target, (const long[7]){__VA_ARGS__})
#define P(pointer) ((long)(pointer))

static struct call {
    const char *name;
    char target[512];
    long (*function)(long, long, long, long, long, long, long);
    long arguments[7];
    pthread_t thread;
    _Atomic pid_t tid;
    atomic_bool returned;
} calls[128], *end = calls;

static char byte[1];
static struct iovec vector = {byte, 1};
static struct mmsghdr message = {.msg_hdr = {.msg_iov = &vector, .msg_iovlen = 1}};
static struct timespec hour = {3600, 0}, far = {.tv_sec = 4000000000};

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static atomic_bool released;
static int child_input[2];

static void *make_call(void *data) {
    struct call *call = data;
    const long *a = call->arguments;
    call->tid = gettid();
    call->function(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    if (strstr(call->name, "_mutex_")) pthread_mutex_unlock(&held);
    if (strstr(call->name, "_rwlock_")) pthread_rwlock_unlock(&written);
    call->returned = 1;
    return NULL;
}

static void start(const char *name, const char *target, const long arguments[7]) {
#ifndef __GLIBC__
    if (!dlsym(RTLD_DEFAULT, name) || strstr(name, "64")) return;
#endif
    struct call *call = end++;
    *call = (struct call){.name = name, .function = dlsym(RTLD_DEFAULT, name)};
    snprintf(call->target, sizeof call->target, "%s", target);
    memcpy(call->arguments, arguments, sizeof call->arguments);
    if (!call->function || pthread_create(&call->thread, NULL, make_call, call)) abort();
    while (!call->tid) usleep(100);
}

static const char *name_of(int fd) {
    static char name[512];
    char link[32];
    memset(name, 0, sizeof name);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, name, sizeof name - 1) > 0 ? name : "";
}

static int filled(int fd) {
    static char block[4096];
    fcntl(fd, F_SETFL, O_NONBLOCK);
    while (write(fd, block, sizeof block) > 0) {
    }
    fcntl(fd, F_SETFL, 0);
    return fd;
}

static void block_on_pipes(void) {
    static struct pollfd wanted;
    static struct epoll_event event;
    int empty[2], full[2], epoll = epoll_create1(0);
    if (pipe(empty) || pipe(full)) abort();
    int in = empty[0], out = filled(full[1]);
    wanted = (struct pollfd){in, POLLIN, 0};
    CALL(read, name_of(in), in, P(byte), 1);
    CALL(__read_chk, name_of(in), in, P(byte), 1, 1);
    CALL(readv, name_of(in), in, P(&vector), 1);
    CALL(preadv2, name_of(in), in, P(&vector), 1, -1);
    CALL(preadv64v2, name_of(in), in, P(&vector), 1, -1);
    CALL(write, name_of(out), out, P(byte), 1);
    CALL(writev, name_of(out), out, P(&vector), 1);
    CALL(pwritev2, name_of(out), out, P(&vector), 1, -1);
    CALL(pwritev64v2, name_of(out), out, P(&vector), 1, -1);
    CALL(poll, name_of(in), P(&wanted), 1, -1);
    CALL(__poll_chk, name_of(in), P(&wanted), 1, -1, sizeof wanted);
    CALL(ppoll, name_of(in), P(&wanted), 1);
    CALL(__ppoll_chk, name_of(in), P(&wanted), 1, 0, 0, sizeof wanted);
    CALL(select, "", 0);
    CALL(pselect, "", 0);
    CALL(epoll_wait, "", epoll, P(&event), 1, -1);
    CALL(epoll_pwait, "", epoll, P(&event), 1, -1);
}

static int tcp_listener(struct sockaddr_in *address, char name[32]) {
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    if (bind(fd, (void *)address, size) || listen(fd, 0) || getsockname(fd, (void *)address, &size))
        abort();
    snprintf(name, 32, "127.0.0.1:%d", ntohs(address->sin_port));
    return fd;
}

/* Its one connection fills a listener's backlog, so the next connect blocks. */
static void block_on_tcp(void) {
    static struct sockaddr_in idle_address, address;
    static char idle_name[32], peer[32];
    int idle = tcp_listener(&idle_address, idle_name), busy = tcp_listener(&address, peer);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (void *)&address, sizeof address)) abort();
    poll(&(struct pollfd){busy, POLLIN, 0}, 1, -1);
    CALL(accept, idle_name, idle);
    CALL(accept4, idle_name, idle);
    CALL(connect, peer, socket(AF_INET, SOCK_STREAM, 0), P(&address), sizeof address);
    CALL(recv, peer, fd, P(byte), 1);
    CALL(__recv_chk, peer, fd, P(byte), 1, 1);
    CALL(recvfrom, peer, fd, P(byte), 1);
    CALL(__recvfrom_chk, peer, fd, P(byte), 1, 1);
    CALL(recvmsg, peer, fd, P(&message.msg_hdr));
    CALL(recvmmsg, peer, fd, P(&message), 1);
}

static void block_on_local_socket(void) {
    static struct sockaddr_un address = {AF_UNIX, "socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), fd = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink("socket");
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1) ||
        connect(fd, (void *)&address, sizeof address))
        abort();
    filled(fd);
    CALL(send, "socket", fd, P(byte), 1);
    CALL(sendto, "socket", fd, P(byte), 1);
    CALL(sendmsg, "socket", fd, P(&message.msg_hdr));
    CALL(sendmmsg, "socket", fd, P(&message), 1);
    CALL(sendfile, "socket", fd, open("/proc/self/exe", O_RDONLY), 0, 1);
    CALL(sendfile64, "socket", fd, open("/proc/self/exe", O_RDONLY), 0, 1);
}

static void block_on_files(void) {
    mkfifo("fifo", 0600);
    CALL(open, "fifo", P("fifo"), O_WRONLY);
    CALL(open64, "fifo", P("fifo"), O_WRONLY);
    CALL(__open_2, "fifo", P("fifo"), O_WRONLY);
    CALL(__open64_2, "fifo", P("fifo"), O_WRONLY);
    CALL(openat, "fifo", AT_FDCWD, P("fifo"), O_WRONLY);
    CALL(openat64, "fifo", AT_FDCWD, P("fifo"), O_WRONLY);
    CALL(__openat_2, "fifo", AT_FDCWD, P("fifo"), O_WRONLY);
    CALL(__openat64_2, "fifo", AT_FDCWD, P("fifo"), O_WRONLY);
    CALL(creat, "fifo", P("fifo"), 0600);
    CALL(creat64, "fifo", P("fifo"), 0600);
    CALL(fopen, "fifo", P("fifo"), P("w"));
    CALL(fopen64, "fifo", P("fifo"), P("w"));
    int owner = creat("lock", 0600);
    flock(owner, LOCK_EX);
    CALL(flock, name_of(owner), open("lock", O_RDONLY), LOCK_EX);
}

static void block_on_time_and_children(void) {
    static sigset_t none;
    static siginfo_t info;
    CALL(sleep, "", 3600);
    CALL(usleep, "", 2000000000);
    CALL(nanosleep, "", P(&hour));
    CALL(clock_nanosleep, "", CLOCK_MONOTONIC, 0, P(&hour));
    CALL(pause, "", 0);
    CALL(sigsuspend, "", P(&none));
    static sigset_t ending;
    sigaddset(&ending, SIGUSR1);
    CALL(sigwaitinfo, "", P(&ending));
    CALL(sigtimedwait, "", P(&ending), 0, P(&hour));
    CALL(wait, "", 0);
    CALL(waitpid, "", -1);
    CALL(waitid, "", P_ALL, 0, P(&info), WEXITED);
    CALL(wait3, "", 0);
    CALL(wait4, "", -1);
}

static long locked_mutex(void) {
    static pthread_mutex_t mutexes[3], *next = mutexes;
    pthread_mutex_t *mutex = next++;
    pthread_mutex_init(mutex, NULL);
    pthread_mutex_lock(mutex);
    return P(mutex);
}

static void *linger(void *unused) {
    while (!released) usleep(20000);
    return unused;
}

static long lingering_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, linger, NULL)) abort();
    return P(thread);
}

static void block_on_locks(void) {
    static char holder[64];
#ifdef __GLIBC__ /* musl notes none */
    snprintf(holder, sizeof holder, "held by every_call %d", getpid());
#endif
    static sem_t semaphore;
    static int word;
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&written);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 0);
    CALL(pthread_mutex_lock, holder, P(&held));
    CALL(pthread_mutex_timedlock, holder, P(&held), P(&far));
    CALL(pthread_mutex_clocklock, holder, P(&held), CLOCK_REALTIME, P(&far));
    CALL(pthread_rwlock_rdlock, holder, P(&written));
    CALL(pthread_rwlock_wrlock, holder, P(&written));
    CALL(pthread_rwlock_timedrdlock, holder, P(&written), P(&far));
    CALL(pthread_rwlock_timedwrlock, holder, P(&written), P(&far));
    CALL(pthread_rwlock_clockrdlock, holder, P(&written), CLOCK_REALTIME, P(&far));
    CALL(pthread_rwlock_clockwrlock, holder, P(&written), CLOCK_REALTIME, P(&far));
    CALL(pthread_cond_wait, "", P(&condition), locked_mutex());
    CALL(pthread_cond_timedwait, "", P(&condition), locked_mutex(), P(&far));
    CALL(pthread_cond_clockwait, "", P(&condition), locked_mutex(), CLOCK_REALTIME, P(&far));
    CALL(pthread_barrier_wait, "", P(&barrier));
    CALL(pthread_join, "", lingering_thread());
    CALL(pthread_timedjoin_np, "", lingering_thread(), 0, P(&far));
    CALL(pthread_clockjoin_np, "", lingering_thread(), 0, CLOCK_REALTIME, P(&far));
    CALL(sem_wait, "", P(&semaphore));
    CALL(sem_timedwait, "", P(&semaphore), P(&far));
    CALL(sem_clockwait, "", P(&semaphore), CLOCK_REALTIME, P(&far));
    CALL(syscall, "", SYS_futex, P(&word), FUTEX_WAIT_PRIVATE);
}

static void ignore(int number) {
    (void)number;
}

/* A signal ends every call but those of pthreads. */
static void release_all(void) {
    released = 1;
    pthread_mutex_unlock(&held);
    pthread_rwlock_unlock(&written);
    pthread_cond_broadcast(&condition);
    pthread_barrier_wait(&barrier);
    for (struct call *call = calls; call < end; call++) pthread_kill(call->thread, SIGUSR1);
    for (struct call *call = calls; call < end; call++) {
        for (; !call->returned; usleep(1000)) pthread_kill(call->thread, SIGUSR1);
        pthread_join(call->thread, NULL);
        printf("%s\t%d\t%s\n", call->name, call->tid, call->target);
    }
}

int main(int count, char **arguments) {
    if (count != 2 || pipe(child_input)) return 2;
    if (fork() == 0) _exit(close(child_input[1]) || read(child_input[0], byte, 1));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    block_on_pipes();
    block_on_tcp();
    block_on_local_socket();
    block_on_files();
    block_on_time_and_children();
    block_on_locks();
    for (struct call *call = calls; call < end; call++) await_sleep(call->tid);
    usleep(1000 * atoi(arguments[1]));
    release_all();
    close(child_input[1]);
    wait(NULL);
}
