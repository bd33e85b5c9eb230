/* The CPU search space: the values that each parameter may take, and the constraints that rule
 * candidates out before they are compiled. */
#include "gen/space.h"

#include <stdio.h>

#include "gen/cpu/kernel.h"
#include "runtime/plans.h"

static const knob_t knobs[PARAMETER_COUNT] = {
    [PARAM_MR] = KNOB(1, 2, 3, 4, 5, 6, 8),
    [PARAM_NR_VECTORS] = KNOB(1, 2, 3, 4, 6, 8),
    [PARAM_MC] = KNOB(16, 32, 64, 128, 256),
    [PARAM_PREDECODE] = KNOB(0, 1, PREDECODE_PAIRED),
    [PARAM_KC_KIB] = KNOB(4, 8, 16),
    [PARAM_MAX_SEGMENT_K] = KNOB(32, 64, 128),
    [PARAM_PREFETCH_BYTES] =
        KNOB(0, PACED_PREFETCH, 256, 1024, FAR_PREFETCH_BYTES, 2 * FAR_PREFETCH_BYTES),
};

/* With the largest predecoded KC block, which is one span of 32 KiB, this keeps a kernel's stack
 * under the 64 KiB promised. */
enum { MAX_ACCUMULATOR_BYTES = 24 * 1024 };

/* Sums; an operand for each vector of NR, unless it is used only once; X; and a temporary. */
static size_t registers_needed(const cpu_kernel_t *kernel) {
    const size_t mr = kernel->mr, sums = mr * kernel->nr_vectors;
    if (kernel->mmla) /* one vector at a time, with two operands to shuffle */
        return sums + (kernel->predecode ? 2 : 5) + mr / 2;
    const size_t operands = (mr > 1 ? kernel->nr_vectors : 1) * operand_registers(kernel);
    if (has_signed_dot(kernel->cpu) && !kernel->shape.encoding.sparse) /* X stays in registers */
        return sums + operands + mr + 1;
    if (kernel->operands == FLOAT_OPERANDS && mr < kernel->nr_vectors)
        return sums + mr + operand_registers(kernel) + kernel->shape.encoding.sparse;
    return sums + operands + 1 + kernel->sign_flip + 1;
}

static bool tile_fits(const cpu_kernel_t *kernel, size_t batch) {
    const size_t panel_vectors = PANEL_N / kernel->cpu->lanes, vectors = kernel->nr_vectors;
    const size_t sums = kernel->mr * vectors;
    return (vectors % panel_vectors == 0 || panel_vectors % vectors == 0) &&
           registers_needed(kernel) <= kernel->cpu->registers && kernel->mr <= batch &&
           (sums >= min_size(4, batch) || vectors == kernel->layout.shape.panels * panel_vectors) &&
           kernel->mc * vectors * kernel->cpu->lanes * sizeof(float) <= MAX_ACCUMULATOR_BYTES;
}

/* A segment is unrolled whole, and compiling it takes time that grows with the square of its
 * decoders' instructions. This many take about a second. */
enum { MAX_UNROLLED_DECODING = 800 };

static bool has_overlong_segments(const cpu_kernel_t *kernel) {
    if (kernel->segment_k <= knobs[PARAM_MAX_SEGMENT_K].values[0])
        return false;
    if (is_512_bit(kernel->cpu) && !kernel->has_partial_sums) /* a smaller tile is faster */
        return true;
    const size_t quads = kernel->segment_k / (kernel->shape.encoding.sparse ? 8 : 4);
    const size_t decoding = quads * kernel->nr_vectors * (size_t)decode_cost(kernel);
    return kernel->mr > 1 && decoding > MAX_UNROLLED_DECODING;
}

/* Each vector of NR holds four dequantized vectors. The widest tiles of AVX-512 would spill most of
 * them, which is slow both to compile and to run. */
static bool spills_decoded_floats(const cpu_kernel_t *kernel) {
    if (!is_512_bit(kernel->cpu) || kernel->predecode || !decodes_floats(kernel))
        return false;
    const size_t vectors = kernel->nr_vectors, sums = kernel->mr * vectors;
    if (kernel->layout.table == INDEXED_TABLE ||
        (kernel->byte_planes && kernel->layout.table_bytes > 2))
        return vectors > (sums > 8 ? 2 : 4);
    return kernel->mr > 1 && sums + 4 * vectors > kernel->cpu->registers + 4;
}

