/* Estimates a long call from a slice of it. */
#ifndef DEVICE_CPU_PARTIAL_CALL_H
#define DEVICE_CPU_PARTIAL_CALL_H

#include "device/device.h"

/* The platform's time_slice(). */
status_t cpu_time_partial_call(const device_context_t *device_context, const opscope_op *op,
                               const opscope_args *args, n_range_t range, double *seconds);

#endif
