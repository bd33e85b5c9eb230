/* Preloaded into one program, and not its children, to inject faults into its file calls.
 *
 *   FAULT_PATHS   a glob; only calls on such paths are counted, logged and given faults
 *   FAULT_CALLS   only these, such as "write close"
 *   FAULT_LOG     a file that gets a line for each; those with a fault begin with '!'
 *   FAULT_FROM    inject from this one on, counting from 1
 *   FAULT_ODDS    or one in this many, at random
 *   FAULT_ERROR   by failing with this errno
 *   FAULT_SIGNAL  or by sending this signal to the process, or if it is negative to its group
 *   FAULT_NFS     O_TMPFILE and RENAME_EXCHANGE are unsupported, as on NFS
 *   FAULT_ALONE   no child can be left to clean up, as when the power fails */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t victim;
static atomic_int calls;

__attribute__((constructor)) static void choose_victim(void) {
    victim = getpid();
    unsetenv("LD_PRELOAD");
}

static int number(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void absolute_path(int folder, const char *name, char out[PATH_MAX]) {
    char link[32] = "/proc/self/cwd";
    if (folder != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    const ssize_t length = *name == '/' ? 0 : readlink(link, out, PATH_MAX - 1);
    const size_t start = length > 0 ? (size_t)length : 0;
    snprintf(out + start, PATH_MAX - start, "%s%s", start && *name ? "/" : "", name);
}

static void log_call(bool is_faulty, const char *call, const char *path) {
    const char *name = getenv("FAULT_LOG");
    if (!name)
        return;
    char line[PATH_MAX + 32];
    const int length = snprintf(line, sizeof line, "%s%s %s\n", is_faulty ? "!" : "", call, path);
    const long log = syscall(SYS_openat, AT_FDCWD, name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    syscall(SYS_write, log, line, length);
    syscall(SYS_close, log);
}

static bool should_inject(const char *call, int folder, const char *name) {
    const char *paths = getenv("FAULT_PATHS"), *only = getenv("FAULT_CALLS");
    if (getpid() != victim || !paths || (only && !strstr(only, call)))
        return false;
    char path[PATH_MAX];
    absolute_path(folder, name, path);
    if (fnmatch(paths, path, 0) != 0)
        return false;
    const int call_number = ++calls, from = number("FAULT_FROM"), odds = number("FAULT_ODDS");
    unsigned random;
    const bool is_faulty =
        odds ? getrandom(&random, sizeof random, 0) > 0 && random % (unsigned)odds == 0
             : from && (call_number == from || (call_number > from && number("FAULT_ERROR")));
    log_call(is_faulty, call, path);
    return is_faulty;
}

/* Whether the call is to fail. One whose signal is held back goes ahead. */
static bool inject_fault(void) {
    const int signal_number = number("FAULT_SIGNAL");
    if (signal_number)
        kill(signal_number < 0 ? 0 : victim, abs(signal_number));
    errno = number("FAULT_ERROR");
    return errno;
}

static bool fails(const char *call, int folder, const char *name) {
    return should_inject(call, folder, name) && inject_fault();
}

static int refuse(int error) {
    errno = error;
    return -1;
}

static int open_within(int folder, const char *name, int flags, va_list rest) {
    const bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE, creates = flags & O_CREAT;
    const mode_t mode = is_nameless || creates ? va_arg(rest, mode_t) : 0;
    if (is_nameless && number("FAULT_NFS"))
        return refuse(EOPNOTSUPP);
    if (fails(is_nameless || creates ? "create" : "open", folder, name))
        return -1;
    return (int)syscall(SYS_openat, folder, name, flags, mode);
}

/* From here on, parameters have the C library's names. */

int openat(int fd, const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    const int descriptor = open_within(fd, file, oflag, rest);
    va_end(rest);
    return descriptor;
}

int open(const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    const int descriptor = open_within(AT_FDCWD, file, oflag, rest);
    va_end(rest);
    return descriptor;
}

ssize_t read(int fd, void *buf, size_t nbytes) {
    return fails("read", fd, "") ? -1 : syscall(SYS_read, fd, buf, nbytes);
}

/* The fault comes after half of the bytes. */
ssize_t write(int fd, const void *buf, size_t n) {
    if (!should_inject("write", fd, ""))
        return syscall(SYS_write, fd, buf, n);
    const ssize_t written = syscall(SYS_write, fd, buf, n / 2);
    return inject_fault() ? -1 : written;
}

int close(int fd) {
    const bool is_faulty =
        (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY && should_inject("close", fd, "");
    const int outcome = (int)syscall(SYS_close, fd);
    return is_faulty && inject_fault() ? -1 : outcome;
}

int fsync(int fd) {
    return fails("flush", fd, "") ? -1 : (int)syscall(SYS_fsync, fd);
}

int flock(int fd, int operation) {
    return fails("flock", fd, "") ? -1 : (int)syscall(SYS_flock, fd, operation);
}

int mkdir(const char *path, mode_t mode) {
    if (access(path, F_OK) != 0 && fails("mkdir", AT_FDCWD, path))
        return -1;
    return (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags) {
    if (fails("name", tofd, to))
        return -1;
    return (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags) {
    if (flags && number("FAULT_NFS"))
        return refuse(EINVAL);
    if (fails("move", newfd, new))
        return -1;
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, flags);
}

int renameat(int oldfd, const char *old, int newfd, const char *new) {
    return renameat2(oldfd, old, newfd, new, 0);
}

int rename(const char *old, const char *new) {
    return renameat2(AT_FDCWD, old, AT_FDCWD, new, 0);
}

int unlinkat(int fd, const char *name, int flag) {
    return fails("delete", fd, name) ? -1 : (int)syscall(SYS_unlinkat, fd, name, flag);
}

int unlink(const char *name) {
    return unlinkat(AT_FDCWD, name, 0);
}

int pipe2(int pipedes[2], int flags) {
    return number("FAULT_ALONE") ? refuse(EMFILE) : (int)syscall(SYS_pipe2, pipedes, flags);
}
