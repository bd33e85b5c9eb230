/* Writes a kernel's source: definitions, then the templates that its axes call for. */
#include "gen/cpu/kernel.h"
#include "weights/formats/minifloat.h"

static void define_format(const kernel_t *subject, buffer_t *out) {
    const encoding_t *axes = &subject->shape.encoding;
    buffer_printf(out, "\n/* The weights. */\n");
    define_number(out, "N", subject->shape.n);
    define_number(out, "K", subject->shape.k);
    define_number(out, "CODE_BITS", axes->bits);
    define_number(out, "SPARSE", axes->sparse);
    define_number(out, "SCALE_BYTES",
                  axes->scaling == SCALE_NONE ? 0 : scale_bytes(axes->scale_type));
    define_number(out, "GROUP_K", axes->group);
    define_number(out, "SUPER_BLOCK_K", subject->layout.outer_groups ? SUPER_BLOCK_K : 0);
    define_number(out, "OFFSETS", axes->offsets);
    define_number(out, "GATHERED", axes->gathered);
    define_number(out, "COLUMN_SCALED", axes->column_scaled);
    if (subject->operands != FLOAT_OPERANDS)
        define_number(out, "MAX_VALUE", largest_value(axes));
    if (axes->map == MAP_AFFINE) {
        define_number(out, "TERNARY", axes->ternary);
        define_number(out, "ZERO_CODE", (size_t)zero_code(axes));
    } else if (!subject->layout.table) {
        define_number(out, "EXPONENT_BITS", axes->exponent_bits);
    } else {
        define_number(out, "CHANNEL_TABLES", axes->per_channel_tables);
        define_number(out, "TABLE_BYTES", subject->layout.table_bytes);
        define_number(out, "TABLE_LINES", subject->layout.table_lines);
        define_number(out, "BYTE_PLANES", subject->layout.table == SHUFFLED_TABLE);
        define_float(out, "TABLE_SCALE",
                     axes->map == MAP_FLOAT ? minifloat_of(axes).min_subnormal : 1);
    }
}

static void define_layout(const panel_layout_t *layout, buffer_t *out) {
    buffer_printf(out, "\n/* Their layout. */\n");
    define_number(out, "PANELS", layout->panels);
    define_number(out, "BLOCKS", layout->blocks);
    define_number(out, "BLOCK_CODES", layout->block_codes);
    define_number(out, "BLOCK_BYTES", layout->block_bytes);
    define_number(out, "GROUPS", layout->groups);
    define_number(out, "SUPER_BLOCKS", layout->outer_groups);
    define_number(out, "TABLES_AT", layout->tables_at);
    define_number(out, "GATHER_INDICES_AT", layout->columns_at);
    define_number(out, "COLUMN_SCALES_AT", layout->column_scales_at);
    define_number(out, "SCALES_AT", layout->scales_at);
    define_number(out, "OFFSETS_AT", layout->offsets_at);
    define_number(out, "SUPER_SCALES_AT", layout->outer_scales_at);
    define_number(out, "SUPER_OFFSETS_AT", layout->outer_offsets_at);
    define_number(out, "CODES_AT", layout->codes_at);
}

static void define_activations(const kernel_t *subject, buffer_t *out) {
    static const char *const types[] = {
        [OPSCOPE_F32] = "F32", [OPSCOPE_F16] = "F16", [OPSCOPE_BF16] = "BF16"};
    buffer_printf(out, "\n/* X and Y. */\n#define INPUT_TYPE %s\n#define OUTPUT_TYPE %s\n",
                  types[subject->input_type], types[subject->output_type]);
    define_x_quantization(out, &subject->activations, define_float);
    define_number(out, "PACKED_X_BYTES", subject->record_bytes);
}

