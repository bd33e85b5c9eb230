/* What the runtime knows of its own thread pool, beyond opscope.h. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "runtime/opscope.h"

/* opscope_pool_run, for a job that would be over before a sleeping helper had woken. It wakes them
 * only once such jobs have been following one another for a while. */
void opscope_pool_run_short(void *pool, size_t count, opscope_task *task, void *argument);

#endif
