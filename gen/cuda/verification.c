/* What verification asks of the CUDA generator: miniatures, gates, and how roughly sums are kept.
 */
#include "gen/cuda/kernel.h"

/* Two blocks of rows, the second nearly empty, and enough slabs for a ring of stages to wrap. The
 * last is ragged, yet X can be read in place whenever it can at the real shape. */
problem_t cuda_proxy_problem(const problem_t *subject, const candidate_t *point) {
    cuda_kernel_t kernels[MAX_PARTS];
    const size_t count = cuda_kernels(subject, point, kernels);
    const unsigned *first = kernels[0].parameters;
    const size_t slabs = (size_t)(first[STAGES] + 1) * first[SLICE_K] * min_size(first[SPLIT_K], 2);
    const bool is_product = subject->format.structure == STRUCTURE_LOW_RANK;
    problem_t small = *subject;
    small.n = kernels[is_product ? count - 1 : 0].block_n_frags * FRAGMENT_N + 3;
    small.k = slabs * kernels[0].layout.tile_k + 40 + subject->k % 8;
    small.format.inner_dim = min_size(subject->format.inner_dim, 67);
    return small;
}

bool cuda_selftest(const architecture_t *arch, unsigned index, selftest_t *out) {
    static const struct {
        const char *format, *activations;
        opscope_type io_type;
    } products[CUDA_CORES] = {[MMA_F16] = {"f16", "float", OPSCOPE_F16},
                              [MMA_BF16] = {"bf16", "float", OPSCOPE_BF16},
                              [MMA_SPARSE_F16] = {"sparse24-f16", "float", OPSCOPE_F16},
                              [MMA_SPARSE_BF16] = {"sparse24-bf16", "float", OPSCOPE_BF16},
                              [MMA_S8] = {"int8", "int8", OPSCOPE_F32},
                              [MMA_FP8] = {"fp8-e4m3", "fp8", OPSCOPE_F32}};
    if (index >= COUNT_OF(products))
        return false;
    *out = (selftest_t){
        .instruction = instruction_name((cuda_instruction_t)index),
        .is_applicable = has_instruction(arch, (cuda_instruction_t)index),
        .problem = {.n = FRAGMENT_N, .k = 128, .io_type = products[index].io_type, .arch = arch},
        .candidate = {.name = "gate",
                      .parameters = {[WARP_N_FRAGS] = 1,
                                     [WARP_M] = 8,
                                     [WARPS_N] = 1,
                                     [WARPS_M] = 1,
                                     [SLICE_K] = 1,
                                     [STAGES] = 2,
                                     [SPLIT_K] = 1}}};
    return format_parse(products[index].format, &out->problem.format) == OK &&
           activations_parse(products[index].activations, &out->problem.activations) == OK;
}

numerics_t cuda_arithmetic(const problem_t *subject) {
    const encoding_t *axes = &subject->format.base;
    const cuda_instruction_t used =
        tensor_core_operands(axes, &subject->activations, subject->io_type, subject->arch,
                             subject->failed_selftests)
            .instruction;
    numerics_t out = {.accumulator_bits =
                          used == MMA_FP8 && has_native_fp8(subject->arch) ? 13 : 24};
    if (is_fp8_product(axes, &subject->activations) && !has_instruction(subject->arch, MMA_FP8))
        out.remark = "fp8 x fp8 needs sm_89 or later, so both are decoded in software";
    else if (axes->sparse && axes->group % 32 && has_instruction(subject->arch, MMA_SPARSE_F16))
        out.remark =
            "2:4 needs groups of a multiple of 32 for tensor cores, so it runs on CUDA cores";
    return out;
}