static void define_tile(const kernel_t *subject, buffer_t *out) {
    buffer_printf(out, "\n/* The instruction set, and the tile. */\n");
    define_number(out, "LANES", subject->cpu->lanes);
    define_number(out, "HAS_INT8_DOT", has_dots(subject->cpu));
    define_number(out, "SIGNED_DOT", has_signed_dots(subject->cpu));
    define_number(out, "BY_LANE", has_signed_dots(subject->cpu));
    define_number(out, "MMLA", subject->pairs_rows);
    define_number(out, "X_PLUS_128", subject->raises_x);
    define_number(out, "SIGN_FLIP", subject->flips);
    define_number(out, "WINOGRAD", subject->winograd);
    define_number(out, "MR", subject->tile_rows);
    define_number(out, "NR", subject->tile_vectors * subject->cpu->lanes);
    define_number(out, "MC", subject->task_rows);
    define_number(out, "KC", subject->stage_spans * subject->span_blocks * subject->layout.block_k);
    define_number(out, "N_TASKS", subject->column_tasks);
    define_number(out, "PREDECODE", subject->staged);
    define_number(out, "EARLY_EPILOGUE", is_512_bit(subject->cpu));
    define_number(out, "SPAN_BLOCKS", subject->span_blocks);
    define_number(out, "PARTIAL_SUMS", subject->has_partial_sums);
    if (subject->operands == FLOAT_OPERANDS) {
        define_number(out, "SCALE_AFTER_SUM", subject->scales_sums);
    } else {
        define_number(out, "SEGMENT_K", subject->segment_cols);
        define_number(out, "FLUSH_SPANS", subject->run_spans);
        define_number(out, "DEFERRED_SCALE", subject->deferred);
    }
    const bool is_paced = subject->prefetch_bytes == NEXT_STAGE;
    define_number(out, "PACED_PREFETCH", is_paced);
    define_number(out, "PREFETCH_BYTES", is_paced ? 0 : subject->prefetch_bytes);
}

static const char *value_map_template(const kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (subject->permutes_table)
        return "c/dequantize/lut_permute.h";
    if (subject->layout.table)
        return subject->layout.table == SHUFFLED_TABLE ? "c/dequantize/lut_shuffle.h"
                                                       : "c/dequantize/lut_gather.h";
    if (axes->map == MAP_AFFINE)
        return "c/dequantize/affine.h";
    return is_wide_float(axes) ? "c/dequantize/dense.h" : "c/dequantize/minifloat.h";
}

static const char *inner_loop_template(const kernel_t *subject) {
    if (subject->operands == FLOAT_OPERANDS)
        return "c/microkernel/float.h";
    if (subject->pairs_rows)
        return "c/microkernel/int8_mmla.h";
    if (subject->winograd)
        return "c/microkernel/int8_winograd.h";
    return has_dots(subject->cpu) ? "c/microkernel/int8_dot.h" : "c/microkernel/int8_pairs.h";
}

static void append_templates(const kernel_t *subject, const template_set_t *templates,
                             buffer_t *out) {
    static const char *const operands[] = {[UNSIGNED_OPERANDS] = "c/operands/unsigned.h",
                                           [WHOLE_OPERANDS] = "c/operands/signed.h",
                                           [SPARSE_OPERANDS] = "c/operands/sparse.h"};
    const bool is_float = subject->operands == FLOAT_OPERANDS;
    const char *const names[] = {"c/vectors.h",
                                 "c/shuffles.h",
                                 subject->cpu->isa_headers[0],
                                 subject->cpu->isa_headers[1],
                                 "c/load_store.h",
                                 "c/panels.h",
                                 value_map_template(subject),
                                 "c/scales.h",
                                 operands[subject->operands],
                                 "c/pack_x/common.h",
                                 is_float ? "c/pack_x/float.h" : "c/pack_x/int8.h",
                                 "c/prefetch.h",
                                 "c/microkernel/contract.h",
                                 is_float ? NULL : "c/microkernel/int8_scaling.h",
                                 is_float ? NULL : "c/microkernel/int8.h",
                                 inner_loop_template(subject),
                                 "c/epilogue.h",
                                 "c/gemm.c"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i])
            template_append(templates, names[i], out);
}

status_t kernel_source(const kernel_t *subject, const template_set_t *templates, buffer_t *out,
                       digest_t *name) {
    SCOPED(buffer_free) buffer_t body = {0};
    define_format(subject, &body);
    define_layout(&subject->layout, &body);
    define_activations(subject, &body);
    define_tile(subject, &body);
    append_templates(subject, templates, &body);
    TRY(buffer_status(&body));
    *name = digest_of(body.data, body.size);

    buffer_printf(out, "/* Generated by opscope-gen; free for any use.\n * Compile with -O2");
    for (const char *const *flag = subject->arch->compiler_flags; *flag; flag++)
        buffer_printf(out, " %s", *flag);
    buffer_printf(out, " and never -ffast-math. */\n");
    buffer_printf(out, "#define PACK_X " PREPARE_SYMBOL "\n#define GEMM " MULTIPLY_SYMBOL "\n",
                  name->hex, name->hex);
    buffer_append(out, body.data, body.size);
    return buffer_status(out);
}
