/* Child processes. None goes through a shell, and none outlives this process. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <sys/types.h>

#include "base/files.h"

/* Finds a program as the shell would. One that is absent is UNAVAILABLE. */
status_t find_program(const char *name, path_t *path);

/* The folder that holds this program. */
status_t executable_folder(path_t *out);

/* Waits for a child and returns its wait status. */
int process_wait(pid_t child);

/* Whether the child was ended by SIGINT, SIGTERM or SIGHUP, which is not its own fault. */
bool process_was_interrupted(int wait_status);

/* A child that serves this process over a socket. All zeros is none. */
typedef struct {
    pid_t pid;
    int channel;
} helper_process_t;

enum { TO_CHANNEL = -1 };

/* Starts arguments[0], a path. The socket is its standard input; `output`, a descriptor or
 * TO_CHANNEL, is its standard output; and its standard error is this process's. */
status_t helper_process_start(const char *const *arguments, int socket_type, int output,
                              helper_process_t *out);

/* Kills it and returns its wait status, or 0 if there is none. */
int helper_process_stop(helper_process_t *helper);

/* A file in memory, with a name by which a child can open it. All zeros is none. */
typedef struct {
    int descriptor;
    char name[48];
} memory_file_t;

/* Its offset is left at the start. */
status_t memory_file_create(const void *bytes, size_t size, memory_file_t *out);
void memory_file_close(memory_file_t *file);

/* Pass an open file over a Unix socket. They fail as write_fully() and read_fully() do. */
bool send_descriptor(int channel, int descriptor);
bool receive_descriptor(int channel, int *descriptor);

/* Runs a program to its end. `input` and `output` may be NULL. If the program fails, the result
 * is CHECK_FAILED and the message holds what it wrote to standard error. One that cannot start is
 * UNAVAILABLE, and one that is stopped from outside a SYSTEM_ERROR. */
status_t process_run(const char *const *arguments, const buffer_t *input, buffer_t *output);

#endif
