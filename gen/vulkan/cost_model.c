/* The analytical cost model, which orders candidates: the larger of memory time and issue time,
 * stretched at low occupancy. Costs are instructions of one lane. */
#include <math.h>

#include "gen/vulkan/kernel.h"

static const double dispatch_seconds = 2e-6;
static const double load_cost = 4;     /* of 16 bytes from shared memory or the first-level cache */
static const double barrier_cost = 40; /* of a pair of them */
static const double register_file = 64 << 10; /* of a multiprocessor */
enum { TYPICAL_SUBGROUP_SIZE = 32 };

static bool is_int8(const vulkan_kernel_t *kernel) {
    return kernel->parameters[VULKAN_OPERANDS] == OPERANDS_INT8;
}

/* For each weight, including those that 2:4 prunes. */
static double dequantize_cost(const vulkan_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const double to_f32 = is_wide_float(encoding) ? 1 : encoding->map == MAP_TABLE ? 4 : 3;
    const double to_int8 = encoding->map == MAP_AFFINE ? 1 : to_f32 + 3;
    if (is_int8(kernel))
        return encoding->sparse ? to_int8 / 2 + 2 : to_int8;
    return encoding->sparse ? to_f32 / 2 + 4 : to_f32;
}

/* For each multiply-add. */
static double mac_cost(const vulkan_kernel_t *kernel, const gpu_traits_t *gpu) {
    const unsigned *parameters = kernel->parameters;
    const double tile_n = VEC_N * parameters[SUBTILE_N_VECS], tile_m = parameters[SUBTILE_M];
    const double block_k = parameters[VULKAN_BLOCK_K], per_load = is_int8(kernel) ? 8 : 4;
    const double rescaling = kernel->packed_x_is_quantized ? 3 / block_k : 0;
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return (double)gpu->f32_macs_per_cycle /
                   (is_int8(kernel) ? gpu->int8_macs_per_cycle : gpu->f16_macs_per_cycle) +
               rescaling + (kernel->shape.encoding.group ? 2 / block_k : 0) +
               load_cost * (1 / tile_n + 1 / tile_m) * (double)vulkan_packed_x_size(kernel) / 16;
    const double weight_loads = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV ? 0 : 1 / tile_m;
    return (is_int8(kernel) ? 0.25 : 1) + rescaling +
           load_cost * (1 / tile_n + weight_loads) / per_load / 2;
}

static double threads_of(const vulkan_kernel_t *kernel) {
    const size_t subtile_threads =
        kernel->parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT ? TYPICAL_SUBGROUP_SIZE : 1;
    return (double)round_up(kernel->subtiles * subtile_threads, TYPICAL_SUBGROUP_SIZE);
}

/* The instructions of one workgroup, idle lanes included. */
static double workgroup_cost(const vulkan_kernel_t *kernel, const gpu_traits_t *gpu) {
    const unsigned *parameters = kernel->parameters;
    const bool is_gemv = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV;
    const double tile_n = (double)(VEC_N * kernel->block_n_vecs), threads = threads_of(kernel);
    const double tile_m = (double)kernel->block_m;
    const size_t code_blocks = divide_up(kernel->layout.code_blocks, parameters[VULKAN_SPLIT_K]);
    const double k = (double)(round_up(code_blocks, is_gemv ? parameters[GEMV_SLICE_K] : 1) *
                              kernel->layout.code_block_k);
    double cost = tile_n * k * (dequantize_cost(kernel) + tile_m * mac_cost(kernel, gpu));
    if (!is_gemv)
        cost += (tile_n + tile_m) * k * 3 + threads * barrier_cost * k / parameters[VULKAN_BLOCK_K];
    if (parameters[VULKAN_MAINLOOP] != MAINLOOP_COOPMAT)
        cost *= threads / (double)kernel->subtiles;
    return cost + threads * (100 + (is_gemv ? 30 * tile_m : 0)) + tile_n * tile_m * 10;
}

/* How many threads a multiprocessor has at once, which is what hides latency. */
static double resident_threads(const vulkan_kernel_t *kernel, const gpu_traits_t *gpu,
                               double workgroups) {
    const double threads = threads_of(kernel);
    const double accumulators = (double)(VEC_N * kernel->block_n_vecs * kernel->block_m);
    const double registers = 48 * threads + accumulators * (kernel->packed_x_is_quantized ? 2 : 1);
    const double fit =
        fmin(register_file / registers, (double)gpu->shared_bytes / (double)kernel->shared_bytes);
    return threads * fmin(fmax(floor(fmin(fit, 16)), 1), workgroups / gpu->multiprocessors);
}

double vulkan_cost_model(const vulkan_kernel_t *kernel, const gpu_traits_t *gpu, size_t batch) {
    const unsigned *parameters = kernel->parameters;
    const double split_k = parameters[VULKAN_SPLIT_K];
    const double m_tiles = (double)divide_up(batch, kernel->block_m);
    const double workgroups = (double)vulkan_n_tiles(kernel) * m_tiles * split_k;
    const double issue_seconds = ceil(workgroups / gpu->multiprocessors) *
                                 workgroup_cost(kernel, gpu) / gpu->f32_macs_per_cycle /
                                 gpu->clock_hertz;
    const double memory_seconds =
        (double)kernel->layout.size * (1 / gpu->dram_bandwidth + (m_tiles - 1) / gpu->l2_bandwidth);
    const double occupancy = resident_threads(kernel, gpu, workgroups) / gpu->resident_threads;
    const double gemm_seconds =
        (fmax(issue_seconds, memory_seconds) + 0.1 * fmin(issue_seconds, memory_seconds)) *
        (1 + 0.1 / fmin(occupancy, 1));
    const double partial_sum_bytes =
        2 * split_k * (double)(batch * kernel->shape.n * sizeof(float));
    return gemm_seconds +
           (split_k > 1 ? dispatch_seconds + partial_sum_bytes / gpu->l2_bandwidth : 0);
}
