/* One CPU kernel: a tile applied to one part of a format. */
#ifndef GEN_CPU_KERNEL_H
#define GEN_CPU_KERNEL_H

#include "gen/generator.h"
#include "weights/layout/panels.h"

/* A candidate's parameters. templates/c/gemm.c shows what each does. */
enum {
    TILE_ROWS,
    TILE_VECTORS,
    TASK_ROWS,
    STAGED,
    STAGE_KIBIBYTES,
    SEGMENT_LIMIT,  /* the most columns summed as integers */
    PREFETCH_BYTES, /* or NEXT_STAGE */
    PARAMETER_COUNT
};

/* Only AVX-512 uses up weights fast enough to need the farthest. */
enum { NEXT_STAGE = 1, FARTHEST_PREFETCH = 4096 };

/* Each but the first is a template in templates/c/operands. */
typedef enum { FLOAT_OPERANDS, UNSIGNED_OPERANDS, WHOLE_OPERANDS, SPARSE_OPERANDS } operand_class_t;

/* Which scale is applied once to a run of segments, as templates/c/microkernel/int8_scaling.h explains. */
typedef enum { NO_SCALE_DEFERRED, W_SCALE_DEFERRED, X_SCALE_DEFERRED } deferred_scale_t;

typedef struct {
    part_shape_t shape;
    panel_layout_t layout;
    activations_t activations;
    opscope_type input_type, output_type;
    const architecture_t *arch;
    const cpu_traits_t *cpu; /* the architecture's */
    operand_class_t operands;
    bool pairs_rows;      /* of X, for a matrix instruction */
    bool raises_x, flips; /* as templates/c/operands/signed.h explains */
    bool permutes_table;  /* with templates/c/dequantize/lut_permute.h */

    /* The candidate's parameters, fitted to this part. */
    size_t tile_rows, tile_vectors, task_rows, stage_kibibytes, prefetch_bytes;
    bool staged;
    size_t segment_cols, span_blocks, spans, stage_spans;
    size_t record_bytes, column_tasks;
    bool has_partial_sums; /* in registers, beside the integer sums */
    bool winograd;         /* with templates/c/microkernel/int8_winograd.h */
    bool scales_sums;      /* of floats, in place of their weights */
    deferred_scale_t deferred;
    size_t run_spans; /* which divides stage_spans, unless the row is one stage */
} kernel_t;

extern const architecture_t cpu_architectures[];

static inline bool has_dots(const cpu_traits_t *cpu) {
    return cpu->int8_mac != MAC_PAIRS_TO_I16;
}

/* Such an instruction set also multiplies by one lane of a register, in place of a broadcast. */
static inline bool has_signed_dots(const cpu_traits_t *cpu) {
    return cpu->int8_mac >= MAC_DOT_S8S8_BY_LANE;
}

/* Some choices have been timed only with vectors this wide, and are made only for them. */
static inline bool is_512_bit(const cpu_traits_t *cpu) {
    return cpu->lanes == 16;
}

static inline bool decodes_floats(const kernel_t *subject) {
    return subject->operands == FLOAT_OPERANDS && !is_wide_float(&subject->shape.encoding);
}

/* The largest magnitude that integer values can have; a 4-bit float's are multiples of its least.
 */
size_t largest_value(const encoding_t *axes);

/* Returns the number of parts. */
size_t kernels_of(const problem_t *subject, const candidate_t *point, kernel_t out[MAX_PARTS]);

/* Vector registers that one decoded operand takes. */
size_t operand_registers(const kernel_t *subject);

/* Gives the text and the digest that its entry points are named by. */
status_t kernel_source(const kernel_t *subject, const template_set_t *templates, buffer_t *out,
                       digest_t *name);

#define PREPARE_SYMBOL "opscope_%.24s_pack_x"
#define MULTIPLY_SYMBOL "opscope_%.24s_gemm"

/* Instructions to load and decode one operand, roughly. */
double decode_cost(const kernel_t *subject);

/* Only its order matters. */
double cpu_guess(const kernel_t *subject, size_t batch);

status_t cpu_space(const problem_t *subject, size_t batch, search_space_t *out);
candidate_t cpu_untuned(const problem_t *subject);
candidate_t cpu_fallback(const problem_t *subject);

#endif
