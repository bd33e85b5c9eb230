/* One CUDA kernel: a tiling applied to one part of a format. */
#ifndef GEN_CUDA_KERNEL_H
#define GEN_CUDA_KERNEL_H

#include "gen/cuda/operands.h"
#include "weights/layout/fragments.h"

/* A candidate has these parameters for each part. templates/cuda/loops/ shows what each does. */
enum {
    WARP_TILES,
    WARP_TOKENS,
    WARPS_DOWN,   /* a team's warps, along W */
    WARPS_ACROSS, /* and along X */
    TEAMS,        /* which share out K within a block */
    STAGES,       /* 0 asks for CUDA cores */
    SPLITS,       /* blocks that share out K */
    WIDENS_FP8,   /* to f16, though it could be multiplied as it is */
    PARAMETER_COUNT
};

enum { PREPARE_THREADS = 128, PREPARE_COLS = 16 * PREPARE_THREADS };
enum { REDUCE_THREADS = 64, REDUCE_ROWS = 4 * REDUCE_THREADS };

typedef enum { READS_X, REALIGNS_X, TRANSFORMS_X } preparation_t;

typedef struct {
    part_shape_t shape;
    fragment_layout_t layout;
    activations_t activations;
    opscope_type x_type, output_type;
    const architecture_t *arch;

    operand_set_t operands;
    preparation_t preparation;
    unsigned parameters[PARAMETER_COUNT];
    size_t block_tiles, block_tokens, block_threads;
    size_t table_bytes, stage_bytes, shared_bytes;
} cuda_kernel_t;

/* Parts with no tiling yet. Returns how many. */
size_t cuda_parts(const problem_t *subject, cuda_kernel_t out[MAX_PARTS]);
void cuda_tile(cuda_kernel_t *subject, const unsigned parameters[PARAMETER_COUNT],
               unsigned failed_gates);
size_t cuda_kernels(const problem_t *subject, const candidate_t *point,
                    cuda_kernel_t out[MAX_PARTS]);

/* Whether a palette is looked up two codes at a time. */
bool is_paired(const cuda_kernel_t *subject);

/* A list of columns is twice the size of an f16 token, so tokens share the reading of it. */
static inline size_t prepare_tokens(const cuda_kernel_t *subject) {
    return subject->shape.encoding.gathered ? 2 : 1;
}

static inline size_t column_tasks(const cuda_kernel_t *subject) {
    return divide_up(subject->layout.tiles, subject->block_tiles) * subject->parameters[SPLITS];
}

/* Gives the text and the digest that its entry points are named by. No side of the matrix is in it.
 */
status_t cuda_source(const cuda_kernel_t *subject, const template_set_t *templates, buffer_t *out,
                     digest_t *name);

#define CUDA_SYMBOL "opscope_%.24s_%s"

/* Seconds, roughly; infinite if it would spill or cannot be resident. */
double cuda_guess(const cuda_kernel_t *subject, size_t batch);

/* Members of cuda_generator. */
status_t cuda_space(const problem_t *subject, size_t batch, search_space_t *out);
candidate_t cuda_untuned(const problem_t *subject);
problem_t cuda_miniature(const problem_t *subject, const candidate_t *point);
bool cuda_gate(const architecture_t *arch, unsigned index, gate_t *out);
arithmetic_t cuda_arithmetic(const problem_t *subject);
extern const architecture_t cuda_architectures[];

#endif
