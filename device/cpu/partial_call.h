/* Estimates a long call from a slice of it. */
#ifndef DEVICE_CPU_PARTIAL_CALL_H
#define DEVICE_CPU_PARTIAL_CALL_H

#include "device/device.h"

/* The platform's time_slice(). */
status_t cpu_time_slice(const machine_t *self, const opscope_op *op, const opscope_args *args,
                        row_span_t span, double *seconds);

#endif
