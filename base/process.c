/* Starting and running child processes. */
#include "base/process.h"

#include <errno.h>
#include <signal.h>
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

status process_find(const char *name, path *found) {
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

status process_folder(path *out) {
    if (!realpath("/proc/self/exe", out->text))
        return FAIL(SYSTEM_ERROR, "cannot find this program: %s", strerror(errno));
    *strrchr(out->text, '/') = '\0';
    return OK;
}

status process_start(const char *const *arguments, const int streams[3], pid_t *child) {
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
    _exit(127);
}

int process_wait(pid_t child) {
    int outcome = -1;
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    return outcome;
}

/* A descriptor can travel only beside some data. */
typedef struct {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} parcel;

static struct msghdr address_parcel(parcel *room) {
    *room = (parcel){.data = {&room->byte, 1}};
    return (struct msghdr){.msg_iov = &room->data,
                           .msg_iovlen = 1,
                           .msg_control = room->control,
                           .msg_controllen = sizeof room->control};
}

bool send_descriptor(int channel, int descriptor) {
    parcel room;
    const struct msghdr message = address_parcel(&room);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, 0)) == 1;
}

bool receive_descriptor(int channel, int *descriptor) {
    parcel room;
    struct msghdr message = address_parcel(&room);
    errno = 0;
    if (TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC)) != 1 ||
        !CMSG_FIRSTHDR(&message))
        return false;
    memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *descriptor);
    return true;
}

/* A child's streams are files in memory: unlike pipes they cannot fill up and deadlock. */
typedef struct {
    int descriptors[3];
} memory_streams;

static void streams_close(memory_streams *streams) {
    for (int i = 0; i < 3; i++)
        if (streams->descriptors[i] >= 0)
            close(streams->descriptors[i]);
}

static status read_stream(int descriptor, buffer *out) {
    const off_t size = lseek(descriptor, 0, SEEK_END);
    void *room = size >= 0 ? buffer_extend(out, (size_t)size) : NULL;
    if (!room || lseek(descriptor, 0, SEEK_SET) != 0 || !read_fully(descriptor, room, (size_t)size))
        return FAIL(SYSTEM_ERROR, "cannot read a child's output: %s", strerror(errno));
    return OK;
}

status process_run(const char *const *arguments, const buffer *input, buffer *output) {
    SCOPED(streams_close) memory_streams streams = {{-1, -1, -1}};
    int *descriptors = streams.descriptors;
    for (int i = 0; i < 3; i++) {
        descriptors[i] = memfd_create("opscope", MFD_CLOEXEC);
        if (descriptors[i] < 0)
            return FAIL(SYSTEM_ERROR, "cannot run %s: %s", arguments[0], strerror(errno));
    }
    if (input && (!write_fully(descriptors[0], input->data, input->size) ||
                  lseek(descriptors[0], 0, SEEK_SET) != 0))
        return FAIL(SYSTEM_ERROR, "cannot feed %s: %s", arguments[0], strerror(errno));
    pid_t child;
    TRY(process_start(arguments, descriptors, &child));
    if (process_wait(child) == 0)
        return output ? read_stream(descriptors[1], output) : OK;
    SCOPED(buffer_free) buffer complaint = {0};
    TRY(read_stream(descriptors[2], &complaint));
    return FAIL(CHECK_FAILED, "%s failed: %s", arguments[0], buffer_text(&complaint));
}
