/* Estimates a long call from a slice of it. */
#ifndef JIT_CPU_SLICE_H
#define JIT_CPU_SLICE_H

#include "jit/machine.h"

/* The platform's time_slice(). */
status cpu_time_slice(const machine *self, const opscope_op *op, const opscope_args *args,
                      row_span span, double *seconds);

#endif
