/* The CPU cost model, which orders the candidates for the search.
 *
 * A core that is shared with another thread runs short of dispatch slots before anything else. So
 * the unit is instructions, of any kind, per product of one operand with one token. AVX-512's int8
 * kernels run short of multiply pipes first, so their unit is issue slots on those. Penalties stand
 * for what measurement has shown to hurt. */
#include <math.h>

#include "gen/cpu/kernel.h"

double decode_cost(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const bool converts_as_it_loads = encoding->exponent_bits == 5 && !has_signed_dot(kernel->cpu);
    if (is_wide_float(encoding))
        return 1 + encoding->sparse + (encoding->bits == 16 && !converts_as_it_loads);
    const panel_layout_t *layout = &kernel->layout;
    const double planes = encoding->bits == 8 ? 1 : 2 * __builtin_popcount(encoding->bits);
    if (kernel->byte_planes) /* a permute and a zip for each byte, and twice that for 256 entries */
        return planes / 4 + (encoding->bits == 8 && layout->table ? 3 : 2);
    const double lookups =
        kernel->permutes_table ? 4 * (double)layout->table_lines
        : layout->table == INDEXED_TABLE
            ? 64
            : (double)layout->table_bytes * (2 * (double)layout->table_lines - 1);
    if (kernel->operands == FLOAT_OPERANDS)
        return (planes + lookups) / 4 + (kernel->scale_after_sum ? 1 : 3);
    const double sparse_selection = encoding->sparse && !kernel->x_plus_128 ? 7 : 0;
    return planes + lookups + sparse_selection + kernel->mmla + 3 * kernel->x_plus_128 +
           kernel->winograd;
}

static double product_cost(const cpu_kernel_t *kernel) {
    const double sparse_selection = kernel->shape.encoding.sparse;
    if (kernel->operands == FLOAT_OPERANDS)
        return 1 + sparse_selection;
    const double segment_overhead = 16 / (double)kernel->segment_k;
    if (has_int8_dot(kernel->cpu))
        return (kernel->mmla ? 0.5 : 1) + sparse_selection + segment_overhead;
    return (kernel->sign_flip ? 4 : 2) + sparse_selection + segment_overhead;
}

/* M, with the tokens that pad its last tile. */
static double padded_m(const cpu_kernel_t *kernel, size_t batch) {
    const size_t rest = batch % kernel->mr, half_mr = (kernel->mr + 1) / 2;
    return (double)(batch - rest + (rest > half_mr ? kernel->mr : rest ? half_mr : 0));
}

static double tokens_per_pass(const cpu_kernel_t *kernel, size_t batch) {
    return padded_m(kernel, batch) / (double)divide_up(batch, kernel->mr);
}

static double instructions(const cpu_kernel_t *kernel, size_t batch) {
    const double tokens = tokens_per_pass(kernel, batch);
    const double vectors = (double)kernel->nr_vectors;
    const double registers = (double)operand_registers(kernel);
    const double x_loads = has_signed_dot(kernel->cpu) ? 0.25 : 1 + kernel->sign_flip;
    /* Signed bytes that are used only once are read by the instruction that uses them. */
    const double folded_loads = kernel->mr == 1 && (kernel->x_plus_128 || kernel->sign_flip);
    const double cost = product_cost(kernel) + x_loads / vectors;
    const double spills = decodes_floats(kernel) && kernel->mr > 1 ? 2 : 0;
    if (!kernel->predecode)
        return cost + (decode_cost(kernel) + spills - folded_loads) / tokens;
    /* Predecoding counts for more, since no product overlaps it. */
    return cost + (registers - folded_loads) / tokens +
           1.5 * (decode_cost(kernel) + registers) / (double)min_size(kernel->mc, batch);
}

/* What is left of a product's slot with Winograd's pairs. Longer segments pair more of their quads,
 * 5-bit codes clip often, and pairing X costs each token as much as 27 channels. */
static double paired_product_slots(const cpu_kernel_t *kernel) {
    return 0.72 + 4 / (double)kernel->segment_k + (kernel->shape.encoding.bits > 4 ? 0.07 : 0) +
           27 / (double)kernel->shape.n;
}

