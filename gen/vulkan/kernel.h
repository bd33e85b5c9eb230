/* One Vulkan kernel: a mainloop, an operand type and a tiling, applied to one part of a format. */
#ifndef GEN_VULKAN_KERNEL_H
#define GEN_VULKAN_KERNEL_H

#include "gen/gpu/plan.h"
#include "weights/layout/strips.h"

/* Each has a file in templates/glsl/mainloop/ or templates/glsl/operands/. */
typedef enum { MAINLOOP_GEMV, MAINLOOP_SIMT, MAINLOOP_COOPMAT } vulkan_mainloop_t;
typedef enum { OPERANDS_F32, OPERANDS_INT8, OPERANDS_F16 } vulkan_operands_t;

/* A candidate has these parameters for each part. A workgroup's tile is SUBTILES_M x SUBTILES_N
 * subtiles. A thread computes one subtile; with cooperative matrices, a subgroup does. */
enum {
    VULKAN_MAINLOOP,
    VULKAN_OPERANDS,
    SUBTILE_N_VECS, /* the subtile's N, in vectors of 4 channels */
    SUBTILE_M,
    SUBTILES_N,
    SUBTILES_M,
    VULKAN_BLOCK_K, /* columns whose products are summed before they are scaled */
    VULKAN_SPLIT_K, /* workgroups that split K */
    VULKAN_PARAMETER_COUNT
};

/* The GEMV has one subtile along M, and uses that parameter for sliced-K. */
enum { GEMV_SLICE_K = SUBTILES_M };

/* What a device may lack or get wrong, in the order of the self-tests. */
typedef enum {
    SUBGROUP_SHUFFLE,
    PACKED_DOT,
    COOPMAT_F16,
    COOPMAT_INT8,
    VULKAN_INSTRUCTION_COUNT
} vulkan_instruction_t;

/* The workgroups of PACK_X and REDUCE. Every device allows 128 threads, and each takes 4
 * elements. */
enum { ELEMENTWISE_THREADS = 128, ELEMENTWISE_BLOCK = 4 * ELEMENTWISE_THREADS };

/* The values of opscope_type, and one more. */
enum { TYPE_INT8 = OPSCOPE_BF16 + 1 };

typedef struct {
    part_shape_t shape;
    strip_layout_t layout;
    activations_t activations;
    opscope_type x_type, output_type;
    unsigned usable_instructions; /* a bit for each vulkan_instruction_t */

    unsigned parameters[VULKAN_PARAMETER_COUNT];
    unsigned packed_x_type;
    bool packed_x_is_quantized, packing_only_realigns, uses_shuffles;
    size_t block_n_vecs, block_m, subtiles;
    size_t shared_luts, shared_bytes;
} vulkan_kernel_t;

/* A kernel for each part, with no tiling yet. Returns how many. */
size_t vulkan_untiled_kernels(const problem_t *problem, vulkan_kernel_t out[MAX_PARTS]);
void vulkan_apply_tiling(vulkan_kernel_t *kernel,
                         const unsigned parameters[VULKAN_PARAMETER_COUNT]);

/* Whether the device has the instructions, and they hold both operands exactly. */
bool vulkan_can_multiply(const vulkan_kernel_t *kernel, vulkan_mainloop_t mainloop,
                         vulkan_operands_t operands, unsigned block_k);

bool vulkan_has_instruction(const architecture_t *arch, vulkan_instruction_t instruction);

static inline size_t vulkan_n_tiles(const vulkan_kernel_t *kernel) {
    return divide_up(kernel->shape.n, VEC_N * kernel->block_n_vecs);
}

static inline size_t vulkan_packed_x_size(const vulkan_kernel_t *kernel) {
    return kernel->packed_x_type == OPSCOPE_F32 ? 4 : kernel->packed_x_type == TYPE_INT8 ? 1 : 2;
}

/* Writes the source of one step. It does not depend on N or K. */
status_t vulkan_source(const vulkan_kernel_t *kernel, gpu_step_kind_t step,
                       const template_set_t *templates, buffer_t *out);

/* Estimated seconds on `gpu`. */
double vulkan_cost_model(const vulkan_kernel_t *kernel, const gpu_traits_t *gpu, size_t batch);

/* Members of vulkan_generator. */
status_t vulkan_search_space(const problem_t *problem, size_t batch, search_space_t *out);
candidate_t vulkan_untuned(const problem_t *problem);
bool vulkan_selftest(const architecture_t *arch, unsigned index, selftest_t *out);
bool vulkan_has_inexact_sums(const opscope_step *const *steps, size_t count, uint64_t features);
extern const architecture_t vulkan_architectures[];

#endif
