/* Tells GPUs from the simulator, and describes both. */
#include "device/cuda/devices.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"

const ptxsim_interface_t *driver_simulator(const cuda_driver_t *driver) {
    return driver->library ? dlsym(driver->library, PTXSIM_INTERFACE_SYMBOL) : NULL;
}

static bool holds_simulator(const char *base, const char *relative, path_t *folder) {
    path_t named, library;
    return path_printf(&named, "%s/%s", base, relative) == OK &&
           realpath(named.text, folder->text) &&
           path_printf(&library, "%s/" CUDA_DRIVER_LIBRARY, folder->text) == OK &&
           access(library.text, R_OK) == 0;
}

status_t find_simulator_folder(path_t *out) {
    path_t home;
    TRY(executable_folder(&home));
    /* In turn: a build tree or a kit; an installed tree that was moved; the configured location. */
    if (holds_simulator(home.text, "ptxsim", out) ||
        holds_simulator(home.text, "../lib/opscope-gen/ptxsim", out) ||
        holds_simulator(PKGLIBDIR, "ptxsim", out))
        return OK;
    return FAIL(UNAVAILABLE,
                "the PTX simulator is in neither %s/ptxsim nor " PKGLIBDIR "/ptxsim; build and "
                "install opscope-gen again, with CUDA",
                home.text);
}

static status_t describe_device(const cuda_driver_t *driver, size_t number, device_t *out) {
    int handle;
    cuda_properties_t properties;
    TRY(status_from_runtime(opscope_cuda_device(driver, number, &handle)));
    TRY(status_from_runtime(opscope_cuda_describe(driver, handle, &properties)));
    const bool is_simulated = driver_simulator(driver);
    *out = (device_t){.features = (uint64_t)properties.capability,
                      .cache_bytes = (size_t)properties.cache_bytes,
                      .shared_bytes = (size_t)properties.block_shared_bytes,
                      .number = number,
                      .multiprocessors = is_simulated ? 0 : (unsigned)properties.multiprocessors,
                      .driver_version = (unsigned)driver->version,
                      .is_simulated = is_simulated,
                      .timeout_seconds = 5,
                      .slowest_rate = is_simulated ? 2e6 : 1e8};
    snprintf(out->name, sizeof out->name, "%s", properties.name);
    return OK;
}

status_t cuda_find_device(size_t number, size_t threads, device_t *out) {
    (void)threads;
    cuda_driver_t driver;
    const status_t status = status_from_runtime(opscope_cuda_load(NULL, &driver));
    if (status == SYSTEM_ERROR && !driver_simulator(&driver))
        return FAIL(status,
                    "%s. Repair the driver, or to do without the GPU, set "
                    "LD_LIBRARY_PATH=$(opscope-run --simulator-folder)",
                    opscope_last_error());
    TRY(status);
    if (driver_simulator(&driver))
        return FAIL(UNAVAILABLE, "the CUDA driver is the PTX simulator");
    return describe_device(&driver, number, out);
}

/* Prefers a simulator on the dynamic linker's path: the user put it there on purpose. */
static status_t find_simulator_library(path_t *library) {
    cuda_driver_t system;
    Dl_info symbol_info;
    opscope_cuda_load(NULL, &system);
    if (driver_simulator(&system) && dladdr(driver_simulator(&system), &symbol_info))
        return path_printf(library, "%s", symbol_info.dli_fname);
    path_t folder;
    TRY(find_simulator_folder(&folder));
    return path_printf(library, "%s/" CUDA_DRIVER_LIBRARY, folder.text);
}

status_t cuda_find_simulator(uint64_t features, device_t *out) {
    path_t library;
    cuda_driver_t driver;
    TRY(find_simulator_library(&library));
    TRY(status_from_runtime(opscope_cuda_load(library.text, &driver)));
    if (!driver_simulator(&driver))
        return FAIL(UNAVAILABLE, "%s is not the PTX simulator", library.text);
    *out = (device_t){.features = UINT64_MAX};
    size_t min_shared = SIZE_MAX;
    for (size_t number = 0; number < (size_t)driver.device_count; number++) {
        device_t device;
        TRY(describe_device(&driver, number, &device));
        if (!opscope_cuda_runs(device.features, features))
            continue;
        if (device.features < out->features)
            *out = device;
        if (device.features / 10 == opscope_cuda_sm(features) / 10)
            min_shared = min_size(min_shared, device.shared_bytes);
    }
    if (!out->is_simulated)
        return FAIL(UNAVAILABLE,
                    "the simulator lists no device that runs sm_%" PRIu64 "; check PTXSIM_DEVICES",
                    opscope_cuda_sm(features));
    /* The bundle's GPU is unknown, so its kernels must fit every GPU that their cubins run on. */
    out->shared_bytes = min_size(out->shared_bytes, min_shared);
    out->driver = library;
    return OK;
}