/* Other instructions have pipes of their own, so the first few that decode an operand are nearly
 * free, and loads only break ties. Accumulators in memory stall, as do long unrolled segments. */
static double multiply_slots(const cpu_kernel_t *kernel, size_t batch) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const double quads = (double)kernel->segment_k / (encoding->sparse ? 8 : 4);
    const double w_qparams = (encoding->group > 0) + (encoding->offsets != OFFSETS_NONE);
    const double scalings =
        1 + w_qparams - (kernel->deferred != NO_SCALE_DEFERRED) - kernel->scales_as_exponents;
    const double decode = decode_cost(kernel) +
                          w_qparams * (encoding->scale_type == SCALES_TWO_LEVEL ? 4 : 1) / quads;
    const double tokens = tokens_per_pass(kernel, batch);
    const double decoding = kernel->predecode ? (1.5 + decode) / (double)min_size(kernel->mc, batch)
                                              : 0.35 * fmax(decode - 2, 0.3) / tokens;
    const double loads =
        1 / (double)kernel->nr_vectors + (double)(operand_registers(kernel) + 1) / tokens;
    const double unrolling = 0.01 * fmax(log2((double)kernel->segment_k / 32), 0);
    const double products =
        kernel->winograd ? paired_product_slots(kernel) : 1 + 0.5 * encoding->sparse;
    /* Pairs leave no other pipe free to add a sum that needs no scaling. */
    return (products + fmax(scalings, 1.5 * kernel->winograd) / quads + decoding +
            0.08 * loads * loads + unrolling) *
           (kernel->has_partial_sums ? 1 : 1.15);
}

/* The same for vdpbf16ps. A 2:4 shuffle shares one of its pipes. Wide tiles have short KC blocks,
 * and so store their sums more often. */
static double bf16_slots(const cpu_kernel_t *kernel, size_t batch) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const double decode = decode_cost(kernel) * (kernel->byte_planes ? 1 : 2) +
                          2 * encoding->sparse + kernel->folds_scales;
    const double scalings = encoding->group && !kernel->folds_scales
                                ? 2.0 * (1 + encoding->sparse) / encoding->group
                                : 0;
    const double decoding = kernel->predecode
                                ? (1.5 + decode) / (double)min_size(kernel->mc, batch)
                                : (0.2 + 4 * scalings) * decode / tokens_per_pass(kernel, batch);
    return 1 + 0.45 * encoding->sparse + scalings + decoding + 0.01 * (double)kernel->nr_vectors;
}

/* Instructions again, for half an operand: that is as many products as a float kernel's, with which
 * these compete unless W has a table. Sums that have no register for their f32 beside them spill.
 */
static double int16_instructions(const cpu_kernel_t *kernel, size_t batch) {
    const double tokens = tokens_per_pass(kernel, batch), vectors = (double)kernel->nr_vectors;
    const double decode = kernel->byte_planes ? decode_cost(kernel) / 2 : decode_cost(kernel) + 4;
    const double decoding =
        kernel->predecode
            ? 0.5 / tokens + 1.5 * (decode + 0.5) / (double)min_size(kernel->mc, batch)
            : decode / tokens;
    const double products = has_int8_dot(kernel->cpu) ? 0.6 : 1.1;
    const bool spills = is_512_bit(kernel->cpu) && kernel->mr * kernel->nr_vectors > 12;
    return (products + 0.5 / vectors + decoding) * (spills ? 1.2 : 1);
}

static bool picks_from_sixteen(const cpu_kernel_t *kernel) {
    return is_512_bit(kernel->cpu) && kernel->shape.encoding.sparse &&
           kernel->operands == FLOAT_OPERANDS && !kernel->bf16_dot;
}

/* With 2:4 in f32, the permutes and FMAs leave no pipe free for decoding, and hide each other's
 * latency. Narrow tiles have longer KC blocks. */
static double sparse_f32_slots(const cpu_kernel_t *kernel, size_t batch) {
    const double decode = decode_cost(kernel);
    const double decoding = kernel->predecode
                                ? 2 * (2 + decode) / (double)min_size(kernel->mc, batch)
                                : decode / tokens_per_pass(kernel, batch);
    return 1.5 + decoding + 0.05 * (double)kernel->nr_vectors;
}

