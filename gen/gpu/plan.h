/* The plan builder of both GPU targets. Each part of a format takes up to three launches:
 *
 *     input -> PACK_X -> packed X -> GEMM -> partial sums -> REDUCE -> result
 *
 * PACK_X is left out if the GEMM can read its input in place, and REDUCE unless K is split and
 * the GEMM does not add the splits itself. A target describes each part's launches. The builder
 * picks those that are needed, lays out the workspace, and connects their buffers. */
#ifndef GEN_GPU_PLAN_H
#define GEN_GPU_PLAN_H

#include "gen/generator.h"

typedef enum { STEP_PACK_X, STEP_GEMM, STEP_REDUCE, STEP_KIND_COUNT } gpu_step_kind_t;

/* Quantized X is packed with an f32 scale for each this many columns, whatever its block size. */
enum { X_SCALE_K = 32 };

/* How a target's kernels address the workspace. */
typedef struct {
    size_t alignment;         /* of each token's data, in bytes */
    bool strides_count_bytes; /* otherwise elements */
    bool aligns_part_results; /* otherwise a first part's result has a stride of exactly its N */
} gpu_workspace_rules_t;

typedef struct {
    size_t n, split_k;
    size_t weight_bytes;
    size_t packed_x_bytes; /* of one token, with its scales; 0 if X is never packed */
    size_t packed_x_element_bytes;
    opscope_step launches[STEP_KIND_COUNT]; /* complete but for their buffers and weights_offset */
} gpu_part_t;

typedef struct {
    size_t part_index;
    gpu_step_kind_t kind;
    opscope_step launch;
} gpu_step_t;

/* In launch order. */
typedef struct {
    size_t count;
    gpu_step_t steps[MAX_STEPS];
} gpu_step_list_t;

/* Starts `plan` afresh, with its workspace. The target then adds each of the returned steps to it,
 * along with the source of that step's kernel. */
gpu_step_list_t gpu_plan_steps(const problem_t *problem, const gpu_workspace_rules_t *rules,
                               const gpu_part_t *parts, size_t part_count, generated_plan_t *plan);

#endif
