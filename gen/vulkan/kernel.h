/* One Vulkan kernel: a loop, an operand class and a tiling, applied to one part of a format. */
#ifndef GEN_VULKAN_KERNEL_H
#define GEN_VULKAN_KERNEL_H

#include "gen/gpu/plan.h"
#include "weights/layout/strips.h"

/* templates/glsl/mainloop/ and operands/ show what each does. */
typedef enum { MAINLOOP_GEMV, MAINLOOP_SIMT, MAINLOOP_COOPMAT } vulkan_mainloop_t;
typedef enum { OPERANDS_F32, OPERANDS_INT8, OPERANDS_F16 } vulkan_operands_t;

/* A candidate has these parameters for each part. A worker is a thread, or for matrices a subgroup.
 */
enum {
    VULKAN_MAINLOOP,
    VULKAN_OPERANDS,
    SUBTILE_N_VECS,
    SUBTILE_M,
    SUBTILES_N,     /* along W */
    SUBTILES_M,     /* along X; or along K, when streaming */
    VULKAN_BLOCK_K, /* whose products are summed before they are scaled */
    VULKAN_SPLIT_K, /* workgroups that share out K */
    VULKAN_PARAMETER_COUNT
};

/* What a device may lack or get wrong, in the order of the gates. */
typedef enum {
    SUBGROUP_SHUFFLE,
    PACKED_DOT,
    COOPMAT_F16,
    COOPMAT_INT8,
    VULKAN_INSTRUCTION_COUNT
} vulkan_instruction_t;

/* Every device has workgroups of 128 threads. */
enum { ELEMENTWISE_THREADS = 128, ELEMENTWISE_BLOCK = 4 * ELEMENTWISE_THREADS };

/* The values of opscope_type, and one more. */
enum { TYPE_INT8 = OPSCOPE_BF16 + 1 };

typedef struct {
    part_shape_t shape;
    strip_layout_t layout;
    activations_t activations;
    opscope_type x_type, output_type;
    unsigned usable_instructions; /* a bit for each vulkan_instruction */

    unsigned parameters[VULKAN_PARAMETER_COUNT];
    unsigned packed_x_type; /* of a prepared token */
    bool packed_x_is_quantized, packing_only_realigns, uses_shuffles;
    size_t block_n_vecs, block_m, subtiles;
    size_t shared_luts, shared_bytes;
} vulkan_kernel_t;

/* Parts with no tiling yet. Returns how many. */
size_t vulkan_untiled_kernels(const problem_t *subject, vulkan_kernel_t out[MAX_PARTS]);
void vulkan_apply_tiling(vulkan_kernel_t *subject,
                         const unsigned parameters[VULKAN_PARAMETER_COUNT]);

/* Whether the device has the instructions, and they hold both operands exactly. */
bool vulkan_can_multiply(const vulkan_kernel_t *subject, vulkan_mainloop_t loop,
                         vulkan_operands_t operands, unsigned span_cols);

bool vulkan_has_instruction(const architecture_t *arch, vulkan_instruction_t instruction);

static inline size_t vulkan_n_tiles(const vulkan_kernel_t *subject) {
    return divide_up(subject->shape.n, VEC_N * subject->block_n_vecs);
}

static inline size_t vulkan_packed_x_size(const vulkan_kernel_t *subject) {
    return subject->packed_x_type == OPSCOPE_F32 ? 4 : subject->packed_x_type == TYPE_INT8 ? 1 : 2;
}

/* A module has one entry point, so each step has a source of its own. No side of the matrix is in
 * it. */
status_t vulkan_source(const vulkan_kernel_t *subject, gpu_step_kind_t step,
                       const template_set_t *templates, buffer_t *out);

/* Seconds on the architecture's reference card, roughly. */
double vulkan_cost_model(const vulkan_kernel_t *subject, const gpu_traits_t *card, size_t batch);

/* Members of vulkan_generator. */
status_t vulkan_space(const problem_t *subject, size_t batch, search_space_t *out);
candidate_t vulkan_untuned(const problem_t *subject);
bool vulkan_selftest(const architecture_t *arch, unsigned index, selftest_t *out);
extern const architecture_t vulkan_architectures[];

#endif
