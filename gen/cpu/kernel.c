/* Fits a candidate's parameters to each part of a format. */
#include "gen/cpu/kernel.h"

#include "gen/parts.h"
#include "weights/formats/minifloat.h"
#include "weights/limits.h"

/* Two products of weights up to this fit 16 bits, whichever operand is made unsigned. */
enum { MAX_I16_SAFE_VALUE = 64 };

enum { MAX_WINOGRAD_BITS = 5, MIN_WINOGRAD_SEGMENT_K = 32 };

size_t max_integer_value(const encoding_t *encoding) {
    if (encoding->map == MAP_AFFINE)
        return zero_code(encoding) ? (size_t)zero_code(encoding)
                                   : ((size_t)1 << encoding->bits) - 1;
    if (encoding->map == MAP_TABLE)
        return 128;
    const minifloat_t type = minifloat_of(encoding);
    return (size_t)(type.max_value / type.min_subnormal);
}

static operand_class_t operand_class_of(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (kernel->activations.kind != ACTIVATIONS_INT8 || !is_integer_valued(encoding))
        return FLOAT_OPERANDS;
    if (encoding->sparse)
        return SPARSE_OPERANDS;
    /* A signed operand has its zero code subtracted once, in predecoding, not from every sum. */
    const bool can_be_signed = has_int8_dot(kernel->cpu)
                                   ? has_signed_dot(kernel->cpu)
                                   : max_integer_value(encoding) <= MAX_I16_SAFE_VALUE;
    if (encoding->map == MAP_AFFINE && encoding->bits < 8 && !(kernel->predecode && can_be_signed))
        return UNSIGNED_OPERANDS;
    return SIGNED_OPERANDS;
}

/* Byte shuffles look up 16 entries as fast as permutes if an entry has two bytes, and they compete
 * less with the products when MR is large. */
static bool permutes_table(const cpu_kernel_t *kernel) {
    const panel_layout_t *layout = &kernel->layout;
    const bool prefers_shuffles = layout->table_lines == 1 && layout->table_bytes > 1 &&
                                  (layout->table_bytes == 2 || kernel->mr > 2);
    return is_512_bit(kernel->cpu) && kernel->operands == FLOAT_OPERANDS && layout->table &&
           !kernel->shape.encoding.per_channel_tables && !prefers_shuffles;
}

/* Floats of up to 32 entries take one permute of floats, which is less than one for each byte. */
static bool looks_up_byte_planes(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (!has_bf16_and_vbmi(kernel->arch) || !decodes_floats(kernel) || encoding->per_channel_tables)
        return false;
    if (kernel->bf16_dot)
        return encoding->offsets == OFFSETS_NONE && kernel->layout.table_bytes != 1;
    if (encoding->map == MAP_TABLE)
        return encoding->bits > (encoding->table_bytes == 2 ? 4 : 5);
    return encoding->map == MAP_FLOAT && encoding->bits > 4 && suits_bf16_products(encoding);
}

/* NEON multiplies int16 no faster than f32. */
static bool can_multiply_int16(const cpu_kernel_t *kernel) {
    return kernel->activations.kind == ACTIVATIONS_INT16 && !kernel->shape.encoding.sparse &&
           (kernel->arch->features & OPSCOPE_CPU_AVX2);
}

static bool looks_up_int16(const cpu_kernel_t *kernel) {
    return can_multiply_int16(kernel) && has_int16_table(&kernel->shape.encoding) &&
           (kernel->shape.encoding.bits <= 4 || has_bf16_and_vbmi(kernel->arch));
}

static void choose_operands(cpu_kernel_t *kernel) {
    kernel->operands = operand_class_of(kernel);
    kernel->bf16_dot = has_bf16_and_vbmi(kernel->arch) &&
                       kernel->activations.kind == ACTIVATIONS_BF16 &&
                       suits_bf16_products(&kernel->shape.encoding);
    kernel->int16_dot = looks_up_int16(kernel) || (can_multiply_int16(kernel) && kernel->predecode);
    kernel->byte_planes = kernel->int16_dot ? looks_up_int16(kernel) : looks_up_byte_planes(kernel);
    /* That is an instruction for each operand, which only several tokens repay. */
    kernel->folds_scales = kernel->bf16_dot && kernel->byte_planes &&
                           kernel->shape.encoding.map == MAP_FLOAT &&
                           kernel->shape.encoding.scale_type == SCALES_POWER_OF_TWO &&
                           (kernel->predecode || kernel->mr > 4);
    kernel->permutes_table = !kernel->byte_planes && permutes_table(kernel);
    const bool is_signed = kernel->operands == SIGNED_OPERANDS;
    const bool sums_in_16_bits = !has_int8_dot(kernel->cpu);
    kernel->sign_flip = is_signed && sums_in_16_bits &&
                        max_integer_value(&kernel->shape.encoding) > MAX_I16_SAFE_VALUE;
    /* 2:4 then needs no negations of X. On Zen 5, broadcasting 16 bytes to 64 is slow. */
    kernel->x_plus_128 = sums_in_16_bits
                             ? is_signed && !kernel->sign_flip && kernel->predecode
                             : kernel->operands == SPARSE_OPERANDS && is_512_bit(kernel->cpu);
    kernel->mmla = kernel->cpu->int8_mac == MAC_MMLA_S8S8 && kernel->mr % 2 == 0 &&
                   (is_signed || kernel->operands == UNSIGNED_OPERANDS);
}

