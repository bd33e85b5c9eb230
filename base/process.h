/* Child processes. None goes through a shell, and none outlives this process. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <sys/types.h>

#include "base/files.h"

/* Finds a program as the shell would. One that is absent is UNAVAILABLE. */
status process_find(const char *name, path *found);

/* The folder that holds this program. */
status process_folder(path *out);

/* Waits for a child and returns its wait status. */
int process_wait(pid_t child);

/* Whether that status tells of a request to stop, which is no fault of the child's. */
bool process_was_interrupted(int wait_status);

/* A child that serves this process over a socket. All zeros is none. */
typedef struct {
    pid_t process;
    int channel;
} companion;

enum { TO_CHANNEL = -1 };

/* Starts arguments[0], a path. The socket is its standard input; `output`, a descriptor or
 * TO_CHANNEL, is its standard output; and its standard error is this process's. */
status companion_start(const char *const *arguments, int socket_type, int output, companion *out);

/* Kills it and returns its wait status, or 0 if there is none. */
int companion_stop(companion *self);

/* A file in memory, with a name by which a child can open it. All zeros is none. */
typedef struct {
    int descriptor;
    char name[48];
} memory_file;

/* Its offset is left at the start. */
status memory_file_create(const void *bytes, size_t size, memory_file *out);
void memory_file_close(memory_file *file);

/* Pass an open file over a Unix socket. They fail as write_fully() and read_fully() do. */
bool send_descriptor(int channel, int descriptor);
bool receive_descriptor(int channel, int *descriptor);

/* Runs a program to its end. `input` and `output` may be NULL. If the program fails, the result
 * is CHECK_FAILED and the message holds what it wrote to standard error. One that cannot start is
 * UNAVAILABLE, and one that is stopped from outside a SYSTEM_ERROR. */
status process_run(const char *const *arguments, const buffer *input, buffer *output);

#endif
