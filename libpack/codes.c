/* Takes a caller's own codes and scales, exactly or not at all. */
#include <math.h>
#include <string.h>

#include "libpack/sources.h"
#include "weights/formats/half.h"

/* What a format's name settles is the same in all of its storages. */
static status_t check_arrays(const opscope_codes *given, const format_t *named) {
    const encoding_t *axes = &named->base;
    const bool is_symmetric = axes->map == MAP_AFFINE && !axes->offsets;
    const struct {
        const char *name;
        bool is_given, is_needed;
    } arrays[] = {{"codes", given->codes, true},
                  {"scales", given->scales, axes->scaling != SCALE_NONE},
                  {"table", given->table, axes->map == MAP_TABLE},
                  {"positions", given->positions, axes->sparse},
                  {"zero_points", given->zero_points, axes->offsets && !given->offsets},
                  {"offsets", given->offsets, axes->offsets && !given->zero_points},
                  {"outer_scales", given->outer_scales,
                   given->outer_scales && axes->scaling == SCALE_PER_GROUP &&
                       SUPER_BLOCK_K % axes->group == 0},
                  {"outer_offsets", given->outer_offsets, given->outer_scales && given->offsets},
                  {"signed_codes", given->signed_codes, given->signed_codes && is_symmetric}};
    if (named->structure != STRUCTURE_SINGLE || !axes->bits)
        return FAIL(BAD_INPUT, "%s cannot be given as codes", format_name(named).text);
    if (given->zero_points && given->offsets)
        return FAIL(BAD_INPUT, "give `zero_points` or `offsets`, but not both");
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (arrays[i].is_given != arrays[i].is_needed)
            return FAIL(BAD_INPUT, "%s %s `%s`", format_name(named).text,
                        arrays[i].is_needed ? "needs" : "takes no", arrays[i].name);
    return OK;
}

/* Whether a storage has a place for each array. It may have more, for columns. */
static status_t check_places(const opscope_codes *given, const encoding_t *axes) {
    if ((axes->offsets == OFFSETS_FLOAT) != (given->offsets != NULL))
        return FAIL(UNAVAILABLE, "it takes `%s`", given->offsets ? "zero_points" : "offsets");
    if (axes->scale_type == SCALES_TWO_LEVEL && !given->outer_scales)
        return FAIL(UNAVAILABLE, "it needs `outer_scales`");
    if ((given->columns && !axes->gathered) || (given->column_scales && !axes->column_scaled))
        return FAIL(UNAVAILABLE, "it has no place for `%s`",
                    given->columns && !axes->gathered ? "columns" : "column_scales");
    return OK;
}

