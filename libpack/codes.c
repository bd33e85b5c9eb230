/* Imports a caller's own codes and scales, exactly or not at all. */
#include <math.h>
#include <string.h>

#include "libpack/sources.h"
#include "weights/formats/half.h"

/* Checks which arrays are present. The format's name decides that, for all of its storages. */
static status_t check_arrays(const opscope_codes *codes, const format_t *format) {
    const encoding_t *encoding = &format->base;
    const bool is_symmetric = encoding->map == MAP_AFFINE && !encoding->offsets;
    const struct {
        const char *name;
        bool is_given, is_needed;
    } arrays[] = {{"codes", codes->codes, true},
                  {"scales", codes->scales, encoding->scaling != SCALE_NONE},
                  {"table", codes->table, encoding->map == MAP_TABLE},
                  {"positions", codes->positions, encoding->sparse},
                  {"zero_points", codes->zero_points, encoding->offsets && !codes->offsets},
                  {"offsets", codes->offsets, encoding->offsets && !codes->zero_points},
                  {"outer_scales", codes->outer_scales,
                   codes->outer_scales && encoding->scaling == SCALE_PER_GROUP &&
                       SUPER_BLOCK_K % encoding->group == 0},
                  {"outer_offsets", codes->outer_offsets, codes->outer_scales && codes->offsets},
                  {"signed_codes", codes->signed_codes, codes->signed_codes && is_symmetric}};
    if (format->structure != STRUCTURE_SINGLE || !encoding->bits)
        return FAIL(BAD_INPUT, "%s cannot be given as codes", format_name(format).text);
    if (codes->zero_points && codes->offsets)
        return FAIL(BAD_INPUT, "give `zero_points` or `offsets`, but not both");
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (arrays[i].is_given != arrays[i].is_needed)
            return FAIL(BAD_INPUT, "%s %s `%s`", format_name(format).text,
                        arrays[i].is_needed ? "needs" : "takes no", arrays[i].name);
    return OK;
}

/* Whether a storage can hold each array. It may also have gather indices or column scales that the
 * caller does not give. */
static status_t check_storage_has_arrays(const opscope_codes *codes, const encoding_t *encoding) {
    if ((encoding->offsets == OFFSETS_FLOAT) != (codes->offsets != NULL))
        return FAIL(UNAVAILABLE, "it takes `%s`", codes->offsets ? "zero_points" : "offsets");
    if (encoding->scale_type == SCALES_TWO_LEVEL && !codes->outer_scales)
        return FAIL(UNAVAILABLE, "it needs `outer_scales`");
    if ((codes->columns && !encoding->gathered) ||
        (codes->column_scales && !encoding->column_scaled))
        return FAIL(UNAVAILABLE, "it has no place for `%s`",
                    codes->columns && !encoding->gathered ? "columns" : "column_scales");
    return OK;
}

static status_t require_representable(scale_type_t type, const char *array, size_t index,
                                      double value) {
    static const char *const names[] = {[SCALES_F32] = "f32",
                                        [SCALES_F16] = "f16",
                                        [SCALES_POWER_OF_TWO] = "a power of two from 2^-126",
                                        [SCALES_TWO_LEVEL] = "a signed byte"};
    if (!isfinite(value))
        return FAIL(BAD_INPUT, "%s[%zu] is not finite", array, index);
    if (round_scale(type, (float)value) != value)
        return FAIL(UNAVAILABLE, "%s[%zu] is %.9g, which is not exactly %s", array, index, value,
                    names[type]);
    return OK;
}

/* Scales or float offsets: the caller's arrays, and the part's. */
typedef struct {
    const char *name, *outer_name;
    const float *input, *outer_input;
    float *values, *outer;
} factors_t;

/* Two-level scales may also be stored as one level, if its type holds their products exactly. */
static status_t copy_factors(const part_shape_t *shape, const factors_t *factors) {
    const encoding_t *encoding = &shape->encoding;
    const size_t groups = groups_per_row(shape), super_blocks = divide_up(shape->k, SUPER_BLOCK_K);
    for (size_t i = 0; factors->outer && i < shape->n * super_blocks; i++) {
        TRY(require_representable(SCALES_F16, factors->outer_name, i, factors->outer_input[i]));
        factors->outer[i] = factors->outer_input[i];
    }
    for (size_t row = 0; row < shape->n; row++) {
        for (size_t group = 0; group < groups; group++) {
            const size_t index = row / rows_per_scale(shape) * groups + group;
            const double outer = factors->outer_input
                                     ? factors->outer_input[row * super_blocks +
                                                            group * encoding->group / SUPER_BLOCK_K]
                                     : 1;
            const double product = outer * factors->input[index];
            TRY(require_representable(encoding->scale_type, factors->name, index,
                                      factors->outer ? factors->input[index] : product));
            factors->values[row * groups + group] = (float)product;
        }
    }
    return OK;
}

static status_t copy_scales_and_offsets(const opscope_codes *codes, part_t *out) {
    const part_shape_t *shape = &out->shape;
    if (codes->scales)
        TRY(copy_factors(shape, &(factors_t){"scales", "outer_scales", codes->scales,
                                             codes->outer_scales, out->scales, out->super_scales}));
    if (codes->offsets)
        TRY(copy_factors(shape,
                         &(factors_t){"offsets", "outer_offsets", codes->offsets,
                                      codes->outer_offsets, out->offsets, out->super_offsets}));
    for (size_t i = 0; codes->zero_points && i < shape->n * groups_per_row(shape); i++) {
        if (shape->encoding.sparse && codes->zero_points[i] >> shape->encoding.bits)
            return FAIL(BAD_INPUT, "zero_points[%zu] is %d, and with 2:4 it must be a code", i,
                        codes->zero_points[i]);
        out->offsets[i] = codes->zero_points[i];
    }
    return OK;
}

