/* Writes a kernel's source: the macros that specialize it, then the templates that it needs. */
#include <math.h>

#include "gen/cpu/kernel.h"
#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

static void define_format(const cpu_kernel_t *kernel, buffer_t *out) {
    const encoding_t *encoding = &kernel->shape.encoding;
    buffer_printf(out, "\n/* The weights. */\n");
    define_number(out, "CODE_BITS", encoding->bits);
    define_number(out, "SPARSE", encoding->sparse);
    define_number(out, "SCALE_BYTES",
                  encoding->scaling == SCALE_NONE ? 0 : scale_bytes(encoding->scale_type));
    define_number(out, "GROUP_K", encoding->group);
    define_number(out, "SUPER_BLOCK_K", kernel->layout.shape.super_blocks ? SUPER_BLOCK_K : 0);
    define_number(out, "OFFSETS", encoding->offsets);
    define_number(out, "GATHERED", encoding->gathered);
    define_number(out, "COLUMN_SCALED", encoding->column_scaled);
    if (kernel->operands != FLOAT_OPERANDS)
        define_number(out, "MAX_VALUE", max_integer_value(encoding));
    if (encoding->map == MAP_AFFINE) {
        define_number(out, "TERNARY", encoding->ternary);
        define_number(out, "ZERO_CODE", (size_t)zero_code(encoding));
    } else if (!kernel->layout.table) {
        define_number(out, "EXPONENT_BITS", encoding->exponent_bits);
    } else {
        define_number(out, "CHANNEL_TABLES", encoding->per_channel_tables);
        define_number(out, "TABLE_BYTES", kernel->layout.table_bytes);
        define_number(out, "TABLE_LINES", kernel->layout.table_lines);
        define_number(out, "BYTE_PLANES", kernel->layout.table == SHUFFLED_TABLE);
        define_float(out, "TABLE_SCALE",
                     encoding->map == MAP_FLOAT ? minifloat_of(encoding).min_subnormal : 1);
    }
}

/* A small float is under 2^32 of its units, so with this it is still a finite bf16. */
enum { FOLD_HEADROOM = 95 };

/* The bf16 of each stored code of an integer or a small float, as a table of low bytes and one of
 * high bytes. A float counts in units of its subnormal, so that no product is smaller than its
 * activation, and none is flushed to zero. */
static void define_constant_planes(const cpu_kernel_t *kernel, buffer_t *out) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const int headroom = kernel->folds_scales ? FOLD_HEADROOM : 0;
    const bool is_float = encoding->map == MAP_FLOAT;
    const minifloat_t type = is_float ? minifloat_of(encoding) : (minifloat_t){.min_subnormal = 1};
    const int flip = encoding->bits == 8 ? 0x80 : 0; /* see weights/layout/panels.h */
    define_number(out, "FOLD_HEADROOM", (size_t)headroom);
    define_float(out, "VALUE_UNIT", type.min_subnormal);
    buffer_printf(out, "#define CONSTANT_PLANES {");
    for (int shift = 0; shift <= 8; shift += 8) {
        buffer_printf(out, "{");
        for (int code = 0; code < 1 << encoding->bits; code++) {
            const float value = is_float ? minifloat_decode(&type, (unsigned)code)
                                         : (float)((code ^ flip) - zero_code(encoding));
            const uint16_t bits = bf16_from_float(ldexpf(value / type.min_subnormal, headroom));
            buffer_printf(out, "%s%d,", code % 16 ? " " : " \\\n    ", bits >> shift & 0xff);
        }
        buffer_printf(out, "},");
    }
    buffer_printf(out, "}\n");
}

static void define_byte_planes(const cpu_kernel_t *kernel, buffer_t *out) {
    const encoding_t *encoding = &kernel->shape.encoding;
    define_number(out, "IS_MINIFLOAT", encoding->map == MAP_FLOAT);
    define_number(out, "TRANSPOSED_CODES", has_transposed_codes(&kernel->layout));
    if (encoding->map != MAP_TABLE)
        define_constant_planes(kernel, out);
}

