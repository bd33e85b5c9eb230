/* Leaves things tidy when the process is ended from outside. */
#ifndef BASE_CLEANUP_H
#define BASE_CLEANUP_H

#include <signal.h>
#include <stdbool.h>

/* Between these two, SIGINT, SIGTERM and SIGHUP wait, whichever thread they come to. They do not
 * nest, and what lies between must neither allocate nor lock. */
sigset_t interrupts_block(void);
void interrupts_unblock(const sigset_t *held);

/* Returns whether it finished. It must be safe in a signal handler, and to do again. */
typedef bool cleanup_action_t(const void *context);

/* Has the action done however the process ends. After SIGKILL or a crash that takes a child, which
 * sees `context` as it is now. One at a time, and from the main thread. */
void cleanup_register(cleanup_action_t *action, const void *context);

/* Does now whatever is arranged, and forgets it. If that does not finish, the child tries again
 * once this process has ended: NFS cannot remove a file that is open. */
void cleanup_run(void);

#endif
