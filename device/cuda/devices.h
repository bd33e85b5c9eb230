/* Finds GPUs, and the simulator's stand-in for them. */
#ifndef DEVICE_CUDA_DEVICES_H
#define DEVICE_CUDA_DEVICES_H

#include "device/machine.h"
#include "ptxsim/ptxsim.h"
#include "runtime/cuda_driver.h"

/* NULL unless the driver is the stand-in. */
const ptxsim_interface *simulator_of(const cuda_driver *driver);

/* The folder that holds this program's stand-in libcuda.so.1. */
status find_simulator_folder(path *out);

/* As `platform` describes them. */
status cuda_find_device(size_t number, size_t threads, device *out);
status cuda_find_simulator(uint64_t features, device *out);

#endif
