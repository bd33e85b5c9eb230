/* Writes a step's source: definitions, then the templates that its axes call for. Each step gets
 * only the definitions that it uses, so candidates share their smaller steps. */
#include "gen/vulkan/kernel.h"
#include "weights/formats/minifloat.h"

static void define_type(buffer_t *out, const char *name, unsigned type) {
    static const char *const names[] = {
        [OPSCOPE_F32] = "F32", [OPSCOPE_F16] = "F16", [OPSCOPE_BF16] = "BF16", [TYPE_INT8] = "S8"};
    buffer_printf(out, "#define %s %s\n", name, names[type]);
}

/* GLSL has no hexadecimal floats, but nine digits name an f32 exactly. */
static void define_decimal(buffer_t *out, const char *name, float value) {
    buffer_printf(out, "#define %s %.9e\n", name, (double)value);
}

static void define_instructions(bool shuffles, bool dot, bool matrices, buffer_t *out) {
    define_number(out, "USES_SHUFFLES", shuffles);
    define_number(out, "USES_DOT", dot);
    define_number(out, "USES_COOPMAT", matrices);
}

static void define_input(const vulkan_kernel_t *subject, buffer_t *out) {
    buffer_printf(out, "\n/* A prepared token. */\n");
    define_type(out, "PACKED_X_TYPE", subject->packed_x_type);
    define_number(out, "PACKED_X_IS_QUANTIZED", subject->packed_x_is_quantized);
    define_number(out, "CODE_BLOCK_K", subject->layout.code_block_k);
}

static void define_output(const vulkan_kernel_t *subject, bool splits_k, buffer_t *out) {
    buffer_printf(out, "\n/* The output. */\n");
    define_type(out, "OUTPUT_TYPE", subject->output_type);
    define_number(out, "SPLIT_K", splits_k);
}

static void define_x(const vulkan_kernel_t *subject, buffer_t *out) {
    const encoding_t *axes = &subject->shape.encoding;
    buffer_printf(out, "\n/* X. */\n");
    define_type(out, "X_TYPE", subject->x_type);
    define_x_quantization(out, &subject->activations, define_decimal);
    define_number(out, "GATHERED", axes->gathered);
    define_number(out, "COLUMN_SCALED", axes->column_scaled);
    const bool follows_table = (axes->gathered || axes->column_scaled) && axes->map == MAP_TABLE &&
                               !axes->per_channel_tables;
    define_number(out, "HEADER_LUT_ENTRIES", follows_table ? (size_t)1 << axes->bits : 0);
}

static void define_weights(const vulkan_kernel_t *subject, buffer_t *out) {
    const encoding_t *axes = &subject->shape.encoding;
    const bool is_minifloat = axes->map == MAP_FLOAT && !is_wide_float(axes);
    const float least = is_minifloat ? minifloat_of(axes).min_subnormal : 1;
    buffer_printf(out, "\n/* The weights. */\n");
    define_number(out, "CODE_BITS", axes->bits);
    define_number(out, "IS_AFFINE", axes->map == MAP_AFFINE);
    define_number(out, "ZERO_CODE", axes->map == MAP_AFFINE ? (size_t)zero_code(axes) : 0);
    if (axes->map == MAP_FLOAT)
        define_number(out, "EXPONENT_BITS", axes->exponent_bits);
    if (axes->map == MAP_TABLE) {
        define_number(out, "CHANNEL_TABLES", axes->per_channel_tables);
        define_number(out, "SHARED_LUTS", subject->shared_luts);
    }
    define_decimal(out, "INT8_SCALE",
                   subject->parameters[VULKAN_OPERANDS] == OPERANDS_INT8 ? least : 1);
    define_number(out, "SPARSE", axes->sparse);
    define_number(out, "SCALE_BYTES",
                  axes->scaling == SCALE_NONE ? 0 : scale_bytes(axes->scale_type));
    define_number(out, "GROUP_K", axes->group);
    define_number(out, "SUPER_BLOCK_K", axes->scale_type == SCALES_TWO_LEVEL ? SUPER_BLOCK_K : 0);
    define_number(out, "OFFSETS", axes->offsets);
}