static status_t copy_table(const opscope_codes *codes, part_t *out) {
    const unsigned bytes = out->shape.encoding.table_bytes;
    for (size_t i = 0; i < table_count(&out->shape) << out->shape.encoding.bits; i++) {
        const float entry = out->tables[i] = codes->table[i];
        TRY(require_representable(SCALES_F32, "table", i, entry));
        if (bytes == 1 && (entry != rintf(entry) || fabsf(entry) > INT8_MAX))
            return FAIL(UNAVAILABLE, "table[%zu] is %.9g, which is not an integer within 127", i,
                        entry);
        if (bytes > 1 && (uint32_t)((uint64_t)float_bits(entry) << 8 * bytes))
            return FAIL(UNAVAILABLE, "table[%zu] is %.9g, which needs more than %u bytes", i, entry,
                        bytes);
    }
    return OK;
}

static status_t copy_columns(const opscope_codes *codes, part_t *out) {
    const size_t cols = out->shape.k;
    AUTO_FREE bool *is_taken = NULL;
    TRY(ALLOCATE(is_taken, cols));
    for (uint32_t i = 0; out->gather_indices && i < cols; i++) {
        const uint32_t col = out->gather_indices[i] = codes->columns ? codes->columns[i] : i;
        if (col >= cols || is_taken[col])
            return FAIL(BAD_INPUT, "columns[%u] is %u, but they must name each of %zu once", i, col,
                        cols);
        is_taken[col] = true;
    }
    for (size_t i = 0; out->column_scales && i < cols; i++) {
        out->column_scales[i] = codes->column_scales ? codes->column_scales[i] : 1;
        TRY(require_representable(SCALES_F32, "column_scales", i, out->column_scales[i]));
    }
    return OK;
}

static status_t copy_positions(const uint8_t *positions, size_t count, part_t *out) {
    for (size_t i = 0; i < count; i += 2)
        if (positions[i] >= positions[i + 1] || positions[i + 1] > 3)
            return FAIL(BAD_INPUT,
                        "positions[%zu] and the next are %d and %d, but must rise within 0 to 3", i,
                        positions[i], positions[i + 1]);
    memcpy(out->sparse_positions, positions, count);
    return OK;
}

static status_t copy_codes(const opscope_codes *codes, part_t *out) {
    const encoding_t *encoding = &out->shape.encoding;
    const size_t cols = stored_cols(&out->shape), count = out->shape.n * cols;
    if (encoding->sparse)
        TRY(copy_positions(codes->positions, count, out));
    if (is_wide_float(encoding)) {
        memcpy(out->codes, codes->codes, count * code_bytes(encoding));
        return OK;
    }
    const uint8_t *bytes = codes->codes;
    const int zero = codes->signed_codes ? zero_code(encoding) : 0;
    const int last = encoding->ternary ? 2 : (1 << encoding->bits) - 1;
    for (size_t i = 0; i < count; i++) {
        out->codes[i] = (uint8_t)(bytes[i] + zero);
        if (out->codes[i] > last)
            return FAIL(BAD_INPUT, "the code at row %zu, column %zu is %d, outside %d to %d",
                        i / cols, i % cols, codes->signed_codes ? (int8_t)bytes[i] : bytes[i],
                        -zero, last - zero);
    }
    return OK;
}

status_t import_codes_as(const opscope_codes *codes, const format_t *storage, size_t rows,
                         size_t cols, encoded_t *out) {
    TRY(check_arrays(codes, storage));
    TRY(check_storage_has_arrays(codes, &storage->base));
    encoded_free(out);
    TRY(encoded_create(storage, rows, cols, out));
    TRY(copy_scales_and_offsets(codes, &out->parts[0]));
    TRY(copy_table(codes, &out->parts[0]));
    TRY(copy_columns(codes, &out->parts[0]));
    TRY(copy_codes(codes, &out->parts[0])); /* last, since no storage refuses what another takes */
    const row_reader_t dequantized = encoded_rows(out);
    return rows_require_finite(&dequantized); /* fp8 has NaNs, and products can overflow */
}

status_t import_codes(const opscope_pack_tensor *tensor, const opscope_codes *codes,
                      const available_format_list_t *available, encoded_t *out) {
    format_t format;
    if (!tensor->format)
        return FAIL(BAD_INPUT, "codes need a `format`, such as \"int4-g32\"");
    TRY(format_parse(tensor->format, &format));
    TRY(check_arrays(codes, &format));
    SCOPED(storage_selection_free) storage_selection_t selection = {0};
    TRY(list_storages(available, tensor->rows, tensor->cols, &selection));
    for (storage_result_t *result = selection.results; result < selection.results + selection.count;
         result++) {
        const status_t status =
            import_codes_as(codes, &result->available->format, tensor->rows, tensor->cols, out);
        if (!skip_if_unavailable(result, status))
            return status;
    }
    return append_storage_outcomes(
        FAIL(UNAVAILABLE, "the kernel library has no storage that holds these exactly"),
        &selection);
}
