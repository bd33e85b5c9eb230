/* Finds CUDA devices: GPUs, and those that the PTX simulator provides. */
#ifndef DEVICE_CUDA_DEVICES_H
#define DEVICE_CUDA_DEVICES_H

#include "device/device.h"
#include "ptxsim/ptxsim.h"
#include "runtime/cuda_driver.h"

/* NULL unless the driver is the simulator. */
const ptxsim_interface_t *driver_simulator(const cuda_driver_t *driver);

/* The folder that holds the simulator's libcuda.so.1. */
status_t find_simulator_folder(path_t *out);

/* The CUDA platform's find_device() and find_simulator(). */
status_t cuda_find_device(size_t number, size_t threads, device_t *out);
status_t cuda_find_simulator(uint64_t features, device_t *out);

#endif
