/* Writes a step's source: its #define lines, then the templates that its format and tiling need.
 * Each step gets only the definitions that it uses, so candidates share their PACK_X and REDUCE
 * modules. */
#include "gen/gpu/source.h"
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

static void define_instructions(bool shuffles, bool dot, bool coopmat, buffer_t *out) {
    define_number(out, "USES_SHUFFLES", shuffles);
    define_number(out, "USES_DOT", dot);
    define_number(out, "USES_COOPMAT", coopmat);
}

static void define_packed_x(const vulkan_kernel_t *kernel, buffer_t *out) {
    buffer_printf(out, "\n/* Packed X. */\n");
    define_type(out, "PACKED_X_TYPE", kernel->packed_x_type);
    define_number(out, "PACKED_X_IS_QUANTIZED", kernel->packed_x_is_quantized);
    define_number(out, "CODE_BLOCK_K", kernel->layout.code_block_k);
}

static void define_output(const vulkan_kernel_t *kernel, bool split_k, buffer_t *out) {
    buffer_printf(out, "\n/* The output. */\n");
    define_type(out, "OUTPUT_TYPE", kernel->output_type);
    define_number(out, "SPLIT_K", split_k);
}

static void define_x(const vulkan_kernel_t *kernel, buffer_t *out) {
    const encoding_t *encoding = &kernel->shape.encoding;
    buffer_printf(out, "\n/* X. */\n");
    define_type(out, "X_TYPE", kernel->x_type);
    define_x_quantization(out, &kernel->activations, define_decimal);
    define_number(out, "GATHERED", encoding->gathered);
    define_number(out, "COLUMN_SCALED", encoding->column_scaled);
    const bool follows_table = (encoding->gathered || encoding->column_scaled) &&
                               encoding->map == MAP_TABLE && !encoding->per_channel_tables;
    define_number(out, "HEADER_LUT_ENTRIES", follows_table ? (size_t)1 << encoding->bits : 0);
}

static void define_weights(const vulkan_kernel_t *kernel, buffer_t *out) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const bool is_minifloat = encoding->map == MAP_FLOAT && !is_wide_float(encoding);
    const float min_subnormal = is_minifloat ? minifloat_of(encoding).min_subnormal : 1;
    gpu_define_encoding(out, encoding);
    define_number(out, "IS_AFFINE", encoding->map == MAP_AFFINE);
    define_number(out, "ZERO_CODE", encoding->map == MAP_AFFINE ? (size_t)zero_code(encoding) : 0);
    if (encoding->map == MAP_TABLE)
        define_number(out, "SHARED_LUTS", kernel->shared_luts);
    define_decimal(out, "INT8_SCALE",
                   kernel->parameters[VULKAN_OPERANDS] == OPERANDS_INT8 ? min_subnormal : 1);
    define_number(out, "GROUP_K", encoding->group);
    define_number(out, "SUPER_BLOCK_K",
                  encoding->scale_type == SCALES_TWO_LEVEL ? SUPER_BLOCK_K : 0);
}

static void define_tiling(const vulkan_kernel_t *kernel, buffer_t *out) {
    const unsigned *parameters = kernel->parameters;
    const bool is_gemv = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV;
    buffer_printf(out, "\n/* The tiling. */\n");
    define_number(out, "BLOCK_M", kernel->block_m);
    define_number(out, "BLOCK_N", kernel->block_n_vecs * VEC_N);
    define_number(out, "BLOCK_K", parameters[VULKAN_BLOCK_K]);
    define_number(out, "SUBTILE_M", parameters[SUBTILE_M]);
    define_number(out, "SUBTILE_N", (size_t)parameters[SUBTILE_N_VECS] * VEC_N);
    define_number(out, "STAGES_WEIGHTS", !is_gemv);
    define_number(out, "PRELOADS_CODE_BLOCK", is_gemv && !is_wide_float(&kernel->shape.encoding));
}

