/* Where a CPU product's tasks run: on PyTorch's OpenMP threads, or on a pool of libopscope's.
 *
 * OpenMP's workers spin for milliseconds after each of PyTorch's parallel operations, so a pool
 * beside them would fight for the same cores. */
#ifndef PYTHON_NATIVE_THREADS_H
#define PYTHON_NATIVE_THREADS_H

#include <stdbool.h>
#include <stddef.h>

#include "runtime/opscope.h"

/* Returns pthread_atfork's error. */
int threads_watch_forks(void);

/* Changes in the child of each fork, which inherits none of the parent's threads. */
unsigned threads_generation(void);

/* Adopts the OpenMP runtime that an already loaded library links, if there is one. */
void openmp_adopt(const char *library);

/* False in the child of a fork, where GNU OpenMP would wait for its lost workers for ever. */
bool openmp_is_usable(void);

/* An opscope_parallel_for, whose context points to the number of threads, an unsigned. */
void openmp_run(void *context, size_t count, opscope_task *task, void *argument);

#endif
