/* The Vulkan architectures, each of which adds features to the next. */
#include "gen/vulkan/kernel.h"

/* Vulkan does not report a GPU's size, so the cost model assumes a mid-range one. Shared memory
 * stays within what the specification guarantees on `core` and `subgroup`, and elsewhere within
 * what all such devices have. */
#define MID_RANGE_GPU(shared_limit)        \
    {.reference_gpu = "a mid-range GPU",   \
     .multiprocessors = 40,                \
     .resident_threads = 1024,             \
     .block_shared_bytes = (shared_limit), \
     .shared_bytes = 64 << 10,             \
     .clock_hertz = 2e9,                   \
     .dram_bandwidth = 450e9,              \
     .l2_bandwidth = 1500e9,               \
     .f32_macs_per_cycle = 64,             \
     .f16_macs_per_cycle = 256,            \
     .int8_macs_per_cycle = 512}
static const gpu_traits_t gpu_16_kib = MID_RANGE_GPU(16 << 10),
                          gpu_32_kib = MID_RANGE_GPU(32 << 10);

enum {
    WITH_DOT = OPSCOPE_VULKAN_SUBGROUPS | OPSCOPE_VULKAN_DOT,
    WITH_MATRICES = WITH_DOT | OPSCOPE_VULKAN_F16_MATRICES
};

static const char *const no_flags[] = {NULL};
const architecture_t vulkan_architectures[] = {
    {"matrix_int8", WITH_MATRICES | OPSCOPE_VULKAN_INT8_MATRICES, .compiler_flags = no_flags,
     .gpu = &gpu_32_kib},
    {"matrix", WITH_MATRICES, .compiler_flags = no_flags, .gpu = &gpu_32_kib},
    {"dot", WITH_DOT, .compiler_flags = no_flags, .gpu = &gpu_32_kib},
    {"subgroup", OPSCOPE_VULKAN_SUBGROUPS, .compiler_flags = no_flags, .gpu = &gpu_16_kib},
    {"core", 0, .compiler_flags = no_flags, .gpu = &gpu_16_kib},
    {0}};
