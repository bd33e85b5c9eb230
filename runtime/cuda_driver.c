/* Loads the CUDA driver, and asks it about devices. */
#include "runtime/cuda_driver.h"

#include <dlfcn.h>
#include <inttypes.h>

#include "runtime/failure.h"

/* dlsym skips cuda.h's renaming, so each name has the suffix of the signature that is declared. */
static const library_function_t driver_functions[] = {
    {"cuInit", offsetof(cuda_driver_t, initialize)},
    {"cuDriverGetVersion", offsetof(cuda_driver_t, get_version)},
    {"cuGetErrorName", offsetof(cuda_driver_t, get_error_name)},
    {"cuDeviceGetCount", offsetof(cuda_driver_t, count_devices)},
    {"cuDeviceGet", offsetof(cuda_driver_t, get_device)},
    {"cuDeviceGetAttribute", offsetof(cuda_driver_t, get_attribute)},
    {"cuDeviceGetName", offsetof(cuda_driver_t, get_name)},
    {"cuDevicePrimaryCtxRetain", offsetof(cuda_driver_t, retain_primary_context)},
    {"cuDevicePrimaryCtxRelease_v2", offsetof(cuda_driver_t, release_primary_context)},
    {"cuCtxPushCurrent_v2", offsetof(cuda_driver_t, push_context)},
    {"cuCtxPopCurrent_v2", offsetof(cuda_driver_t, pop_context)},
    {"cuCtxGetDevice", offsetof(cuda_driver_t, get_context_device)},
    {"cuModuleLoadData", offsetof(cuda_driver_t, load_module)},
    {"cuModuleUnload", offsetof(cuda_driver_t, unload_module)},
    {"cuModuleGetFunction", offsetof(cuda_driver_t, get_function)},
    {"cuFuncSetAttribute", offsetof(cuda_driver_t, set_function_attribute)},
    {"cuMemAlloc_v2", offsetof(cuda_driver_t, allocate)},
    {"cuMemFree_v2", offsetof(cuda_driver_t, free)},
    {"cuMemcpyHtoD_v2", offsetof(cuda_driver_t, copy_to_device)},
    {"cuStreamSynchronize", offsetof(cuda_driver_t, synchronize_stream)},
    {"cuLaunchKernelEx", offsetof(cuda_driver_t, launch)},
    {"cuTensorMapEncodeTiled", offsetof(cuda_driver_t, encode_tensor_map)},
    {0}};

static const char *error_name(const cuda_driver_t *driver, cuda_result_t result) {
    const char *name = NULL;
    return driver->get_error_name(result, &name) == 0 && name ? name : "an unknown error";
}

static _Thread_local cuda_result_t last_failure;

cuda_result_t opscope_cuda_last_failure(void) {
    return last_failure;
}

opscope_status opscope_cuda_check(const cuda_driver_t *driver, cuda_result_t result,
                                  const char *action) {
    if (result == 0)
        return OPSCOPE_OK;
    last_failure = result;
    return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "cannot %s: %s (%d)", action,
                        error_name(driver, result), result);
}

opscope_status opscope_cuda_load(const char *path, cuda_driver_t *out) {
    *out = (cuda_driver_t){.library =
                               dlopen(path ? path : CUDA_DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL)};
    if (!out->library)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "there is no CUDA driver (%s)", dlerror());
    const char *missing = opscope_find_functions(out->library, driver_functions, out);
    if (missing)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "the CUDA driver lacks %s; upgrade it", missing);
    cuda_result_t result = out->initialize(0);
    if (result == 0)
        result = out->get_version(&out->version);
    if (result == 0)
        result = out->count_devices(&out->device_count);
    if (result == CUDA_NO_DEVICE || (result == 0 && out->device_count == 0))
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "the CUDA driver finds no device");
    if (result == CUDA_STUB_LIBRARY)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "the CUDA driver is only the toolkit's stub");
    return opscope_cuda_check(out, result, "start the CUDA driver");
}

opscope_status opscope_cuda_device(const cuda_driver_t *driver, uint64_t number, int *device) {
    if (number >= (uint64_t)driver->device_count)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "there is no CUDA device %" PRIu64 "; the last is number %d", number,
                            driver->device_count - 1);
    return opscope_cuda_check(driver, driver->get_device(device, (int)number), "find the GPU");
}

opscope_status opscope_cuda_describe(const cuda_driver_t *driver, int device,
                                     cuda_properties_t *out) {
    int major = 0, minor = 0;
    const struct {
        int attribute, *value;
    } queries[] = {{CUDA_CAPABILITY_MAJOR, &major},
                   {CUDA_CAPABILITY_MINOR, &minor},
                   {CUDA_MULTIPROCESSORS, &out->multiprocessors},
                   {CUDA_BLOCK_SHARED_BYTES, &out->block_shared_bytes},
                   {CUDA_L2_BYTES, &out->cache_bytes}};
    cuda_result_t result = driver->get_name(out->name, sizeof out->name, device);
    for (size_t i = 0; result == 0 && i < sizeof queries / sizeof *queries; i++)
        result = driver->get_attribute(queries[i].value, queries[i].attribute, device);
    out->capability = 10 * major + minor;
    return opscope_cuda_check(driver, result, "describe the GPU");
}