/* Whether another candidate gives the same kernel, or one that cannot be worse. */
static bool is_redundant(const cpu_kernel_t *kernel, const unsigned *parameters, size_t batch) {
    const size_t mc = parameters[PARAM_MC], min_mc = knobs[PARAM_MC].values[0];
    const size_t max_segment_k = parameters[PARAM_MAX_SEGMENT_K];
    if (kernel->nr_vectors != parameters[PARAM_NR_VECTORS] ||
        (max_segment_k > knobs[PARAM_MAX_SEGMENT_K].values[0] &&
         (max_segment_k > kernel->segment_k || max_segment_k / 2 >= kernel->shape.k)))
        return true;
    if (parameters[PARAM_PREDECODE] == PREDECODE_PAIRED &&
        (!kernel->winograd || !kernel->has_partial_sums || is_paired_when_staged(kernel)))
        return true;
    if ((mc > min_mc && mc / 2 >= batch) || mc < min_size(batch, 32))
        return true;
    if (kernel->prefetch_bytes >= FAR_PREFETCH_BYTES && !is_512_bit(kernel->cpu))
        return true;
    const size_t kc_kib = parameters[PARAM_KC_KIB];
    if (batch <= kernel->mr) /* one pass has no use for KC blocks */
        return kernel->predecode || kernel->prefetch_bytes == PACED_PREFETCH || kc_kib != 16;
    /* The shortest KC blocks are for keeping close behind memory, which matters with few passes. */
    return kernel->prefetch_bytes != PACED_PREFETCH || (kc_kib == 4 && batch > 16);
}

/* Reports, caches and lock files hold these names, so they never change. */
static short_name_t name_of(const cpu_kernel_t *kernel, const unsigned *parameters) {
    static const char *const decodings[] = {"paced", "staged", [PREDECODE_PAIRED] = "paired"};
    short_name_t name = {0};
    name_append(&name, "%ux%u-m%u", parameters[PARAM_MR],
                parameters[PARAM_NR_VECTORS] * kernel->cpu->lanes, parameters[PARAM_MC]);
    const bool is_paced = parameters[PARAM_PREFETCH_BYTES] == PACED_PREFETCH;
    if (is_paced)
        name_append(&name, "-%s%uk", decodings[parameters[PARAM_PREDECODE]],
                    parameters[PARAM_KC_KIB]);
    if (parameters[PARAM_MAX_SEGMENT_K] > knobs[PARAM_MAX_SEGMENT_K].values[0])
        name_append(&name, "-k%u", parameters[PARAM_MAX_SEGMENT_K]);
    if (parameters[PARAM_PREFETCH_BYTES] && !is_paced)
        name_append(&name, "-ahead%u", parameters[PARAM_PREFETCH_BYTES]);
    return name;
}

status_t cpu_search_space(const problem_t *problem, size_t batch, search_space_t *out) {
    *out = (search_space_t){0};
    candidate_t candidate;
    for (unsigned number = 0; grid_candidate(knobs, PARAMETER_COUNT, number, &candidate);
         number++) {
        cpu_kernel_t kernels[MAX_PARTS];
        cpu_kernels(problem, &candidate, kernels);
        if (!tile_fits(&kernels[0], batch) || has_overlong_segments(&kernels[0]) ||
            spills_decoded_floats(&kernels[0]) ||
            is_redundant(&kernels[0], candidate.parameters, batch))
            continue;
        candidate.tile_family = candidate.parameters[PARAM_MR] << 8 |
                                candidate.parameters[PARAM_NR_VECTORS] << 2 |
                                candidate.parameters[PARAM_PREDECODE];
        candidate.cost = cpu_cost_model(&kernels[0], batch);
        TRY(search_space_add(out, candidate, name_of(&kernels[0], candidate.parameters)));
    }
    search_space_sort(out);
    return OK;
}

candidate_t cpu_untuned(const problem_t *problem) {
    return (candidate_t){.name = UNTUNED_NAME,
                         .cost = UNTUNED_COST,
                         .parameters = {[PARAM_MR] = 1,
                                        [PARAM_NR_VECTORS] = PANEL_N / problem->arch->cpu->lanes,
                                        [PARAM_MC] = 16,
                                        [PARAM_KC_KIB] = 16,
                                        [PARAM_MAX_SEGMENT_K] = 32}};
}

candidate_t cpu_fallback(const problem_t *problem) {
    candidate_t candidate = cpu_untuned(problem);
    snprintf(candidate.name, sizeof candidate.name, OPSCOPE_FALLBACK_NAME);
    candidate.parameters[PARAM_MR] = 2;
    candidate.parameters[PARAM_NR_VECTORS] = 1;
    candidate.parameters[PARAM_PREDECODE] = true;
    return candidate;
}
