/* A compiled CUDA unit, as the cache and the worker hold it: its cubin, its PTX, and each kernel's
 * resource usage from ptxas. */
#ifndef JIT_CUDA_OBJECT_H
#define JIT_CUDA_OBJECT_H

#include "jit/cuda/nvrtc.h"
#include "runtime/opscope_table.h"

/* For each thread. */
typedef struct {
    uint16_t registers;
    uint16_t serializes_wgmma; /* ptxas could not keep several in flight */
    uint32_t stack_bytes, spill_store_bytes, spill_load_bytes;
} kernel_resources_t;

status_t cuda_object_write(const nvrtc_output_t *compiled, buffer_t *object);

/* Whether bytes from the cache are a well-formed object. The functions below require that. */
bool cuda_object_is_valid(const buffer_t *object);

/* The module points into the object. */
opscope_module cuda_object_module(const buffer_t *object);

/* CHECK_FAILED if the unit has no such kernel. */
status_t cuda_object_resources(const buffer_t *object, const char *kernel, kernel_resources_t *out);

#endif
