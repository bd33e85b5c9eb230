/* Where parallel loops get their threads. libopscope-pack has its own run_tasks(). */
#ifndef BASE_THREADS_H
#define BASE_THREADS_H

#include "runtime/opscope.h"

/* As an opscope_parallel_for. */
void run_tasks(size_t count, opscope_task *task, void *argument);

#endif
