/* Checks a launch against the device's limits, and runs it. */
#include <stdlib.h>
#include <string.h>

#include "ptxsim/driver/driver.h"

/* As on a GPU, the launch succeeds, and the calls after it report its fault. */
static CUresult run(const operation_t *operation) {
    TRY(object_check(operation->function, OBJECT_FUNCTION));
    CUcontext context = operation->function->context;
    const ptxsim_observer_t observer = *current_observer();
    TRY(require(operation->function->kernel == operation->launch.kernel,
                "the module has been unloaded"));
    if (!context->sticky_error && !grid_run(&operation->launch, &observer, &context->fault))
        context->sticky_error = fail_from(&context->fault);
    return CUDA_SUCCESS;
}

static CUresult check_limits(CUfunction function, const launch_t *launch) {
    const kernel_t *kernel = launch->kernel;
    const uint32_t *grid = launch->grid_size, *block = launch->block_size;
    const uint32_t limit = kernel->max_threads && kernel->max_threads < MAX_THREADS
                               ? kernel->max_threads
                               : MAX_THREADS;
    if (grid[0] - 1 >= INT32_MAX || grid[1] - 1 >= MAX_GRID_YZ || grid[2] - 1 >= MAX_GRID_YZ)
        return fail(CUDA_ERROR_INVALID_VALUE, "%s cannot have a grid of %u x %u x %u", kernel->name,
                    grid[0], grid[1], grid[2]);
    if (block[0] - 1 >= MAX_THREADS || block[1] - 1 >= MAX_THREADS || block[2] - 1 >= MAX_BLOCK_Z ||
        block[0] * block[1] * block[2] > limit ||
        (kernel->required_threads[0] &&
         memcmp(block, kernel->required_threads, sizeof kernel->required_threads) != 0))
        return fail(CUDA_ERROR_INVALID_VALUE, "%s cannot have blocks of %u x %u x %u", kernel->name,
                    block[0], block[1], block[2]);
    if (launch->dynamic_shared_size > (uint32_t)function->dynamic_shared_limit)
        return fail(CUDA_ERROR_INVALID_VALUE,
                    "%s asks for %u bytes of dynamic shared memory, and has opted into only %d",
                    kernel->name, launch->dynamic_shared_size, function->dynamic_shared_limit);
    return CUDA_SUCCESS;
}

static CUresult copy_packed(const kernel_t *kernel, void **extra, uint8_t *out) {
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
    }
    if (!buffer || !size || *size < kernel->parameter_size)
        return fail(CUDA_ERROR_INVALID_VALUE, "%s needs %u bytes of parameters", kernel->name,
                    kernel->parameter_size);
    memcpy(out, buffer, kernel->parameter_size);
    return CUDA_SUCCESS;
}

static CUresult copy_parameters(const kernel_t *kernel, void **values, void **extra, uint8_t *out) {
    TRY(require(!values || !extra, "parameters are given in two ways"));
    if (extra)
        return copy_packed(kernel, extra, out);
    for (uint32_t index = 0; index < kernel->parameter_count; index++) {
        if (!values || !values[index])
            return fail(CUDA_ERROR_INVALID_VALUE, "%s lacks parameter %u", kernel->name, index);
        memcpy(out + kernel->parameters[index].offset, values[index],
               kernel->parameters[index].size);
    }
    return CUDA_SUCCESS;
}

static CUresult read_attributes(const CUlaunchConfig *config, launch_t *out) {
    for (unsigned index = 0; index < config->numAttrs; index++) {
        const CUlaunchAttribute *attribute = &config->attrs[index];
        if (attribute->id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            return fail(CUDA_ERROR_NOT_SUPPORTED, "launch attribute %d is not simulated",
                        (int)attribute->id);
        out->overlaps_earlier_grid = attribute->value.programmaticStreamSerializationAllowed;
    }
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params,
                          void **extra) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(config && (config->attrs || !config->numAttrs), "the configuration is NULL"));
    TRY(object_check(function, OBJECT_FUNCTION));
    if (function->context != current_context())
        return fail(CUDA_ERROR_INVALID_HANDLE, "%s was loaded in another context",
                    function->kernel->name);
    operation_t operation = {
        .perform = run,
        .function = function,
        .launch = {.kernel = function->kernel,
                   .grid_size = {config->gridDimX, config->gridDimY, config->gridDimZ},
                   .block_size = {config->blockDimX, config->blockDimY, config->blockDimZ},
                   .dynamic_shared_size = config->sharedMemBytes,
                   .owner = function->context},
        .parameter_size = function->kernel->parameter_size + MAX_ACCESS,
    };
    TRY(read_attributes(config, &operation.launch));
    TRY(check_limits(function, &operation.launch));
    if (!(operation.launch.parameters = calloc(1, operation.parameter_size)))
        return fail(CUDA_ERROR_OUT_OF_MEMORY, "the host has no memory");
    CUresult result = copy_parameters(function->kernel, params, extra, operation.launch.parameters);
    if (result == CUDA_SUCCESS)
        result = submit(config->hStream, &operation);
    free(operation.launch.parameters);
    return result;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridDimX, unsigned gridDimY,
                        unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                        unsigned blockDimZ, unsigned shared, CUstream stream, void **params,
                        void **extra) {
    const CUlaunchConfig config = {gridDimX,  gridDimY, gridDimZ, blockDimX, blockDimY,
                                   blockDimZ, shared,   stream,   NULL,      0};
    return cuLaunchKernelEx(&config, function, params, extra);
}
