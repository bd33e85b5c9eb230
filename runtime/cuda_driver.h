/* The CUDA driver API, loaded at run time. Its handles are opaque pointers and its results are
 * integers, so nothing here needs cuda.h. */
#ifndef RUNTIME_CUDA_DRIVER_H
#define RUNTIME_CUDA_DRIVER_H

#include <stdbool.h>

#include "runtime/functions.h"
#include "runtime/opscope.h"
#include "runtime/opscope_table.h"

#define CUDA_DRIVER_LIBRARY "libcuda.so.1"

/* A CUresult. Zero is success. */
typedef int cuda_result_t;
enum {
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_PTX_TOO_NEW = 222
};

/* Values of CUdevice_attribute. */
enum {
    CUDA_MULTIPROCESSORS = 16,
    CUDA_L2_BYTES = 38,
    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,
    CUDA_BLOCK_SHARED_BYTES = 97 /* for a kernel that opts in */
};

/* CUtensorMap, CUlaunchAttribute and CUlaunchConfig. */
typedef struct {
    _Alignas(128) uint64_t opaque[16];
} cuda_tensor_map_t;

typedef struct {
    int id;
    _Alignas(8) int value[16];
} cuda_launch_attribute_t;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    cuda_launch_attribute_t *attributes;
    unsigned attribute_count;
} cuda_launch_config_t;

typedef struct {
    void *library;
    int version; /* 12040 for CUDA 12.4 */
    int device_count;

    cuda_result_t (*initialize)(unsigned flags);
    cuda_result_t (*get_version)(int *version);
    cuda_result_t (*get_error_name)(cuda_result_t error, const char **name);
    cuda_result_t (*count_devices)(int *count);
    cuda_result_t (*get_device)(int *device, int number);
    cuda_result_t (*get_attribute)(int *value, int attribute, int device);
    cuda_result_t (*get_name)(char *name, int size, int device);
    cuda_result_t (*retain_primary_context)(void **context, int device);
    cuda_result_t (*release_primary_context)(int device);
    cuda_result_t (*push_context)(void *context);
    cuda_result_t (*pop_context)(void **context);
    cuda_result_t (*get_context_device)(int *device);
    cuda_result_t (*load_module)(void **module, const void *image);
    cuda_result_t (*unload_module)(void *module);
    cuda_result_t (*get_function)(void **function, void *module, const char *name);
    cuda_result_t (*set_function_attribute)(void *function, int attribute, int value);
    cuda_result_t (*allocate)(uint64_t *address, size_t size);
    cuda_result_t (*free)(uint64_t address);
    cuda_result_t (*copy_to_device)(uint64_t address, const void *bytes, size_t size);
    cuda_result_t (*synchronize_stream)(void *stream);
    cuda_result_t (*launch)(const cuda_launch_config_t *config, void *function, void **parameters,
                            void **extra);
    cuda_result_t (*encode_tensor_map)(cuda_tensor_map_t *map, int type, uint32_t rank,
                                       const void *address, const uint64_t *sizes,
                                       const uint64_t *strides, const uint32_t *box_sizes,
                                       const uint32_t *element_strides, int interleave, int swizzle,
                                       int promotion, int fill);
} cuda_driver_t;

/* Loads and initializes a driver, which then stays loaded. NULL takes the system's. No driver, or
 * one with no device, is OPSCOPE_UNSUPPORTED. One that fails to start is OPSCOPE_SYSTEM_ERROR. */
opscope_status opscope_cuda_load(const char *path, cuda_driver_t *out);

/* Turns a result into a status. `action` completes "cannot ...". */
opscope_status opscope_cuda_check(const cuda_driver_t *driver, cuda_result_t result,
                                  const char *action);

/* The last failure that opscope_cuda_check was given on this thread. */
cuda_result_t opscope_cuda_last_failure(void);

/* The 90 of sm_90 and of sm_90a, from a plan's features. */
static inline uint64_t opscope_cuda_sm(uint64_t features) {
    return features & ~(uint64_t)OPSCOPE_CUDA_EXACT_SM;
}

static inline bool opscope_cuda_runs(uint64_t device_sm, uint64_t features) {
    return features & OPSCOPE_CUDA_EXACT_SM ? opscope_cuda_sm(features) == device_sm
                                            : features <= device_sm;
}

typedef struct {
    char name[96];
    int capability; /* 86 for sm_86 */
    int multiprocessors, block_shared_bytes, cache_bytes;
} cuda_properties_t;

opscope_status opscope_cuda_device(const cuda_driver_t *driver, uint64_t number, int *device);
opscope_status opscope_cuda_describe(const cuda_driver_t *driver, int device,
                                     cuda_properties_t *out);

#endif
