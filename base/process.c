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
    struct stat info;
    return stat(name, &info) == 0 && S_ISREG(info.st_mode) && access(name, X_OK) == 0;
}

status_t find_program(const char *name, path_t *path) {
    if (strchr(name, '/'))
        return is_program(name) ? path_printf(path, "%s", name)
                                : FAIL(UNAVAILABLE, "cannot find %s", name);
    const char *folders = getenv("PATH");
    for (const char *folder = folders ? folders : "/usr/bin:/bin"; *folder;) {
        const size_t length = strcspn(folder, ":");
        if (length && path_printf(path, "%.*s/%s", (int)length, folder, name) == OK &&
            is_program(path->text))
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
    int wait_status = -1;
    while (waitpid(child, &wait_status, 0) < 0 && errno == EINTR)
        continue;
    return wait_status;
}

bool process_was_interrupted(int wait_status) {
    const int signal_number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGHUP;
}

status_t helper_process_start(const char *const *arguments, int socket_type, int output,
                              helper_process_t *out) {
    int socket_ends[2];
    if (socketpair(AF_UNIX, socket_type | SOCK_CLOEXEC, 0, socket_ends) != 0)
        return FAIL(SYSTEM_ERROR, "cannot start %s: %s", arguments[0], strerror(errno));
    const int streams[] = {socket_ends[1], output == TO_CHANNEL ? socket_ends[1] : output,
                           STDERR_FILENO};
    pid_t process;
    const status_t status = process_start(arguments, streams, &process);
    close(socket_ends[1]);
    if (status == OK)
        *out = (helper_process_t){process, socket_ends[0]};
    else
        close(socket_ends[0]);
    return status;
}

int helper_process_stop(helper_process_t *helper) {
    if (!helper->pid)
        return 0;
    kill(helper->pid, SIGKILL);
    close(helper->channel);
    const int wait_status = process_wait(helper->pid);
    *helper = (helper_process_t){0};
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

/* SCM_RIGHTS needs at least one byte of ordinary data beside the descriptor. */
typedef struct {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} descriptor_message_t;

static struct msghdr init_descriptor_message(descriptor_message_t *storage) {
    *storage = (descriptor_message_t){.data = {&storage->byte, 1}};
    return (struct msghdr){.msg_iov = &storage->data,
                           .msg_iovlen = 1,
                           .msg_control = storage->control,
                           .msg_controllen = sizeof storage->control};
}

bool send_descriptor(int channel, int descriptor) {
    descriptor_message_t storage;
    const struct msghdr message = init_descriptor_message(&storage);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, 0)) == 1;
}

bool receive_descriptor(int channel, int *descriptor) {
    descriptor_message_t storage;
    struct msghdr message = init_descriptor_message(&storage);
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
    void *tail = size >= 0 ? buffer_extend(out, (size_t)size) : NULL;
    if (!tail || lseek(descriptor, 0, SEEK_SET) != 0 || !read_fully(descriptor, tail, (size_t)size))
        return FAIL(SYSTEM_ERROR, "cannot read a child's output: %s", strerror(errno));
    return OK;
}

static status_t explain_failure(const char *program, int wait_status, const memory_file_t *errors) {
    SCOPED(buffer_free) buffer_t error_text = {0};
    TRY(read_stream(errors, &error_text));
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == COULD_NOT_START)
        return FAIL(UNAVAILABLE, "%s does not start; install it again%s%s", program,
                    error_text.size ? ": " : "", buffer_text(&error_text));
    if (!WIFSIGNALED(wait_status))
        return FAIL(CHECK_FAILED, "%s failed: %s", program, buffer_text(&error_text));
    const bool was_stopped =
        process_was_interrupted(wait_status) || WTERMSIG(wait_status) == SIGKILL;
    return FAIL(was_stopped ? SYSTEM_ERROR : CHECK_FAILED, "%s was ended by a signal (%s)%s%s",
                program, strsignal(WTERMSIG(wait_status)), error_text.size ? ": " : "",
                buffer_text(&error_text));
}

/* The child's streams are files in memory: unlike pipes they cannot fill up and deadlock. */
status_t process_run(const char *const *arguments, const buffer_t *input, buffer_t *output) {
    SCOPED(memory_file_close) memory_file_t child_input = {0};
    SCOPED(memory_file_close) memory_file_t child_output = {0};
    SCOPED(memory_file_close) memory_file_t errors = {0};
    TRY(memory_file_create(input ? input->data : NULL, input ? input->size : 0, &child_input));
    TRY(memory_file_create(NULL, 0, &child_output));
    TRY(memory_file_create(NULL, 0, &errors));
    pid_t child;
    TRY(process_start(
        arguments,
        (const int[]){child_input.descriptor, child_output.descriptor, errors.descriptor}, &child));
    const int wait_status = process_wait(child);
    if (wait_status != 0)
        return explain_failure(arguments[0], wait_status, &errors);
    return output ? read_stream(&child_output, output) : OK;
}
