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
    return subject->parameters[VULKAN_OPERANDS] == AS_BYTES;
}

/* For each weight, counting those that 2:4 leaves out. */
static double decoding_cost(const vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const double as_float = is_dense(axes) ? 1 : axes->map == MAP_TABLE ? 4 : 3;
    const double as_byte = axes->map == MAP_AFFINE ? 1 : as_float + 3;
    if (is_bytes(subject))
        return axes->sparse ? as_byte / 2 + 2 : as_byte;
    return axes->sparse ? as_float / 2 + 4 : as_float;
}

/* For each product of a weight and a token. */
static double product_cost(const vulkan_kernel_t *subject, const gpu_traits_t *card) {
    const unsigned *parameters = subject->parameters;
    const double rows = BAND_ROWS * parameters[WORKER_BANDS], tokens = parameters[WORKER_TOKENS];
    const double span = parameters[SPAN_COLS], per_load = is_bytes(subject) ? 8 : 4;
    const double rescaling = subject->input_is_codes ? 3 / span : 0;
    if (parameters[VULKAN_LOOP] == MATRIX_LOOP)
        return (double)card->float_lanes /
                   (is_bytes(subject) ? card->int8_multiply_adds : card->half_multiply_adds) +
               rescaling + (subject->shape.encoding.group ? 2 / span : 0) +
               load_cost * (1 / rows + 1 / tokens) * (double)vulkan_input_size(subject) / 16;
    const double weight_loads = parameters[VULKAN_LOOP] == STREAM_LOOP ? 0 : 1 / tokens;
    return (is_bytes(subject) ? 0.25 : 1) + rescaling +
           load_cost * (1 / rows + weight_loads) / per_load / 2;
}

static double threads_of(const vulkan_kernel_t *subject) {
    const size_t each = subject->parameters[VULKAN_LOOP] == MATRIX_LOOP ? USUAL_SUBGROUP : 1;
    return (double)round_up(subject->workers * each, USUAL_SUBGROUP);
}

/* The instructions of one workgroup, idle lanes included. */
static double workgroup_cost(const vulkan_kernel_t *subject, const gpu_traits_t *card) {
    const unsigned *parameters = subject->parameters;
    const bool streams = parameters[VULKAN_LOOP] == STREAM_LOOP;
    const double rows = (double)(BAND_ROWS * subject->tile_bands), threads = threads_of(subject);
    const double tokens = (double)subject->tile_tokens;
    const size_t blocks = divide_up(subject->layout.blocks, parameters[K_SPLITS]);
    const double cols = (double)(round_up(blocks, streams ? parameters[WORKERS_ACROSS] : 1) *
                                 subject->layout.block_cols);
    double cost = rows * cols * (decoding_cost(subject) + tokens * product_cost(subject, card));
    if (!streams)
        cost += (rows + tokens) * cols * 3 + threads * barrier_cost * cols / parameters[SPAN_COLS];
    if (parameters[VULKAN_LOOP] != MATRIX_LOOP)
        cost *= threads / (double)subject->workers;
    return cost + threads * (100 + (streams ? 30 * tokens : 0)) + rows * tokens * 10;
}

/* How many threads a multiprocessor has at once, which is what hides latency. */
static double resident_threads(const vulkan_kernel_t *subject, const gpu_traits_t *card,
                               double workgroups) {
    const double threads = threads_of(subject);
    const double sums = (double)(BAND_ROWS * subject->tile_bands * subject->tile_tokens);
    const double registers = 48 * threads + sums * (subject->input_is_codes ? 2 : 1);
    const double fit =
        fmin(register_file / registers, (double)card->shared_bytes / (double)subject->shared_bytes);
    return threads * fmin(fmax(floor(fmin(fit, 16)), 1), workgroups / card->multiprocessors);
}

double vulkan_guess(const vulkan_kernel_t *subject, const gpu_traits_t *card, size_t batch) {
    const unsigned *parameters = subject->parameters;
    const double splits = parameters[K_SPLITS];
    const double passes = (double)divide_up(batch, subject->tile_tokens);
    const double workgroups = (double)vulkan_row_tasks(subject) * passes * splits;
    const double issuing = ceil(workgroups / card->multiprocessors) *
                           workgroup_cost(subject, card) / card->float_lanes / card->clock_hertz;
    const double reading =
        (double)subject->layout.size * (1 / card->memory_rate + (passes - 1) / card->cache_rate);
    const double busy = resident_threads(subject, card, workgroups) / card->resident_threads;
    const double product =
        (fmax(issuing, reading) + 0.1 * fmin(issuing, reading)) * (1 + 0.1 / fmin(busy, 1));
    const double sums = 2 * splits * (double)(batch * subject->shape.rows * sizeof(float));
    return product + (splits > 1 ? dispatch_seconds + sums / card->cache_rate : 0);
}
