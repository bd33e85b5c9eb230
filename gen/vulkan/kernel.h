/* One Vulkan kernel: a loop, an operand class and a tiling, applied to one part of a format. */
#ifndef GEN_VULKAN_KERNEL_H
#define GEN_VULKAN_KERNEL_H

#include "gen/generator.h"
#include "weights/layout/strips.h"

/* templates/glsl/loops/ and operands/ show what each does. */
typedef enum { STREAM_LOOP, REGISTER_LOOP, MATRIX_LOOP } vulkan_loop_t;
typedef enum { AS_FLOATS, AS_BYTES, AS_HALVES } vulkan_operands_t;

/* A candidate has these parameters for each part. A worker is a thread, or for matrices a subgroup.
 */
enum {
    VULKAN_LOOP,
    VULKAN_OPERANDS,
    WORKER_BANDS,
    WORKER_TOKENS,
    WORKERS_DOWN,   /* along W */
    WORKERS_ACROSS, /* along X; or along K, when streaming */
    SPAN_COLS,      /* whose products are summed before they are scaled */
    K_SPLITS,       /* workgroups that share out K */
    VULKAN_PARAMETERS
};

/* What a device may lack or get wrong, in the order of the gates. */
typedef enum {
    SHUFFLES,
    PACKED_DOT,
    F16_MATRICES,
    INT8_MATRICES,
    INSTRUCTIONS
} vulkan_instruction_t;

typedef enum { PREPARE_STEP, MULTIPLY_STEP, REDUCE_STEP } vulkan_step_t;

/* Every device has workgroups of 128 threads. */
enum { HELPER_THREADS = 128, HELPER_COLS = 4 * HELPER_THREADS, INPUT_SCALE_COLS = 32 };

/* The values of opscope_type, and one more. */
enum { TYPE_INT8 = OPSCOPE_BF16 + 1 };

typedef struct {
    part_shape_t shape;
    strip_layout_t layout;
    activations_t activations;
    opscope_type x_type, output_type;
    unsigned usable; /* a bit for each vulkan_instruction */

    unsigned parameters[VULKAN_PARAMETERS];
    unsigned input_type; /* of a prepared token */
    bool input_is_codes, only_realigns, uses_shuffles;
    size_t tile_bands, tile_tokens, workers;
    size_t shared_tables, shared_bytes;
} vulkan_kernel_t;

/* Parts with no tiling yet. Returns how many. */
size_t vulkan_parts(const problem_t *subject, vulkan_kernel_t out[MAX_PARTS]);
void vulkan_tile(vulkan_kernel_t *subject, const unsigned parameters[VULKAN_PARAMETERS]);

/* Whether the device has the instructions, and they hold both operands exactly. */
bool vulkan_can_multiply(const vulkan_kernel_t *subject, vulkan_loop_t loop,
                         vulkan_operands_t operands, unsigned span_cols);

bool vulkan_has(const architecture_t *arch, vulkan_instruction_t instruction);

static inline size_t vulkan_row_tasks(const vulkan_kernel_t *subject) {
    return divide_up(subject->shape.rows, BAND_ROWS * subject->tile_bands);
}

static inline size_t vulkan_input_size(const vulkan_kernel_t *subject) {
    return subject->input_type == OPSCOPE_F32 ? 4 : subject->input_type == TYPE_INT8 ? 1 : 2;
}

/* A module has one entry point, so each step has a source of its own. No side of the matrix is in
 * it. */
status_t vulkan_source(const vulkan_kernel_t *subject, vulkan_step_t step,
                       const template_set_t *templates, buffer_t *out);

/* Seconds on the architecture's reference card, roughly. */
double vulkan_guess(const vulkan_kernel_t *subject, const gpu_traits_t *card, size_t batch);

/* Members of vulkan_generator. */
status_t vulkan_space(const problem_t *subject, size_t batch, search_space_t *out);
candidate_t vulkan_untuned(const problem_t *subject);
bool vulkan_gate(const architecture_t *arch, unsigned index, gate_t *out);
extern const architecture_t vulkan_architectures[];

#endif
