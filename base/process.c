/* Starting and running child processes. */
#include "base/process.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_program(const char *name) {
    struct stat facts;
    return stat(name, &facts) == 0 && S_ISREG(facts.st_mode) && access(name, X_OK) == 0;
}

status_t find_program(const char *name, path_t *found) {
    if (strchr(name, '/'))
        return is_program(name) ? path_printf(found, "%s", name)
                                : FAIL(UNAVAILABLE, "cannot find %s", name);
    const char *folders = getenv("PATH");
    for (const char *folder = folders ? folders : "/usr/bin:/bin"; *folder;) {
        const size_t length = strcspn(folder, ":");
        if (length && path_printf(found, "%.*s/%s", (int)length, folder, name) == OK &&
            is_program(found->text))
            return OK;
        folder += length + (folder[length] == ':');
    }
    return FAIL(UNAVAILABLE, "cannot find %s on the PATH", name);
}

status_t executable_folder(path_t *out) {
    if (!realpath("/proc/self/exe", out->text))
        return FAIL(SYSTEM_ERROR, "cannot find this program: %s", strerror(errno));
    *strrchr(out->text, '/') = '\0';
    return OK;
}

enum { COULD_NOT_START = 127 }; /* the dynamic loader's exit status too */

/* The child dies with the calling thread, so that must outlast it. */
static status_t process_start(const char *const *arguments, const int streams[3], pid_t *child) {
    const pid_t parent = getpid();
    /* Unlike fork, _Fork runs no library's handlers: OpenBLAS's stops and joins its threads. */
    *child = _Fork();
    if (*child < 0)
        return FAIL(SYSTEM_ERROR, "cannot start %s: %s", arguments[0], strerror(errno));
    if (*child > 0)
        return OK;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int i = 0; i < 3; i++)
        dup2(streams[i], i);
    if (getppid() == parent)
        execv(arguments[0], (char *const *)arguments);
    _exit(COULD_NOT_START);
}

int process_wait(pid_t child) {
    int outcome = -1;
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    return outcome;
}

bool process_was_interrupted(int wait_status) {
    const int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return number == SIGINT || number == SIGTERM || number == SIGHUP;
}

status_t helper_process_start(const char *const *arguments, int socket_type, int output,
                              helper_process_t *out) {
    int ends[2];
    if (socketpair(AF_UNIX, socket_type | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(SYSTEM_ERROR, "cannot start %s: %s", arguments[0], strerror(errno));
    const int streams[] = {ends[1], output == TO_CHANNEL ? ends[1] : output, STDERR_FILENO};
    pid_t process;
    const status_t outcome = process_start(arguments, streams, &process);
    close(ends[1]);
    if (outcome == OK)
        *out = (helper_process_t){process, ends[0]};
    else
        close(ends[0]);
    return outcome;
}

int helper_process_stop(helper_process_t *self) {
    if (!self->pid)
        return 0;
    kill(self->pid, SIGKILL);
    close(self->channel);
    const int wait_status = process_wait(self->pid);
    *self = (helper_process_t){0};
    return wait_status;
}

status_t memory_file_create(const void *bytes, size_t size, memory_file_t *out) {
    *out = (memory_file_t){.descriptor = memfd_create("opscope", MFD_CLOEXEC)};
    if (out->descriptor >= 0)
        snprintf(out->name, sizeof out->name, "/proc/%d/fd/%d", getpid(), out->descriptor);
    if (out->descriptor >= 0 && write_fully(out->descriptor, bytes, size) &&
        lseek(out->descriptor, 0, SEEK_SET) == 0)
        return OK;
    const int error = errno;
    memory_file_close(out);
    return FAIL(SYSTEM_ERROR, "cannot make a file in memory: %s", strerror(error));
}

void memory_file_close(memory_file_t *file) {
    if (file->name[0])
        close(file->descriptor);
    *file = (memory_file_t){0};
}

/* A descriptor can travel only beside some data. */
typedef struct {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} parcel_t;

static struct msghdr address_parcel(parcel_t *room) {
    *room = (parcel_t){.data = {&room->byte, 1}};
    return (struct msghdr){.msg_iov = &room->data,
                           .msg_iovlen = 1,
                           .msg_control = room->control,
                           .msg_controllen = sizeof room->control};
}

bool send_descriptor(int channel, int descriptor) {
    parcel_t room;
    const struct msghdr message = address_parcel(&room);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, 0)) == 1;
}

bool receive_descriptor(int channel, int *descriptor) {
    parcel_t room;
    struct msghdr message = address_parcel(&room);
    errno = 0;
    if (TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC)) != 1 ||
        !CMSG_FIRSTHDR(&message))
        return false;
    memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *descriptor);
    return true;
}

static status_t read_stream(const memory_file_t *stream, buffer_t *out) {
    const int descriptor = stream->descriptor;
    const off_t size = lseek(descriptor, 0, SEEK_END);
    void *room = size >= 0 ? buffer_extend(out, (size_t)size) : NULL;
    if (!room || lseek(descriptor, 0, SEEK_SET) != 0 || !read_fully(descriptor, room, (size_t)size))
        return FAIL(SYSTEM_ERROR, "cannot read a child's output: %s", strerror(errno));
    return OK;
}

static status_t explain_failure(const char *program, int wait_status, const memory_file_t *errors) {
    SCOPED(buffer_free) buffer_t complaint = {0};
    TRY(read_stream(errors, &complaint));
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == COULD_NOT_START)
        return FAIL(UNAVAILABLE, "%s does not start; install it again%s%s", program,
                    complaint.size ? ": " : "", buffer_text(&complaint));
    if (!WIFSIGNALED(wait_status))
        return FAIL(CHECK_FAILED, "%s failed: %s", program, buffer_text(&complaint));
    const bool was_stopped =
        process_was_interrupted(wait_status) || WTERMSIG(wait_status) == SIGKILL;
    return FAIL(was_stopped ? SYSTEM_ERROR : CHECK_FAILED, "%s was ended by a signal (%s)%s%s",
                program, strsignal(WTERMSIG(wait_status)), complaint.size ? ": " : "",
                buffer_text(&complaint));
}

/* The child's streams are files in memory: unlike pipes they cannot fill up and deadlock. */
status_t process_run(const char *const *arguments, const buffer_t *input, buffer_t *output) {
    SCOPED(memory_file_close) memory_file_t given = {0};
    SCOPED(memory_file_close) memory_file_t results = {0};
    SCOPED(memory_file_close) memory_file_t errors = {0};
    TRY(memory_file_create(input ? input->data : NULL, input ? input->size : 0, &given));
    TRY(memory_file_create(NULL, 0, &results));
    TRY(memory_file_create(NULL, 0, &errors));
    pid_t child;
    TRY(process_start(
        arguments, (const int[]){given.descriptor, results.descriptor, errors.descriptor}, &child));
    const int wait_status = process_wait(child);
    if (wait_status != 0)
        return explain_failure(arguments[0], wait_status, &errors);
    return output ? read_stream(&results, output) : OK;
}