size_t operand_registers(const cpu_kernel_t *kernel) {
    return kernel->shape.encoding.sparse ? 2 : 1;
}

bool is_paired_when_staged(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    return encoding->ternary && encoding->offsets == OFFSETS_NONE &&
           kernel->segment_k == MAX_SPAN_K;
}

/* The larger the codes, the more activations must be clipped to leave them room in a byte. Shorter
 * segments gain too little. */
static bool uses_winograd(const cpu_kernel_t *kernel, unsigned predecode) {
    const unsigned bits = kernel->shape.encoding.bits;
    return is_512_bit(kernel->cpu) && kernel->operands == UNSIGNED_OPERANDS && bits > 1 &&
           bits <= MAX_WINOGRAD_BITS && kernel->segment_k >= MIN_WINOGRAD_SEGMENT_K &&
           (predecode == PREDECODE_PAIRED || (predecode && is_paired_when_staged(kernel)));
}

/* A segment divides both W's groups and X's scale blocks. The last span may run past K, so that no
 * loop has a remainder. */
static void divide_k(cpu_kernel_t *kernel, const unsigned *parameters) {
    const panel_layout_t *layout = &kernel->layout;
    const encoding_t *encoding = &kernel->shape.encoding;
    kernel->span_blocks = 1;
    kernel->packed_x_bytes =
        layout->format.block_k * (kernel->bf16_dot ? sizeof(uint16_t) : sizeof(float));
    if (kernel->int16_dot) {
        kernel->span_blocks = kernel->activations.block / layout->format.block_k;
        kernel->packed_x_bytes = kernel->activations.block * sizeof(int16_t) + sizeof(float);
    }
    if (kernel->operands != FLOAT_OPERANDS) {
        const size_t scale_k = greatest_common_divisor(encoding->group, kernel->activations.block);
        kernel->segment_k = greatest_common_divisor(parameters[PARAM_MAX_SEGMENT_K], scale_k);
        kernel->span_blocks = divide_up(kernel->segment_k, layout->format.block_k);
        const size_t span_k = kernel->span_blocks * layout->format.block_k;
        const bool has_two_bytes_per_k =
            (encoding->sparse && !kernel->x_plus_128) || kernel->sign_flip;
        kernel->packed_x_bytes = (span_k << has_two_bytes_per_k) +
                                 span_k / kernel->segment_k * (encoding->offsets ? 12 : 8);
        kernel->winograd = uses_winograd(kernel, parameters[PARAM_PREDECODE]);
        if (kernel->winograd) /* a bit for each k */
            kernel->packed_x_bytes += span_k / 8;
    }
    kernel->spans = divide_up(layout->shape.blocks, kernel->span_blocks);
}

/* What one span of a tile's weights takes in L1, roughly. */
static size_t span_bytes(const cpu_kernel_t *kernel) {
    const panel_layout_t *layout = &kernel->layout;
    const size_t nr = kernel->nr_vectors * kernel->cpu->lanes;
    if (!kernel->predecode)
        return kernel->span_blocks * layout->format.block_bytes * divide_up(nr, PANEL_N);
    size_t vectors = kernel->span_blocks * layout->block_codes * operand_registers(kernel);
    const encoding_t *encoding = &kernel->shape.encoding;
    if (kernel->bf16_dot)
        vectors = vectors / 2 + (encoding->group && !kernel->folds_scales);
    if (kernel->int16_dot)
        vectors = vectors / 2 + (encoding->group || !kernel->byte_planes);
    if (kernel->operands != FLOAT_OPERANDS) {
        const size_t segments = kernel->span_blocks * layout->format.block_k / kernel->segment_k;
        vectors = vectors / 4 + (encoding->offsets ? 2 : encoding->group > 0) * segments;
    }
    return vectors * nr * sizeof(float);
}

/* Counts an integer and an f32 sum for each vector of the tile, the operands, X and a temporary. */
static bool fits_partial_sums(const cpu_kernel_t *kernel) {
    const size_t sums = kernel->mr * kernel->nr_vectors;
    return kernel->operands != FLOAT_OPERANDS && is_512_bit(kernel->cpu) &&
           2 * sums + kernel->nr_vectors * operand_registers(kernel) + 2 <= kernel->cpu->registers;
}