static void define_layout(const cpu_kernel_t *kernel, buffer_t *out) {
    const panel_layout_t *layout = &kernel->layout;
    buffer_printf(out, "\n/* Their layout. */\n");
    define_number(out, "BLOCK_CODES", layout->block_codes);
    define_number(out, "BLOCK_BYTES", layout->format.block_bytes);
    define_number(out, "OPEN", kernel->is_open);
    define_number(out, "MAX_K", kernel->shape.k);
    const struct opscope_shape *shape = &layout->shape;
    const struct {
        const char *name;
        size_t value;
    } fields[] = {{"n", shape->n},
                  {"k", shape->k},
                  {"panels", shape->panels},
                  {"blocks", shape->blocks},
                  {"groups", shape->groups},
                  {"super_blocks", shape->super_blocks},
                  {"tables_at", shape->tables_at},
                  {"gather_indices_at", shape->gather_indices_at},
                  {"column_scales_at", shape->column_scales_at},
                  {"scales_at", shape->scales_at},
                  {"offsets_at", shape->offsets_at},
                  {"super_scales_at", shape->super_scales_at},
                  {"super_offsets_at", shape->super_offsets_at},
                  {"codes_at", shape->codes_at}};
    buffer_printf(out, "#define EXACT_SHAPE {%s", kernel->is_open ? "0" : "");
    for (size_t i = 0; i < COUNT_OF(fields) && !kernel->is_open; i++)
        buffer_printf(out, " \\\n    .%s = %zu,", fields[i].name, fields[i].value);
    buffer_printf(out, "}\n");
}

static void define_activations(const cpu_kernel_t *kernel, buffer_t *out) {
    static const char *const types[] = {
        [OPSCOPE_F32] = "F32", [OPSCOPE_F16] = "F16", [OPSCOPE_BF16] = "BF16"};
    buffer_printf(out, "\n/* X and Y. */\n#define INPUT_TYPE %s\n#define OUTPUT_TYPE %s\n",
                  types[kernel->input_type], types[kernel->output_type]);
    define_x_quantization(out, &kernel->activations, define_float);
    define_number(out, "PACKED_X_BYTES", kernel->packed_x_bytes);
}

static void define_tile(const cpu_kernel_t *kernel, buffer_t *out) {
    buffer_printf(out, "\n/* The instruction set, and the tile. */\n");
    define_number(out, "LANES", kernel->cpu->lanes);
    define_number(out, "HAS_INT8_DOT", has_int8_dot(kernel->cpu));
    define_number(out, "SIGNED_DOT", has_signed_dot(kernel->cpu));
    define_number(out, "BY_LANE", has_signed_dot(kernel->cpu));
    define_number(out, "BF16_DOT", kernel->bf16_dot);
    define_number(out, "INT16_DOT", kernel->int16_dot);
    define_number(out, "FOLDS_SCALES", kernel->folds_scales);
    define_number(out, "TABLE_PLANES", kernel->byte_planes && kernel->layout.table);
    define_number(out, "MMLA", kernel->mmla);
    define_number(out, "X_PLUS_128", kernel->x_plus_128);
    define_number(out, "SIGN_FLIP", kernel->sign_flip);
    define_number(out, "WINOGRAD", kernel->winograd);
    define_number(out, "MR", kernel->mr);
    define_number(out, "NR", kernel->nr_vectors * kernel->cpu->lanes);
    define_number(out, "MC", kernel->mc);
    define_number(out, "KC",
                  kernel->kc_spans * kernel->span_blocks * kernel->layout.format.block_k);
    define_number(out, "PREDECODE", kernel->predecode);
    define_number(out, "EARLY_EPILOGUE", is_512_bit(kernel->cpu));
    define_number(out, "SPAN_BLOCKS", kernel->span_blocks);
    define_number(out, "PARTIAL_SUMS", kernel->has_partial_sums);
    if (kernel->operands == FLOAT_OPERANDS) {
        define_number(out, "SCALE_AFTER_SUM", kernel->scale_after_sum);
    } else {
        define_number(out, "SEGMENT_K", kernel->segment_k);
        define_number(out, "FLUSH_SPANS", kernel->flush_spans);
        define_number(out, "DEFERRED_SCALE", kernel->deferred);
        define_number(out, "SCALES_AS_EXPONENTS", kernel->scales_as_exponents);
    }
    const bool is_paced = kernel->prefetch_bytes == PACED_PREFETCH;
    define_number(out, "PACED_PREFETCH", is_paced);
    define_number(out, "PREFETCH_BYTES", is_paced ? 0 : kernel->prefetch_bytes);
}

static const char *dequantize_template(const cpu_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (kernel->byte_planes)
        return "c/dequantize/byte_planes.h";
    if (kernel->permutes_table)
        return "c/dequantize/lut_permute.h";
    if (kernel->layout.table)
        return kernel->layout.table == SHUFFLED_TABLE ? "c/dequantize/lut_shuffle.h"
                                                      : "c/dequantize/lut_gather.h";
    if (encoding->map == MAP_AFFINE)
        return "c/dequantize/affine.h";
    return is_wide_float(encoding) ? "c/dequantize/dense.h" : "c/dequantize/minifloat.h";
}

