/* Runs a cleanup action even if the process is killed. */
#ifndef BASE_CLEANUP_H
#define BASE_CLEANUP_H

#include <signal.h>
#include <stdbool.h>

/* Between these two calls, SIGINT, SIGTERM and SIGHUP are deferred, whichever thread receives them.
 * The calls do not nest, and the code between them must neither allocate nor lock. */
sigset_t interrupts_block(void);
void interrupts_unblock(const sigset_t *saved_mask);

/* Returns whether it finished. It must be async-signal-safe and idempotent. */
typedef bool cleanup_action_t(const void *context);

/* Registers an action that runs however the process ends. After SIGKILL or a crash, a watchdog
 * child runs it, and sees `context` as it is now. Only one action at a time, and only from the main
 * thread. */
void cleanup_register(cleanup_action_t *action, const void *context);

/* Runs the registered action now, and unregisters it. If it does not finish, the watchdog tries
 * again once this process has ended: NFS cannot remove a file that is open. */
void cleanup_run(void);

#endif
