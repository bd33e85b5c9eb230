/* The Vulkan architectures, each of which adds features to the next. */
#include "gen/vulkan/kernel.h"

/* Vulkan does not say how large a GPU is, so guesses are for a middling one. Workgroups stay within
 * what the specification promises on `core`, and elsewhere within what all such devices have. */
#define MIDDLING_GPU(shared_limit)         \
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
static const gpu_traits_t min_gpu = MIDDLING_GPU(16 << 10), usual_gpu = MIDDLING_GPU(32 << 10);

enum {
    WITH_DOT = OPSCOPE_VULKAN_SUBGROUPS | OPSCOPE_VULKAN_DOT,
    WITH_MATRICES = WITH_DOT | OPSCOPE_VULKAN_F16_MATRICES
};

static const char *const no_flags[] = {NULL};
const architecture_t vulkan_architectures[] = {
    {"matrix_int8", WITH_MATRICES | OPSCOPE_VULKAN_INT8_MATRICES, .compiler_flags = no_flags,
     .gpu = &usual_gpu},
    {"matrix", WITH_MATRICES, .compiler_flags = no_flags, .gpu = &usual_gpu},
    {"dot", WITH_DOT, .compiler_flags = no_flags, .gpu = &usual_gpu},
    {"subgroup", OPSCOPE_VULKAN_SUBGROUPS, .compiler_flags = no_flags, .gpu = &min_gpu},
    {"core", 0, .compiler_flags = no_flags, .gpu = &min_gpu},
    {0}};
