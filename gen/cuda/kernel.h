/* One CUDA kernel: a tiling applied to one part of a format. */
#ifndef GEN_CUDA_KERNEL_H
#define GEN_CUDA_KERNEL_H

#include "gen/cuda/operands.h"
#include "gen/gpu/plan.h"
#include "weights/layout/fragments.h"

/* A candidate has these parameters for each part. The block tile is WARPS_M x WARPS_N warp tiles,
 * and templates/cuda/mainloop/tensor_core.cuh draws the hierarchy. */
enum {
    WARP_N_FRAGS, /* the warp tile's N, in fragments of 16 channels */
    WARP_M,
    WARPS_N,
    WARPS_M,
    SLICE_K,    /* sets of warps that split K within a block */
    STAGES,     /* of the cp.async pipeline; 0 selects CUDA cores */
    SPLIT_K,    /* blocks that split K */
    UPCAST_FP8, /* to f16, even where fp8 mma exists */
    CUDA_PARAMETER_COUNT
};

enum { PACK_X_THREADS = 128, PACK_X_BLOCK_K = 16 * PACK_X_THREADS };
enum { REDUCE_THREADS = 64, REDUCE_BLOCK_N = 4 * REDUCE_THREADS };

/* What PACK_X does. */
typedef enum {
    X_IN_PLACE,  /* it never runs */
    X_REALIGNED, /* it copies X, unless that is already 16-byte aligned */
    X_CONVERTED  /* it gathers, scales, quantizes or splits X */
} x_packing_t;

typedef struct {
    part_shape_t shape;
    fragment_layout_t layout;
    activations_t activations;
    opscope_type x_type, output_type;
    const architecture_t *arch;

    cuda_operands_t operands;
    x_packing_t x_packing;
    unsigned parameters[CUDA_PARAMETER_COUNT];
    size_t block_n_frags, block_m, block_threads;
    size_t lut_bytes, stage_bytes, shared_bytes;
} cuda_kernel_t;

/* A kernel for each part, with no tiling yet. Returns how many. */
size_t cuda_untiled_kernels(const problem_t *problem, cuda_kernel_t out[MAX_PARTS]);
void cuda_apply_tiling(cuda_kernel_t *kernel, const unsigned parameters[CUDA_PARAMETER_COUNT],
                       unsigned failed_selftests);
/* Both of those: each part's kernel, with the candidate's tiling. */
size_t cuda_kernels(const problem_t *problem, const candidate_t *candidate,
                    cuda_kernel_t out[MAX_PARTS]);

/* Whether a lookup table is read two codes at a time. */
bool uses_pair_lut(const cuda_kernel_t *kernel);

/* The gather indices are twice the size of an f16 token, so two tokens share each read of them. */
static inline size_t pack_x_block_m(const cuda_kernel_t *kernel) {
    return kernel->shape.encoding.gathered ? 2 : 1;
}

static inline size_t blocks_per_m_tile(const cuda_kernel_t *kernel) {
    return divide_up(kernel->layout.n_frags, kernel->block_n_frags) * kernel->parameters[SPLIT_K];
}

/* Writes the source, and the digest that names its entry points. Neither depends on N or K. */
status_t cuda_source(const cuda_kernel_t *kernel, const template_set_t *templates, buffer_t *out,
                     digest_t *source_digest);

short_name_t cuda_symbol(const digest_t *source_digest, gpu_step_kind_t kind);

/* Estimated seconds; infinite if the kernel would spill or cannot be resident. */
double cuda_cost_model(const cuda_kernel_t *kernel, size_t batch);

/* Members of cuda_generator. */
status_t cuda_search_space(const problem_t *problem, size_t batch, search_space_t *out);
candidate_t cuda_untuned(const problem_t *problem);
problem_t cuda_proxy_problem(const problem_t *problem, const candidate_t *candidate);
bool cuda_selftest(const architecture_t *arch, unsigned index, selftest_t *out);
numerics_t cuda_numerics(const problem_t *problem);
extern const architecture_t cuda_architectures[];

#endif
