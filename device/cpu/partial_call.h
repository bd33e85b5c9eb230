/* Estimates the time of a long call by running part of it. */
#ifndef DEVICE_CPU_PARTIAL_CALL_H
#define DEVICE_CPU_PARTIAL_CALL_H

#include "device/device.h"

/* The CPU platform's time_partial_call(). */
status_t cpu_time_partial_call(const device_context_t *device_context, const opscope_op *op,
                               const opscope_args *args, n_range_t range, double *seconds);

#endif
