/* Clocks that tell a thread's own time from what other programs take. */
#ifndef BASE_THREAD_CLOCK_H
#define BASE_THREAD_CLOCK_H

#include <sys/types.h>

/* The calling thread's CPU time. Where the system counts that only in ticks, as some sandboxes do,
 * it is elapsed time. A reading costs a system call. */
double thread_cpu_seconds(void);

/* How long a thread of any process has waited in a run queue, up to when it was last scheduled. It
 * is 0 where the system does not say. */
double thread_runqueue_seconds(pid_t thread);
/* The sum of that over this process's other threads. */
double other_threads_runqueue_seconds(void);

#endif
