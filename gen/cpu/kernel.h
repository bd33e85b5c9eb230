/* One CPU kernel: a candidate's parameters applied to one part of a format. */
#ifndef GEN_CPU_KERNEL_H
#define GEN_CPU_KERNEL_H

#include "gen/generator.h"
#include "weights/layout/panels.h"

/* Indices into a candidate's parameters. templates/c/gemm.c shows the loops that they shape. */
enum {
    PARAM_MR,
    PARAM_NR_VECTORS, /* NR, in vectors */
    PARAM_MC,
    PARAM_PREDECODE,      /* 0, 1 or PREDECODE_PAIRED */
    PARAM_KC_KIB,         /* KC, as the size of a tile's weights in L1 */
    PARAM_MAX_SEGMENT_K,  /* the most values of k that are summed as integers */
    PARAM_PREFETCH_BYTES, /* how far ahead, or PACED_PREFETCH */
    PARAMETER_COUNT
};

/* Predecodes for templates/c/microkernel/int8_winograd.h. */
enum { PREDECODE_PAIRED = 2 };

/* Only AVX-512 consumes weights fast enough to need FAR_PREFETCH_BYTES or more. */
enum { PACED_PREFETCH = 1, FAR_PREFETCH_BYTES = 4096 };

/* Each but the first is a template in templates/c/operands. */
typedef enum {
    FLOAT_OPERANDS,
    UNSIGNED_OPERANDS,
    SIGNED_OPERANDS,
    SPARSE_OPERANDS
} operand_class_t;

/* Which scale is applied once to a partial sum; see templates/c/microkernel/int8_scaling.h. */
typedef enum { NO_SCALE_DEFERRED, W_SCALE_DEFERRED, X_SCALE_DEFERRED } deferred_scale_t;

typedef struct {
    part_shape_t shape; /* if is_open, the largest that there can be */
    panel_layout_t layout;
    activations_t activations;
    opscope_type input_type, output_type;
    const architecture_t *arch;
    const cpu_traits_t *cpu; /* the architecture's */
    operand_class_t operands;
    bool is_open;               /* it takes N and K from its launch */
    bool mmla;                  /* see templates/c/microkernel/int8_mmla.h */
    bool x_plus_128, sign_flip; /* see templates/c/operands/signed.h */
    bool permutes_table;        /* see templates/c/dequantize/lut_permute.h */
    bool bf16_dot;              /* see templates/c/microkernel/bf16.h */
    bool folds_scales;          /* likewise */
    bool int16_dot;             /* see templates/c/microkernel/int16.h */
    bool byte_planes;           /* see templates/c/dequantize/byte_planes.h */

    /* The candidate's parameters, fitted to this part. templates/c/microkernel/contract.h defines
     * the units of K. */
    bool predecode;
    size_t mr, nr_vectors, mc, kc_kib, prefetch_bytes;
    size_t segment_k, span_blocks, spans, kc_spans;
    size_t packed_x_bytes; /* of one span of one token */
    size_t n_tiles;
    bool has_partial_sums;    /* f32, in registers beside the integer sums */
    bool winograd;            /* see templates/c/microkernel/int8_winograd.h */
    bool scale_after_sum;     /* f32: a group's scale multiplies its sum, not its weights */
    bool scales_as_exponents; /* see templates/c/microkernel/int8_scaling.h */
    deferred_scale_t deferred;
    size_t flush_spans; /* divides kc_spans, unless K is one KC block */
} cpu_kernel_t;

extern const architecture_t cpu_architectures[];

static inline bool has_int8_dot(const cpu_traits_t *cpu) {
    return cpu->int8_mac != MAC_PAIRS_TO_I16;
}

/* Such an instruction set also multiplies by one lane of a register, instead of a broadcast. */
static inline bool has_signed_dot(const cpu_traits_t *cpu) {
    return cpu->int8_mac == MAC_DOT_S8S8_BY_LANE || cpu->int8_mac == MAC_MMLA_S8S8;
}

/* Some choices have been timed only with vectors this wide, and are made only for them. */
static inline bool is_512_bit(const cpu_traits_t *cpu) {
    return cpu->lanes == 16;
}

static inline bool has_bf16_and_vbmi(const architecture_t *arch) {
    return arch->features & OPSCOPE_CPU_AVX512_BF16;
}

static inline bool decodes_floats(const cpu_kernel_t *kernel) {
    return kernel->operands == FLOAT_OPERANDS && !is_wide_float(&kernel->shape.encoding);
}

/* The largest magnitude of a decoded integer. A 4-bit float counts in units of its subnormal. */
size_t max_integer_value(const encoding_t *encoding);

/* Gives a kernel for each part of the format, and returns how many. */
size_t cpu_kernels(const problem_t *problem, const candidate_t *candidate,
                   cpu_kernel_t kernels[MAX_PARTS]);

/* Whether any predecoding is PREDECODE_PAIRED, as for ternary's longest segments. */
bool is_paired_when_staged(const cpu_kernel_t *kernel);

/* Vector registers that one decoded operand takes. */
size_t operand_registers(const cpu_kernel_t *kernel);

/* Gives the C source, and the digest that its entry points are named by. */
status_t cpu_source(const cpu_kernel_t *kernel, const template_set_t *templates, buffer_t *out,
                    digest_t *digest);

#define PACK_X_SYMBOL "opscope_%.24s_pack_x"
#define GEMM_SYMBOL "opscope_%.24s_gemm"

/* Instructions to load and decode one operand, roughly. */
double decode_cost(const cpu_kernel_t *kernel);

/* A relative cost, only for ranking the candidates of one problem. */
double cpu_cost_model(const cpu_kernel_t *kernel, size_t batch);

status_t cpu_search_space(const problem_t *problem, size_t batch, search_space_t *out);
candidate_t cpu_untuned(const problem_t *problem);
candidate_t cpu_fallback(const problem_t *problem);

#endif
