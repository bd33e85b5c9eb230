/* Writes a kernel's source: definitions, then the templates that its axes call for. */
#include "gen/cuda/kernel.h"

static void define_type(buffer_t *out, const char *name, operand_type_t type) {
    buffer_printf(out, "#define %s %s\n", name, element_name(type));
}

static void define_weights(const cuda_kernel_t *subject, buffer_t *out) {
    const encoding_t *axes = &subject->shape.encoding;
    buffer_printf(out, "\n/* The weights. */\n");
    define_number(out, "CODE_BITS", axes->bits);
    if (axes->map == MAP_FLOAT)
        define_number(out, "EXPONENT_BITS", axes->exponent_bits);
    if (axes->map == MAP_TABLE) {
        define_number(out, "CHANNEL_TABLES", axes->per_channel_tables);
        define_number(out, "LUT_ENTRY_BYTES", fragment_entry_bytes(axes));
    }
    define_number(out, "SPARSE", axes->sparse);
    define_number(out, "SCALE_BYTES",
                  axes->scaling == SCALE_NONE ? 0 : scale_bytes(axes->scale_type));
    define_number(out, "TWO_LEVEL", axes->scale_type == SCALES_TWO_LEVEL);
    define_number(out, "GROUP_K", subject->layout.group_k);
    define_number(out, "OFFSETS", axes->offsets);
    define_number(out, "GATHERED", axes->gathered);
    define_number(out, "COLUMN_SCALED", axes->column_scaled);
    define_number(out, "BLOCK_K", subject->layout.tile_k);
    define_number(out, "W_TILE_BYTES", subject->layout.tile_bytes);
}

static void define_activations(const cuda_kernel_t *subject, buffer_t *out) {
    buffer_printf(out, "\n/* X and Y. */\n");
    define_type(out, "X_TYPE", (operand_type_t)subject->x_type);
    define_type(out, "OUTPUT_TYPE", (operand_type_t)subject->output_type);
    define_x_quantization(out, &subject->activations, define_float);
}

static void define_operands(const cuda_operands_t *types, buffer_t *out) {
    buffer_printf(out, "\n/* The operands of %s. */\n", instruction_name(types->instruction));
    define_type(out, "W_OPERAND_TYPE", types->w_type);
    define_type(out, "PACKED_X_TYPE", types->x_type);
    define_type(out, "DEQUANTIZE_TYPE", types->dequantize_type);
    define_number(out, "W_TERMS", types->w_terms);
    define_number(out, "X_TERMS", types->x_terms);
}

static void define_tiling(const cuda_kernel_t *subject, buffer_t *out) {
    const unsigned *parameters = subject->parameters;
    buffer_printf(out, "\n/* The tiling. */\n");
    define_number(out, "BLOCK_N_FRAGS", subject->block_n_frags);
    define_number(out, "BLOCK_M", subject->block_m);
    define_number(out, "BLOCK_THREADS", subject->block_threads);
    define_number(out, "SLICE_K", parameters[SLICE_K]);
    if (parameters[STAGES]) {
        define_number(out, "WARP_N_FRAGS", parameters[WARP_N_FRAGS]);
        define_number(out, "WARP_M_FRAGS", divide_up(parameters[WARP_M], 8));
        define_number(out, "STAGES", parameters[STAGES]);
    }
    define_number(out, "SPLIT_K", parameters[SPLIT_K] > 1);
    define_number(out, "SHARED_BYTES", subject->shared_bytes);
    define_number(out, "PACK_X_THREADS", PACK_X_THREADS);
    define_number(out, "PACK_X_BLOCK_M", pack_x_block_m(subject));
    define_number(out, "REDUCE_THREADS", REDUCE_THREADS);
}

static const char *value_map_template(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (axes->map == MAP_TABLE)
        return uses_pair_lut(subject) ? "cuda/dequantize/pair_lut.cuh" : "cuda/dequantize/lut.cuh";
    if (axes->map == MAP_AFFINE)
        return "cuda/dequantize/affine.cuh";
    return is_wide_float(axes) ? "cuda/dequantize/dense.cuh" : "cuda/dequantize/minifloat.cuh";
}

static void append_templates(const cuda_kernel_t *subject, const template_set_t *templates,
                             buffer_t *out) {
    const cuda_instruction_t used = subject->operands.instruction;
    const bool is_tensor = used != CUDA_CORES, is_bytes = used == MMA_S8 || used == MMA_FP8;
    const struct {
        bool is_needed;
        const char *name;
    } parts[] = {{true, "cuda/ptx.cuh"},
                 {true, "cuda/numbers.cuh"},
                 {true, "cuda/launch.cuh"},
                 {true, "cuda/weight_tile.cuh"},
                 {subject->shape.encoding.map == MAP_TABLE, "cuda/dequantize/stored_lut.cuh"},
                 {true, value_map_template(subject)},
                 {true, "cuda/epilogue.cuh"},
                 {subject->x_packing != X_IN_PLACE, "cuda/pack_x.cuh"},
                 {is_tensor, is_bytes ? "cuda/operands/8bit.cuh" : "cuda/operands/16bit.cuh"},
                 {is_bytes, used == MMA_S8 ? "cuda/operands/int8.cuh" : "cuda/operands/fp8.cuh"},
                 {is_tensor, "cuda/mainloop/multistage.cuh"},
                 {true, is_tensor ? "cuda/mainloop/tensor_core.cuh" : "cuda/mainloop/simt.cuh"},
                 {subject->parameters[SPLIT_K] > 1, "cuda/split_k_reduce.cuh"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].is_needed)
            template_append(templates, parts[i].name, out);
}

static const struct {
    const char *macro, *suffix;
} entry_points[] = {[STEP_PACK_X] = {"PACK_X", "pack_x"},
                    [STEP_GEMM] = {"GEMM", "gemm"},
                    [STEP_REDUCE] = {"REDUCE", "reduce"}};

short_name_t cuda_symbol(const digest_t *source_digest, gpu_step_kind_t kind) {
    short_name_t symbol = {0};
    name_append(&symbol, "opscope_%.24s_%s", source_digest->hex, entry_points[kind].suffix);
    return symbol;
}

status_t cuda_source(const cuda_kernel_t *subject, const template_set_t *templates, buffer_t *out,
                     digest_t *name) {
    SCOPED(buffer_free) buffer_t body = {0};
    define_weights(subject, &body);
    define_activations(subject, &body);
    define_operands(&subject->operands, &body);
    define_tiling(subject, &body);
    append_templates(subject, templates, &body);
    TRY(buffer_status(&body));
    *name = digest_of(body.data, body.size);

    buffer_printf(out,
                  "/* Generated by opscope-gen; free for any use.\n * Compile with nvcc -arch=%s "
                  "-std=c++17, and never --use_fast_math. */\n",
                  subject->arch->name);
    for (gpu_step_kind_t kind = 0; kind < STEP_KIND_COUNT; kind++)
        buffer_printf(out, "#define %s %s\n", entry_points[kind].macro,
                      cuda_symbol(name, kind).text);
    buffer_append(out, body.data, body.size);
    return buffer_status(out);
}
