/* Child processes. None goes through a shell, and none outlives this process. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <sys/types.h>

#include "base/files.h"

/* Finds a program as the shell would. One that is absent is UNAVAILABLE. */
status process_find(const char *name, path *found);

/* The folder that holds this program. */
status process_folder(path *out);

/* Starts arguments[0], a path, with streams[0..2] as its standard input, output and error. */
status process_start(const char *const *arguments, const int streams[3], pid_t *child);

/* Waits for a child and returns its wait status. */
int process_wait(pid_t child);

/* Pass an open file over a Unix socket. They fail as write_fully() and read_fully() do. */
bool send_descriptor(int channel, int descriptor);
bool receive_descriptor(int channel, int *descriptor);

/* Runs a program to its end. `input` and `output` may be NULL. If the program fails, the result
 * is CHECK_FAILED and the message holds what it wrote to standard error. */
status process_run(const char *const *arguments, const buffer *input, buffer *output);

#endif
