/* What a CUDA device offers beyond platform_t: the simulator's counters. */
#ifndef DEVICE_CUDA_PLATFORM_H
#define DEVICE_CUDA_PLATFORM_H

#include "device/device.h"
#include "ptxsim/ptxsim.h"

/* NULL for a GPU. */
const ptxsim_interface_t *device_simulator(const device_context_t *device_context);

/* A ptxsim_observer_t that is told a step's index in its plan, in place of the kernel's name. */
typedef struct {
    bool (*wants_block)(void *context, size_t step, uint64_t block);
    void (*finished)(void *context, size_t step, const ptxsim_counters_t *counters); /* or NULL */
    void *context;
} step_observer_t;

/* Makes a call on the simulator under an observer. */
status_t cuda_observe_call(const device_context_t *device_context, const opscope_op *op,
                           const opscope_args *args, const step_observer_t *observer);

#endif
