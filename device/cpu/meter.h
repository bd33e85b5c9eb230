/* Times calls by their threads' CPU time, which other programs cannot add to. A parallel job counts
 * as if its tasks had been divided evenly among all the threads, whichever ran them. This leaves
 * out the pool's overhead and, with few free cores, the threads' competition for memory. */
#ifndef DEVICE_CPU_METER_H
#define DEVICE_CPU_METER_H

#include "device/device.h"

typedef struct {
    opscope_args args; /* what the timed calls must be given */
    opscope_args original;
    size_t threads;
    double seconds, resumed;
} meter_t;

/* A meter points into itself, so it must not be moved. */
void meter_start(meter_t *out, const opscope_op *op, const opscope_args *args);
/* Runs a parallel job, and counts `weight` times its time. */
void meter_run(meter_t *meter, size_t count, opscope_task *task, void *argument, double weight);
double meter_seconds(const meter_t *meter);

#endif