static double arithmetic_cost(const cpu_kernel_t *kernel, size_t batch) {
    if (picks_from_sixteen(kernel))
        return sparse_f32_slots(kernel, batch);
    if (kernel->int16_dot)
        return int16_instructions(kernel, batch);
    if (kernel->bf16_dot)
        return bf16_slots(kernel, batch);
    const bool is_multiply_bound = is_512_bit(kernel->cpu) && kernel->operands != FLOAT_OPERANDS;
    return (is_multiply_bound ? multiply_slots : instructions)(kernel, batch);
}

/* Too few independent sums cannot hide an addition's latency, and dot products have the longest. */
static double latency_penalty(const cpu_kernel_t *kernel) {
    const bool is_float = kernel->operands == FLOAT_OPERANDS;
    const bool only_dots = kernel->int16_dot || (!is_float && kernel->operands != SPARSE_OPERANDS);
    const bool is_vpdpbusd = only_dots && kernel->cpu->int8_mac == MAC_DOT_U8S8;
    const double enough = picks_from_sixteen(kernel) ? 4
                          : kernel->bf16_dot         ? 16
                          : is_vpdpbusd              ? 10
                                                     : 8;
    const double shortfall = enough / (double)(kernel->mr * kernel->nr_vectors) - 1;
    return 1 + (is_float || has_int8_dot(kernel->cpu) ? 0.5 : 0.05) * fmax(shortfall, 0);
}

static double streams(const cpu_kernel_t *kernel) {
    return (double)(kernel->nr_vectors * kernel->cpu->lanes) / (double)PANEL_N;
}

/* Four streams nearly saturate memory, or two if a load takes a whole cache line. A float decoder
 * has the registers for two. */
static double streaming_cost(const cpu_kernel_t *kernel) {
    const double best = decodes_floats(kernel) || is_512_bit(kernel->cpu) ? 2 : 4;
    return 4 + 0.3 * fabs(log2(streams(kernel) / best));
}

/* Products computed for each one that is needed. */
static double padding_overhead(const cpu_kernel_t *kernel, size_t batch) {
    const size_t n = kernel->n_tiles * kernel->nr_vectors * kernel->cpu->lanes;
    const size_t blocks = kernel->spans * kernel->span_blocks;
    return padded_m(kernel, batch) / (double)batch * (double)n /
           (double)(kernel->layout.shape.panels * PANEL_N) * (double)blocks /
           (double)kernel->layout.shape.blocks;
}

/* With few passes, short KC blocks keep close behind memory. AVX-512 finishes those too soon. */
static double best_kc_kib(const cpu_kernel_t *kernel, size_t batch) {
    if (batch > 16)
        return 16;
    if (is_512_bit(kernel->cpu))
        return kernel->predecode || kernel->shape.encoding.bits >= 8 ? 16 : 8;
    return kernel->predecode ? 8 : 4;
}

/* Breaks ties among the kernels of one MR x NR. */
static double tie_breaker(const cpu_kernel_t *kernel, size_t batch) {
    const double mc = (double)min_size(kernel->mc, batch);
    const double penalty = 0.02 * fabs(log2(mc / (double)min_size(batch, 64))) +
                           (batch % kernel->mr ? 0.02 / (double)batch : 0);
    const size_t best_distance = is_512_bit(kernel->cpu)
                                     ? (size_t)FAR_PREFETCH_BYTES << (streams(kernel) < 2)
                                 : streams(kernel) < 4 ? 1024
                                                       : 256;
    if (kernel->prefetch_bytes != PACED_PREFETCH)
        return 1 + penalty + (kernel->prefetch_bytes == best_distance ? 0 : 0.01);
    const double best_kib = best_kc_kib(kernel, batch);
    return 1 + penalty + 0.01 * fabs(log2((double)kernel->kc_kib / best_kib));
}

double cpu_cost_model(const cpu_kernel_t *kernel, size_t batch) {
    const double cost = batch <= 2 ? streaming_cost(kernel) + 0.1 * arithmetic_cost(kernel, batch)
                                   : arithmetic_cost(kernel, batch) * latency_penalty(kernel);
    return cost * padding_overhead(kernel, batch) * tie_breaker(kernel, batch);
}