static status_t require_held(scale_type_t type, const char *array, size_t index, double value) {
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

/* Scales or float offsets, as given and as a part keeps them. */
typedef struct {
    const char *name, *outer_name;
    const float *given, *given_outer;
    float *values, *outer;
} factors_t;

/* Two levels that are given may also be stored as one, if that holds their products. */
static status_t take_factors(const part_shape_t *shape, const factors_t *job) {
    const encoding_t *axes = &shape->encoding;
    const size_t groups = groups_per_row(shape), spans = divide_up(shape->k, SUPER_BLOCK_K);
    for (size_t i = 0; job->outer && i < shape->n * spans; i++) {
        TRY(require_held(SCALES_F16, job->outer_name, i, job->given_outer[i]));
        job->outer[i] = job->given_outer[i];
    }
    for (size_t row = 0; row < shape->n; row++) {
        for (size_t group = 0; group < groups; group++) {
            const size_t at = row / rows_per_scale(shape) * groups + group;
            const double outer =
                job->given_outer
                    ? job->given_outer[row * spans + group * axes->group / SUPER_BLOCK_K]
                    : 1;
            const double product = outer * job->given[at];
            TRY(require_held(axes->scale_type, job->name, at,
                             job->outer ? job->given[at] : product));
            job->values[row * groups + group] = (float)product;
        }
    }
    return OK;
}

static status_t take_scaling(const opscope_codes *given, part_t *out) {
    const part_shape_t *shape = &out->shape;
    if (given->scales)
        TRY(take_factors(shape, &(factors_t){"scales", "outer_scales", given->scales,
                                             given->outer_scales, out->scales, out->super_scales}));
    if (given->offsets)
        TRY(take_factors(shape,
                         &(factors_t){"offsets", "outer_offsets", given->offsets,
                                      given->outer_offsets, out->offsets, out->super_offsets}));
    for (size_t i = 0; given->zero_points && i < shape->n * groups_per_row(shape); i++) {
        if (shape->encoding.sparse && given->zero_points[i] >> shape->encoding.bits)
            return FAIL(BAD_INPUT, "zero_points[%zu] is %d, and with 2:4 it must be a code", i,
                        given->zero_points[i]);
        out->offsets[i] = given->zero_points[i];
    }
    return OK;
}

static status_t take_table(const opscope_codes *given, part_t *out) {
    const unsigned bytes = out->shape.encoding.table_bytes;
    for (size_t i = 0; i < table_count(&out->shape) << out->shape.encoding.bits; i++) {
        const float entry = out->tables[i] = given->table[i];
        TRY(require_held(SCALES_F32, "table", i, entry));
        if (bytes == 1 && (entry != rintf(entry) || fabsf(entry) > INT8_MAX))
            return FAIL(UNAVAILABLE, "table[%zu] is %.9g, which is not an integer within 127", i,
                        entry);
        if (bytes > 1 && (uint32_t)((uint64_t)float_bits(entry) << 8 * bytes))
            return FAIL(UNAVAILABLE, "table[%zu] is %.9g, which needs more than %u bytes", i, entry,
                        bytes);
    }
    return OK;
}

static status_t take_columns(const opscope_codes *given, part_t *out) {
    const size_t cols = out->shape.k;
    AUTO_FREE bool *is_taken = NULL;
    TRY(ALLOCATE(is_taken, cols));
    for (uint32_t i = 0; out->gather_indices && i < cols; i++) {
        const uint32_t col = out->gather_indices[i] = given->columns ? given->columns[i] : i;
        if (col >= cols || is_taken[col])
            return FAIL(BAD_INPUT, "columns[%u] is %u, but they must name each of %zu once", i, col,
                        cols);
        is_taken[col] = true;
    }
    for (size_t i = 0; out->column_scales && i < cols; i++) {
        out->column_scales[i] = given->column_scales ? given->column_scales[i] : 1;
        TRY(require_held(SCALES_F32, "column_scales", i, out->column_scales[i]));
    }
    return OK;
}

static status_t take_positions(const uint8_t *given, size_t count, part_t *out) {
    for (size_t i = 0; i < count; i += 2)
        if (given[i] >= given[i + 1] || given[i + 1] > 3)
            return FAIL(BAD_INPUT,
                        "positions[%zu] and the next are %d and %d, but must rise within 0 to 3", i,
                        given[i], given[i + 1]);
    memcpy(out->sparse_positions, given, count);
    return OK;
}

static status_t take_codes(const opscope_codes *given, part_t *out) {
    const encoding_t *axes = &out->shape.encoding;
    const size_t cols = stored_cols(&out->shape), count = out->shape.n * cols;
    if (axes->sparse)
        TRY(take_positions(given->positions, count, out));
    if (is_wide_float(axes)) {
        memcpy(out->codes, given->codes, count * code_bytes(axes));
        return OK;
    }
    const uint8_t *bytes = given->codes;
    const int zero = given->signed_codes ? zero_code(axes) : 0;
    const int last = axes->ternary ? 2 : (1 << axes->bits) - 1;
    for (size_t i = 0; i < count; i++) {
        out->codes[i] = (uint8_t)(bytes[i] + zero);
        if (out->codes[i] > last)
            return FAIL(BAD_INPUT, "the code at row %zu, column %zu is %d, outside %d to %d",
                        i / cols, i % cols, given->signed_codes ? (int8_t)bytes[i] : bytes[i],
                        -zero, last - zero);
    }
    return OK;
}

/* All but the codes, which are the same for every storage. */
static status_t try_storage(const opscope_pack_tensor *tensor, const opscope_codes *given,
                            const format_t *storage, encoded_t *out) {
    TRY(check_places(given, &storage->base));
    encoded_free(out);
    TRY(encoded_create(storage, tensor->rows, tensor->cols, out));
    TRY(take_scaling(given, &out->parts[0]));
    TRY(take_table(given, &out->parts[0]));
    return take_columns(given, &out->parts[0]);
}

status_t encode_codes(const opscope_pack_tensor *tensor, const opscope_codes *codes,
                      const available_format_list_t *offered, encoded_t *out) {
    format_t named;
    if (!tensor->format)
        return FAIL(BAD_INPUT, "codes need a `format`, such as \"int4-g32\"");
    TRY(format_parse(tensor->format, &named));
    TRY(check_arrays(codes, &named));
    SCOPED(storage_selection_free) storage_selection_t pick = {0};
    TRY(list_storages(offered, tensor->rows, tensor->cols, &pick));
    for (storage_result_t *each = pick.results; each < pick.results + pick.count; each++) {
        const status_t outcome = try_storage(tensor, codes, &each->available->format, out);
        if (skip_if_unavailable(each, outcome))
            continue;
        TRY(outcome);
        TRY(take_codes(codes, &out->parts[0]));
        const row_reader_t decoded = encoded_rows(out);
        return rows_require_finite(&decoded); /* fp8 has NaNs, and products can overflow */
    }
    return append_storage_outcomes(
        FAIL(UNAVAILABLE, "the kernel library has no storage that holds these exactly"), &pick);
}
