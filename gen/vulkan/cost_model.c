/* A cost model that orders candidates: the larger of memory time and issue time, stretched by how
 * much of the device stands idle. Instructions are counted for one lane. */
#include <math.h>

#include "gen/vulkan/kernel.h"

static const double dispatch_seconds = 2e-6;
static const double load_cost = 4;     /* of 16 bytes from shared memory or the first-level cache */
static const double barrier_cost = 40; /* of a pair of them */
static const double register_file = 64 << 10; /* of a multiprocessor */
enum { USUAL_SUBGROUP = 32 };

static bool is_bytes(const vulkan_kernel_t *subject) {
    return subject->parameters[VULKAN_OPERANDS] == OPERANDS_INT8;
}

/* For each weight, counting those that 2:4 leaves out. */
static double decoding_cost(const vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const double as_float = is_wide_float(axes) ? 1 : axes->map == MAP_TABLE ? 4 : 3;
    const double as_byte = axes->map == MAP_AFFINE ? 1 : as_float + 3;
    if (is_bytes(subject))
        return axes->sparse ? as_byte / 2 + 2 : as_byte;
    return axes->sparse ? as_float / 2 + 4 : as_float;
}

/* For each product of a weight and a token. */
static double product_cost(const vulkan_kernel_t *subject, const gpu_traits_t *card) {
    const unsigned *parameters = subject->parameters;
    const double rows = VEC_N * parameters[SUBTILE_N_VECS], tokens = parameters[SUBTILE_M];
    const double span = parameters[VULKAN_BLOCK_K], per_load = is_bytes(subject) ? 8 : 4;
    const double rescaling = subject->packed_x_is_quantized ? 3 / span : 0;
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return (double)card->f32_macs_per_cycle /
                   (is_bytes(subject) ? card->int8_macs_per_cycle : card->f16_macs_per_cycle) +
               rescaling + (subject->shape.encoding.group ? 2 / span : 0) +
               load_cost * (1 / rows + 1 / tokens) * (double)vulkan_packed_x_size(subject) / 16;
    const double weight_loads = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV ? 0 : 1 / tokens;
    return (is_bytes(subject) ? 0.25 : 1) + rescaling +
           load_cost * (1 / rows + weight_loads) / per_load / 2;
}

static double threads_of(const vulkan_kernel_t *subject) {
    const size_t each =
        subject->parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT ? USUAL_SUBGROUP : 1;
    return (double)round_up(subject->subtiles * each, USUAL_SUBGROUP);
}

/* The instructions of one workgroup, idle lanes included. */
static double workgroup_cost(const vulkan_kernel_t *subject, const gpu_traits_t *card) {
    const unsigned *parameters = subject->parameters;
    const bool streams = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV;
    const double rows = (double)(VEC_N * subject->block_n_vecs), threads = threads_of(subject);
    const double tokens = (double)subject->block_m;
    const size_t blocks = divide_up(subject->layout.code_blocks, parameters[VULKAN_SPLIT_K]);
    const double cols = (double)(round_up(blocks, streams ? parameters[SUBTILES_M] : 1) *
                                 subject->layout.code_block_k);
    double cost = rows * cols * (decoding_cost(subject) + tokens * product_cost(subject, card));
    if (!streams)
        cost +=
            (rows + tokens) * cols * 3 + threads * barrier_cost * cols / parameters[VULKAN_BLOCK_K];
    if (parameters[VULKAN_MAINLOOP] != MAINLOOP_COOPMAT)
        cost *= threads / (double)subject->subtiles;
    return cost + threads * (100 + (streams ? 30 * tokens : 0)) + rows * tokens * 10;
}

/* How many threads a multiprocessor has at once, which is what hides latency. */
static double resident_threads(const vulkan_kernel_t *subject, const gpu_traits_t *card,
                               double workgroups) {
    const double threads = threads_of(subject);
    const double sums = (double)(VEC_N * subject->block_n_vecs * subject->block_m);
    const double registers = 48 * threads + sums * (subject->packed_x_is_quantized ? 2 : 1);
    const double fit =
        fmin(register_file / registers, (double)card->shared_bytes / (double)subject->shared_bytes);
    return threads * fmin(fmax(floor(fmin(fit, 16)), 1), workgroups / card->multiprocessors);
}

double vulkan_cost_model(const vulkan_kernel_t *subject, const gpu_traits_t *card, size_t batch) {
    const unsigned *parameters = subject->parameters;
    const double splits = parameters[VULKAN_SPLIT_K];
    const double passes = (double)divide_up(batch, subject->block_m);
    const double workgroups = (double)vulkan_n_tiles(subject) * passes * splits;
    const double issuing = ceil(workgroups / card->multiprocessors) *
                           workgroup_cost(subject, card) / card->f32_macs_per_cycle /
                           card->clock_hertz;
    const double reading = (double)subject->layout.size *
                           (1 / card->dram_bandwidth + (passes - 1) / card->l2_bandwidth);
    const double busy = resident_threads(subject, card, workgroups) / card->resident_threads;
    const double product =
        (fmax(issuing, reading) + 0.1 * fmin(issuing, reading)) * (1 + 0.1 / fmin(busy, 1));
    const double sums = 2 * splits * (double)(batch * subject->shape.n * sizeof(float));
    return product + (splits > 1 ? dispatch_seconds + sums / card->l2_bandwidth : 0);
}