/* Few sums are cheaper to scale than a span's weights, and leave registers for a second set. */
static bool scale_after_sum(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const bool has_span_scales = encoding->group &&
                                 encoding->group % kernel->layout.format.block_k == 0 &&
                                 encoding->offsets != OFFSETS_FLOAT;
    return kernel->operands == FLOAT_OPERANDS && is_512_bit(kernel->cpu) && has_span_scales &&
           !kernel->bf16_dot && !kernel->int16_dot && !kernel->predecode &&
           kernel->mr * kernel->nr_vectors <= 8;
}

/* X's scale is the better one to defer, since W's offsets are applied before it. */
static deferred_scale_t scale_to_defer(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const size_t span_k = kernel->span_blocks * kernel->layout.format.block_k;
    const size_t x_scale_k = kernel->activations.block;
    if (x_scale_k != kernel->segment_k && x_scale_k % span_k == 0)
        return X_SCALE_DEFERRED;
    if (encoding->group > kernel->segment_k && encoding->group % span_k == 0 &&
        encoding->offsets != OFFSETS_FLOAT)
        return W_SCALE_DEFERRED;
    return NO_SCALE_DEFERRED;
}

/* Partial sums cover as much of a KC block as the deferred scale does. */
static void choose_flush_spans(cpu_kernel_t *kernel) {
    kernel->deferred = kernel->has_partial_sums ? scale_to_defer(kernel) : NO_SCALE_DEFERRED;
    const size_t scale_k = kernel->deferred == X_SCALE_DEFERRED   ? kernel->activations.block
                           : kernel->deferred == W_SCALE_DEFERRED ? kernel->shape.encoding.group
                                                                  : 0;
    const size_t scale_spans = scale_k / (kernel->span_blocks * kernel->layout.format.block_k);
    size_t flush_spans = kernel->kc_spans;
    while (scale_spans % flush_spans)
        flush_spans--;
    kernel->flush_spans = flush_spans;
    if (kernel->kc_spans < kernel->spans) /* the nearest multiple */
        kernel->kc_spans = (kernel->kc_spans + flush_spans / 2) / flush_spans * flush_spans;
}

/* Decoding in registers keeps the other pipes too busy for this. */
static bool scales_as_exponents(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    return kernel->has_partial_sums && kernel->predecode && kernel->deferred == NO_SCALE_DEFERRED &&
           encoding->group && encoding->scale_type == SCALES_POWER_OF_TWO;
}

/* A second part with K this small is bound by writing Y, which is fastest a few tokens at a time.
 * Its weights are plain floats, so decoding them again for each MR tokens costs little. */
enum { MAX_THIN_K = 128 };

size_t cpu_kernels(const problem_t *problem, const candidate_t *candidate,
                   cpu_kernel_t kernels[MAX_PARTS]) {
    problem_part_t parts[MAX_PARTS];
    problem_t fitted = *problem;
    if (problem->is_open)
        fitted.n = fitted.k = fitted.format.inner_dim = MAX_DIMENSION;
    const size_t count = problem_parts(&fitted, parts);
    const unsigned *parameters = candidate->parameters;
    for (size_t i = 0; i < count; i++) {
        cpu_kernel_t *kernel = &kernels[i];
        *kernel = (cpu_kernel_t){.is_open = problem->is_open,
                                 .shape = parts[i].shape,
                                 .layout = panel_layout_of(&parts[i].shape),
                                 .activations = parts[i].activations,
                                 .input_type = parts[i].x_type,
                                 .output_type = parts[i].output_type,
                                 .arch = problem->arch,
                                 .cpu = problem->arch->cpu,
                                 .mr = parameters[PARAM_MR],
                                 .mc = round_up(parameters[PARAM_MC], parameters[PARAM_MR]),
                                 .kc_kib = parameters[PARAM_KC_KIB],
                                 .prefetch_bytes = parameters[PARAM_PREFETCH_BYTES],
                                 .predecode = parameters[PARAM_PREDECODE]};
        if (i > 0 && (kernel->shape.k <= MAX_THIN_K || kernel->is_open)) {
            kernel->mc = kernel->mr;
            kernel->predecode = false;
        }
        choose_operands(kernel);
        const size_t vectors = kernel->layout.shape.panels * PANEL_N / kernel->cpu->lanes;
        kernel->nr_vectors = min_size(parameters[PARAM_NR_VECTORS], vectors);
        kernel->n_tiles = divide_up(vectors, kernel->nr_vectors);
        divide_k(kernel, parameters);
        kernel->kc_spans =
            min_size(max_size(kernel->kc_kib * 1024 / span_bytes(kernel), 1), kernel->spans);
        kernel->has_partial_sums = fits_partial_sums(kernel);
        kernel->scale_after_sum = scale_after_sum(kernel);
        choose_flush_spans(kernel);
        kernel->scales_as_exponents = scales_as_exponents(kernel);
    }
    return count;
}