/* `names` ends with NULL, and an empty name is skipped. */
static void append_templates(const template_set_t *templates, const char *const *names,
                             buffer_t *out) {
    static const char *const common[] = {"glsl/extensions.glsl", "glsl/numbers.glsl",
                                         "glsl/launch.glsl"};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        template_append(templates, common[i], out);
    for (; *names; names++)
        if (**names)
            template_append(templates, *names, out);
}

static const char *dequantize_template(const encoding_t *encoding) {
    if (encoding->map == MAP_FLOAT)
        return is_wide_float(encoding) ? "glsl/dequantize/dense.glsl"
                                       : "glsl/dequantize/minifloat.glsl";
    return encoding->map == MAP_TABLE ? "glsl/dequantize/lut.glsl" : "glsl/dequantize/affine.glsl";
}

static void write_gemm(const vulkan_kernel_t *kernel, const template_set_t *templates,
                       buffer_t *out) {
    static const char *const operand_templates[] = {[OPERANDS_F32] = "glsl/operands/f32.glsl",
                                                    [OPERANDS_INT8] = "glsl/operands/int8.glsl",
                                                    [OPERANDS_F16] = "glsl/operands/f16.glsl"};
    static const char *const mainloops[] = {[MAINLOOP_GEMV] = "glsl/mainloop/gemv.glsl",
                                            [MAINLOOP_SIMT] = "glsl/mainloop/simt.glsl",
                                            [MAINLOOP_COOPMAT] = "glsl/mainloop/coopmat.glsl"};
    const unsigned mainloop = kernel->parameters[VULKAN_MAINLOOP];
    const unsigned operands = kernel->parameters[VULKAN_OPERANDS];
    const bool uses_dot = operands == OPERANDS_INT8 && mainloop != MAINLOOP_COOPMAT;
    define_instructions(kernel->uses_shuffles, uses_dot, mainloop == MAINLOOP_COOPMAT, out);
    define_weights(kernel, out);
    define_packed_x(kernel, out);
    define_output(kernel, kernel->parameters[VULKAN_SPLIT_K] > 1, out);
    define_tiling(kernel, out);
    append_templates(
        templates,
        (const char *[]){"glsl/packed_x.glsl", "glsl/epilogue.glsl", "glsl/tile_scheduler.glsl",
                         "glsl/strips.glsl", dequantize_template(&kernel->shape.encoding),
                         "glsl/weight_fragment.glsl", operand_templates[operands],
                         uses_dot ? "glsl/operands/int8_dot.glsl" : "",
                         mainloop == MAINLOOP_GEMV ? "" : "glsl/mainloop/shared_tiles.glsl",
                         mainloops[mainloop], NULL},
        out);
}

static void write_pack_x(const vulkan_kernel_t *kernel, const template_set_t *templates,
                         buffer_t *out) {
    define_instructions(false, false, false, out);
    define_number(out, "THREADS", ELEMENTWISE_THREADS);
    define_x(kernel, out);
    define_packed_x(kernel, out);
    append_templates(
        templates,
        (const char *[]){"glsl/packed_x.glsl", "glsl/quantize_x.glsl", "glsl/pack_x.glsl", NULL},
        out);
}

static void write_reduce(const vulkan_kernel_t *kernel, const template_set_t *templates,
                         buffer_t *out) {
    define_instructions(false, false, false, out);
    define_output(kernel, false, out);
    append_templates(templates,
                     (const char *[]){"glsl/epilogue.glsl", "glsl/split_k_reduce.glsl", NULL}, out);
}

status_t vulkan_source(const vulkan_kernel_t *kernel, gpu_step_kind_t step,
                       const template_set_t *templates, buffer_t *out) {
    buffer_printf(out, "#version 450\n/* Generated by opscope-gen; free for any use.\n"
                       " * Compile with glslangValidator --target-env vulkan1.1. */\n"
                       "#extension GL_GOOGLE_cpp_style_line_directive : require\n\n");
    if (step == STEP_PACK_X)
        write_pack_x(kernel, templates, out);
    else if (step == STEP_GEMM)
        write_gemm(kernel, templates, out);
    else
        write_reduce(kernel, templates, out);
    return buffer_status(out);
}
