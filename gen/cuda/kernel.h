/* One CUDA kernel: a tiling applied to one part of a format. */
#ifndef GEN_CUDA_KERNEL_H
#define GEN_CUDA_KERNEL_H

#include "gen/cuda/operands.h"
#include "gen/gpu/plan.h"
#include "runtime/stream_k.h"
#include "weights/layout/fragments.h"

/* A candidate has these parameters for each part. The block tile is WARPS_M x WARPS_N warp tiles,
 * and mma.cuh and wgmma.cuh in templates/cuda/mainloop draw the hierarchy. */
enum {
    WARP_N_FRAGS, /* the warp tile's N, in fragments of 16 channels */
    WARP_M,
    WARPS_N,
    WARPS_M,
    SLICE_K,    /* sets of warps that split K within a block */
    STAGES,     /* of the pipeline; 0 selects CUDA cores */
    SPLIT_K,    /* blocks that share a tile, where the GPU has room; above 1, it is stream-K */
    UPCAST_FP8, /* to f16, even where fp8 mma exists */
    MAINLOOP,   /* on tensor cores */
    CUDA_PARAMETER_COUNT
};

enum { MAX_SPLIT_K = 64 };

/* Values of MAINLOOP. */
enum { MMA_SYNC, WGMMA, WGMMA_PING_PONG };

enum { PACK_X_THREADS = 128, PACK_X_BLOCK_K = 16 * PACK_X_THREADS };
enum { WARPGROUP_THREADS = 4 * WARP_SIZE, WGMMA_PANEL_BYTES = 128, WGMMA_SCALE_BYTES = 16 };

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
    size_t multiprocessors;

    cuda_operands_t operands;
    x_packing_t x_packing;
    unsigned parameters[CUDA_PARAMETER_COUNT];
    size_t block_n_frags, block_m;
    size_t block_threads, producer_threads; /* those that multiply, and wgmma's others */
    size_t lut_bytes, stage_bytes, shared_bytes;
    size_t resident_blocks; /* on an SM, by an estimate of its registers; 0 if it would spill */
    size_t blocks_per_sm;   /* that it is compiled for, and that a persistent grid has */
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

/* Whether X is also multiplied by ones, to get the sums that offsets need. */
bool needs_x_sums(const cuda_kernel_t *kernel);
/* Whether int32 accumulators run over all of K, and so limit it to MAX_INTEGER_SUM_K. */
bool sums_integers_over_all_k(const cuda_kernel_t *kernel);
enum { MAX_INTEGER_SUM_K = INT32_MAX / (128 * 127) };

static inline bool is_persistent(const cuda_kernel_t *kernel) {
    return kernel->parameters[SPLIT_K] > 1 || kernel->operands.is_wgmma;
}

static inline size_t cuda_tile_count(const cuda_kernel_t *kernel, size_t m) {
    return divide_up(m, kernel->block_m) * divide_up(kernel->layout.n_frags, kernel->block_n_frags);
}

opscope_stream_k cuda_stream_k(const cuda_kernel_t *kernel);
/* The grid of a call with this M, on the GPU that the kernel is for. */
opscope_schedule cuda_schedule(const cuda_kernel_t *kernel, size_t m);
/* Whether that grid occupies nearly every SM. */
bool fills_device(const cuda_kernel_t *kernel, size_t m);

/* Writes the source, and the digest that names its entry points. Neither depends on N or K. */
status_t cuda_source(const cuda_kernel_t *kernel, const template_set_t *templates, buffer_t *out,
                     digest_t *source_digest);

short_name_t cuda_symbol(const digest_t *source_digest, gpu_step_kind_t kind);

/* Members of cuda_generator. */
status_t cuda_search_space(const problem_t *problem, size_t batch, search_space_t *out);
candidate_t cuda_untuned(const problem_t *problem);
problem_t cuda_proxy_problem(const problem_t *problem, const candidate_t *candidate);
bool cuda_selftest(const architecture_t *arch, unsigned index, selftest_t *out);
numerics_t cuda_numerics(const problem_t *problem);
extern const architecture_t cuda_architectures[];

#endif