static void define_tiling(const vulkan_kernel_t *subject, buffer_t *out) {
    const unsigned *parameters = subject->parameters;
    const bool streams = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV;
    buffer_printf(out, "\n/* The tiling. */\n");
    define_number(out, "BLOCK_N_VECS", subject->block_n_vecs);
    define_number(out, "BLOCK_M", subject->block_m);
    define_number(out, "SUBTILE_N_VECS", parameters[SUBTILE_N_VECS]);
    define_number(out, "SUBTILE_M", parameters[SUBTILE_M]);
    define_number(out, "BLOCK_K", parameters[VULKAN_BLOCK_K]);
    define_number(out, "STAGES_WEIGHTS", !streams);
    define_number(out, "PRELOADS_CODE_BLOCK", streams && !is_wide_float(&subject->shape.encoding));
}

/* `names` ends with NULL, and an empty name is skipped. */
static void append_templates(const template_set_t *templates, const char *const *names,
                             buffer_t *out) {
    static const char *const first[] = {"glsl/extensions.glsl", "glsl/numbers.glsl",
                                        "glsl/launch.glsl"};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        template_append(templates, first[i], out);
    for (; *names; names++)
        if (**names)
            template_append(templates, *names, out);
}

static const char *value_map_template(const encoding_t *axes) {
    if (axes->map == MAP_FLOAT)
        return is_wide_float(axes) ? "glsl/dequantize/dense.glsl"
                                   : "glsl/dequantize/minifloat.glsl";
    return axes->map == MAP_TABLE ? "glsl/dequantize/lut.glsl" : "glsl/dequantize/affine.glsl";
}

static void write_multiply(const vulkan_kernel_t *subject, const template_set_t *templates,
                           buffer_t *out) {
    static const char *const operand_classes[] = {[OPERANDS_F32] = "glsl/operands/f32.glsl",
                                                  [OPERANDS_INT8] = "glsl/operands/int8.glsl",
                                                  [OPERANDS_F16] = "glsl/operands/f16.glsl"};
    static const char *const loops[] = {[MAINLOOP_GEMV] = "glsl/mainloop/gemv.glsl",
                                        [MAINLOOP_SIMT] = "glsl/mainloop/simt.glsl",
                                        [MAINLOOP_COOPMAT] = "glsl/mainloop/coopmat.glsl"};
    const unsigned loop = subject->parameters[VULKAN_MAINLOOP];
    const unsigned operands = subject->parameters[VULKAN_OPERANDS];
    const bool uses_dot = operands == OPERANDS_INT8 && loop != MAINLOOP_COOPMAT;
    define_instructions(subject->uses_shuffles, uses_dot, loop == MAINLOOP_COOPMAT, out);
    define_weights(subject, out);
    define_input(subject, out);
    define_output(subject, subject->parameters[VULKAN_SPLIT_K] > 1, out);
    define_tiling(subject, out);
    append_templates(
        templates,
        (const char *[]){"glsl/packed_x.glsl", "glsl/epilogue.glsl", "glsl/strips.glsl",
                         value_map_template(&subject->shape.encoding), "glsl/weight_fragment.glsl",
                         operand_classes[operands], uses_dot ? "glsl/operands/int8_dot.glsl" : "",
                         loop == MAINLOOP_GEMV ? "" : "glsl/mainloop/shared_tiles.glsl",
                         loops[loop], NULL},
        out);
}

static void write_prepare(const vulkan_kernel_t *subject, const template_set_t *templates,
                          buffer_t *out) {
    define_instructions(false, false, false, out);
    define_number(out, "THREADS", ELEMENTWISE_THREADS);
    define_x(subject, out);
    define_input(subject, out);
    append_templates(
        templates,
        (const char *[]){"glsl/packed_x.glsl", "glsl/quantize_x.glsl", "glsl/pack_x.glsl", NULL},
        out);
}

static void write_reduce(const vulkan_kernel_t *subject, const template_set_t *templates,
                         buffer_t *out) {
    define_instructions(false, false, false, out);
    define_output(subject, false, out);
    append_templates(templates,
                     (const char *[]){"glsl/epilogue.glsl", "glsl/split_k_reduce.glsl", NULL}, out);
}

status_t vulkan_source(const vulkan_kernel_t *subject, gpu_step_kind_t step,
                       const template_set_t *templates, buffer_t *out) {
    buffer_printf(out, "#version 450\n/* Generated by opscope-gen; free for any use.\n"
                       " * Compile with glslangValidator --target-env vulkan1.1. */\n"
                       "#extension GL_GOOGLE_cpp_style_line_directive : require\n\n");
    if (step == STEP_PACK_X)
        write_prepare(subject, templates, out);
    else if (step == STEP_GEMM)
        write_multiply(subject, templates, out);
    else
        write_reduce(subject, templates, out);
    return buffer_status(out);
}