static const char *microkernel_template(const cpu_kernel_t *kernel) {
    if (kernel->int16_dot)
        return "c/microkernel/int16.h";
    if (kernel->operands == FLOAT_OPERANDS)
        return kernel->bf16_dot ? "c/microkernel/bf16.h" : "c/microkernel/float.h";
    if (kernel->mmla)
        return "c/microkernel/int8_mmla.h";
    if (kernel->winograd)
        return "c/microkernel/int8_winograd.h";
    return has_int8_dot(kernel->cpu) ? "c/microkernel/int8_dot.h" : "c/microkernel/int8_pairs.h";
}

static void append_templates(const cpu_kernel_t *kernel, const template_set_t *templates,
                             buffer_t *out) {
    static const char *const operands[] = {[UNSIGNED_OPERANDS] = "c/operands/unsigned.h",
                                           [SIGNED_OPERANDS] = "c/operands/signed.h",
                                           [SPARSE_OPERANDS] = "c/operands/sparse.h"};
    const bool is_float = kernel->operands == FLOAT_OPERANDS;
    const bool uses_quad_loop = !is_float && !kernel->mmla && !kernel->winograd;
    const bool shuffles_int16 = kernel->int16_dot && kernel->shape.encoding.bits <= 4;
    const bool uses_extensions = kernel->bf16_dot || (kernel->byte_planes && !shuffles_int16);
    const bool dequantizes_floats =
        is_float && !kernel->bf16_dot && !(kernel->int16_dot && kernel->byte_planes);
    const bool reads_table =
        kernel->permutes_table || (kernel->byte_planes && kernel->layout.table);
    const bool pairs_floats = kernel->bf16_dot && decodes_floats(kernel) && !kernel->byte_planes;
    const char *const names[] = {"c/vectors.h",
                                 "c/shuffles.h",
                                 kernel->cpu->isa_headers[0],
                                 kernel->cpu->isa_headers[1],
                                 uses_extensions ? "c/isa/avx512-bf16.h" : NULL,
                                 "c/launch.h",
                                 "c/load_store.h",
                                 "c/panels.h",
                                 reads_table ? "c/dequantize/table_entries.h" : NULL,
                                 dequantize_template(kernel),
                                 "c/scales.h",
                                 dequantizes_floats ? "c/dequantize/scaled.h" : NULL,
                                 pairs_floats ? "c/dequantize/float_pairs.h" : NULL,
                                 operands[kernel->operands],
                                 "c/pack_x/common.h",
                                 is_float ? "c/pack_x/float.h" : "c/pack_x/int8.h",
                                 kernel->winograd ? "c/pack_x/winograd.h" : NULL,
                                 kernel->int16_dot ? "c/dequantize/int16.h" : NULL,
                                 "c/prefetch.h",
                                 "c/microkernel/contract.h",
                                 is_float ? NULL : "c/microkernel/int8_scaling.h",
                                 is_float ? NULL : "c/microkernel/int8.h",
                                 microkernel_template(kernel),
                                 uses_quad_loop ? "c/microkernel/int8_quad_loop.h" : NULL,
                                 "c/epilogue.h",
                                 "c/gemm.c"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i])
            template_append(templates, names[i], out);
}

status_t cpu_source(const cpu_kernel_t *kernel, const template_set_t *templates, buffer_t *out,
                    digest_t *digest) {
    SCOPED(buffer_free) buffer_t body = {0};
    define_format(kernel, &body);
    if (kernel->byte_planes)
        define_byte_planes(kernel, &body);
    define_layout(kernel, &body);
    define_activations(kernel, &body);
    define_tile(kernel, &body);
    append_templates(kernel, templates, &body);
    TRY(buffer_status(&body));
    *digest = digest_of(body.data, body.size);

    buffer_printf(out, "/* Generated by opscope-gen; free for any use.\n * Compile with -O2");
    for (const char *const *flag = kernel->arch->compiler_flags; *flag; flag++)
        buffer_printf(out, " %s", *flag);
    buffer_printf(out, " and never -ffast-math. */\n");
    buffer_printf(out, "#define PACK_X " PACK_X_SYMBOL "\n#define GEMM " GEMM_SYMBOL "\n",
                  digest->hex, digest->hex);
    buffer_append(out, body.data, body.size);
    return buffer_status(out);
}
