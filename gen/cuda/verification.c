/* What verification needs from the CUDA generator: proxy problems, self-tests, and the precision of
 * the accumulators. */
#include "gen/cuda/kernel.h"

/* Two tiles along N, the second nearly empty, and enough k-tiles for the ring of stages to wrap.
 * The last k-tile is partial, but X can be read in place whenever it can at the real shape. */
problem_t cuda_proxy_problem(const problem_t *problem, const candidate_t *candidate) {
    cuda_kernel_t kernels[MAX_PARTS];
    const size_t count = cuda_kernels(problem, candidate, kernels);
    const unsigned *parameters = kernels[0].parameters;
    /* wgmma's ring runs on from tile to tile. */
    const size_t splits = kernels[0].operands.is_wgmma ? 1 : min_size(parameters[SPLIT_K], 2),
                 k_tiles = (size_t)(parameters[STAGES] + 1) * parameters[SLICE_K] * splits;
    const bool is_low_rank = problem->format.structure == STRUCTURE_LOW_RANK;
    problem_t proxy = *problem;
    proxy.n = kernels[is_low_rank ? count - 1 : 0].block_n_frags * FRAGMENT_N + 3;
    proxy.k = k_tiles * kernels[0].layout.tile_k + 40 + problem->k % 8;
    proxy.format.inner_dim = min_size(problem->format.inner_dim, 67);
    return proxy;
}

bool cuda_selftest(const architecture_t *arch, unsigned index, selftest_t *out) {
    static const struct {
        const char *format, *activations;
        opscope_type io_type;
    } selftests[CUDA_CORES] = {[MMA_F16] = {"f16", "float", OPSCOPE_F16},
                               [MMA_BF16] = {"bf16", "float", OPSCOPE_BF16},
                               [MMA_SPARSE_F16] = {"sparse24-f16", "float", OPSCOPE_F16},
                               [MMA_SPARSE_BF16] = {"sparse24-bf16", "float", OPSCOPE_BF16},
                               [MMA_S8] = {"int8", "int8", OPSCOPE_F32},
                               [MMA_FP8] = {"fp8-e4m3", "fp8", OPSCOPE_F32}};
    const bool is_wgmma = index >= CUDA_CORES;
    const cuda_instruction_t instruction = (cuda_instruction_t)(index % CUDA_CORES);
    if (index >= selftest_index(CUDA_CORES, has_wgmma(arch)))
        return false;
    *out = (selftest_t){.instruction = instruction_name(instruction, is_wgmma),
                        .is_applicable = has_instruction(arch, instruction),
                        .problem = {.n = is_wgmma ? 4 * FRAGMENT_N : FRAGMENT_N,
                                    .k = 128,
                                    .io_type = selftests[instruction].io_type,
                                    .arch = arch},
                        .candidate = {.name = "gate",
                                      .parameters = {[WARP_N_FRAGS] = 1,
                                                     [WARP_M] = 8,
                                                     [WARPS_N] = is_wgmma ? 4 : 1,
                                                     [WARPS_M] = 1,
                                                     [SLICE_K] = 1,
                                                     [STAGES] = 2,
                                                     [SPLIT_K] = 1,
                                                     [MAINLOOP] = is_wgmma ? WGMMA : MMA_SYNC}}};
    return format_parse(selftests[instruction].format, &out->problem.format) == OK &&
           activations_parse(selftests[instruction].activations, &out->problem.activations) == OK;
}

numerics_t cuda_numerics(const problem_t *problem) {
    const encoding_t *encoding = &problem->format.base;
    const tensor_cores_t cores = {problem->arch, has_wgmma(problem->arch),
                                  problem->failed_selftests};
    const cuda_instruction_t instruction =
        tensor_core_operands(encoding, &problem->activations, problem->io_type, cores).instruction;
    numerics_t out = {
        .accumulator_bits =
            instruction == MMA_FP8 && has_native_fp8(problem->arch, cores.is_wgmma) ? 13 : 24};
    if (is_fp8_product(encoding, &problem->activations) && !has_instruction(problem->arch, MMA_FP8))
        out.remark = "fp8 x fp8 needs sm_89 or later, so both are decoded in software";
    else if (encoding->sparse && encoding->group % 32 &&
             has_instruction(problem->arch, MMA_SPARSE_F16))
        out.remark =
            "2:4 needs groups of a multiple of 32 for tensor cores, so it runs on CUDA cores";
    return out;
}
