/* One CUDA kernel: a tiling applied to one part of a format. */
#ifndef GEN_CUDA_KERNEL_H
#define GEN_CUDA_KERNEL_H

#include "gen/cuda/operands.h"
#include "gen/gpu/plan.h"
#include "weights/layout/fragments.h"

/* A candidate has these parameters for each part. templates/cuda/mainloop/ shows what each does. */
enum {
    WARP_N_FRAGS,
    WARP_M,
    WARPS_N,    /* a team's warps, along W */
    WARPS_M,    /* and along X */
    SLICE_K,    /* which share out K within a block */
    STAGES,     /* 0 asks for CUDA cores */
    SPLIT_K,    /* blocks that share out K */
    UPCAST_FP8, /* to f16, though it could be multiplied as it is */
    CUDA_PARAMETER_COUNT
};

enum { PACK_X_THREADS = 128, PACK_X_BLOCK_K = 16 * PACK_X_THREADS };
enum { REDUCE_THREADS = 64, REDUCE_BLOCK_N = 4 * REDUCE_THREADS };

typedef enum { X_IN_PLACE, X_REALIGNED, X_CONVERTED } x_packing_t;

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

/* Parts with no tiling yet. Returns how many. */
size_t cuda_untiled_kernels(const problem_t *subject, cuda_kernel_t out[MAX_PARTS]);
void cuda_apply_tiling(cuda_kernel_t *subject, const unsigned parameters[CUDA_PARAMETER_COUNT],
                       unsigned failed_gates);
size_t cuda_kernels(const problem_t *subject, const candidate_t *point,
                    cuda_kernel_t out[MAX_PARTS]);

/* Whether a palette is looked up two codes at a time. */
bool uses_pair_lut(const cuda_kernel_t *subject);

/* A list of columns is twice the size of an f16 token, so tokens share the reading of it. */
static inline size_t pack_x_block_m(const cuda_kernel_t *subject) {
    return subject->shape.encoding.gathered ? 2 : 1;
}

static inline size_t column_tasks(const cuda_kernel_t *subject) {
    return divide_up(subject->layout.n_frags, subject->block_n_frags) *
           subject->parameters[SPLIT_K];
}

/* Gives the text and the digest that its entry points are named by. No side of the matrix is in it.
 */
status_t cuda_source(const cuda_kernel_t *subject, const template_set_t *templates, buffer_t *out,
                     digest_t *name);

short_name_t cuda_symbol(const digest_t *source_digest, gpu_step_kind_t kind);

/* Seconds, roughly; infinite if it would spill or cannot be resident. */
double cuda_cost_model(const cuda_kernel_t *subject, size_t batch);

/* Members of cuda_generator. */
status_t cuda_space(const problem_t *subject, size_t batch, search_space_t *out);
candidate_t cuda_untuned(const problem_t *subject);
problem_t cuda_proxy_problem(const problem_t *subject, const candidate_t *point);
bool cuda_selftest(const architecture_t *arch, unsigned index, selftest_t *out);
numerics_t cuda_arithmetic(const problem_t *subject);
extern const architecture_t cuda_architectures[];

#endif
