/* Finds a storage that holds block-quantized integers, and restates them in its terms. */
#include "integrations/block_codes.h"

#include <math.h>

#include "base/parallel.h"
#include "libpack/sources.h"

enum { USUAL_X_BLOCK = 32 };

static size_t blocks_per_row(const block_codes_t *codes) {
    return divide_up(codes->cols, codes->block);
}

static float zero_point_at(const block_codes_t *codes, size_t index) {
    return codes->zero_points ? codes->zero_points[index] : (float)(1 << (codes->bits - 1));
}

/* The least that a storage must have. */
typedef struct {
    offset_type_t offsets;
    bool needs_f32_scales;
} needs_t;

static needs_t needs_of(const block_codes_t *codes) {
    needs_t needs = {OFFSETS_NONE, false};
    for (size_t i = 0; i < codes->rows * blocks_per_row(codes); i++) {
        const float zero = zero_point_at(codes, i);
        if (!(zero >= 0 && zero <= UINT8_MAX && zero == rintf(zero)))
            return (needs_t){OFFSETS_FLOAT, true};
        if (zero != (float)(1 << (codes->bits - 1)))
            needs.offsets = OFFSETS_ZERO_POINT;
        needs.needs_f32_scales =
            needs.needs_f32_scales || round_scale(SCALES_F16, codes->scales[i]) != codes->scales[i];
    }
    return needs;
}

static bool holds(const format_t *storage, const block_codes_t *codes, needs_t needs) {
    const encoding_t *encoding = &storage->base;
    const bool is_plain = storage->structure == STRUCTURE_SINGLE && encoding->map == MAP_AFFINE &&
                          !encoding->ternary && !encoding->sparse && !encoding->gathered &&
                          !encoding->column_scaled;
    const bool has_groups =
        encoding->scaling == SCALE_PER_GROUP
            ? codes->block % encoding->group == 0
            : encoding->scaling == SCALE_PER_CHANNEL && blocks_per_row(codes) == 1;
    const bool has_scales = encoding->scale_type == SCALES_F32 ||
                            (encoding->scale_type == SCALES_F16 && !needs.needs_f32_scales);
    const bool has_offsets =
        encoding->offsets == needs.offsets ||
        (encoding->offsets == OFFSETS_ZERO_POINT && needs.offsets == OFFSETS_NONE);
    return is_plain && encoding->bits >= codes->bits && has_groups && has_scales && has_offsets;
}

static bool is_allowed(const activations_t *activations, rounding_t rounding, size_t block) {
    switch (activations->kind) {
    case ACTIVATIONS_FLOAT:
        return true;
    case ACTIVATIONS_BF16:
        return rounding >= ROUND_TO_BF16;
    case ACTIVATIONS_INT8:
        return rounding == ROUND_TO_INT8 && activations->block &&
               activations->block <= max_size(block, USUAL_X_BLOCK);
    default:
        return false;
    }
}

static bool is_worth_running(const library_list_t *libraries, const available_format_t *format,
                             const block_codes_t *codes, bool is_exact) {
    const short_name_t storage = format_storage_name(&format->format);
    const short_name_t activations = activations_name(&format->activations);
    const opscope_matrix matrix = {sizeof matrix, codes->rows, codes->cols,
                                   .storage = storage.text};
    const operation_request_t request = {.activations = activations.text, .threads = 1};
    operation_t operation;
    if (!libraries_bind_any(libraries, &matrix, &request, &operation))
        return false;
    opscope_op_destroy(operation.op);
    return operation.is_tuned || !is_exact;
}

/* int8 activations count most, then a tuned plan, and then the size, which is under 64 bits. */
static double cost_of(const available_format_t *format, const block_codes_t *codes, bool is_exact) {
    return 128 * (format->activations.kind != ACTIVATIONS_INT8) + 64 * !is_exact +
           format_bits_per_weight(&format->format, codes->rows, codes->cols);
}

static status_t choose_storage(const library_list_t *libraries, const block_codes_t *codes,
                               rounding_t rounding, packed_matrix_t *out) {
    SCOPED(plan_formats_free) plan_formats_t formats = {0};
    TRY(libraries_list_formats(libraries, 0, codes->rows, codes->cols, &formats));
    const needs_t needs = needs_of(codes);
    double lowest_cost = INFINITY;
    for (size_t i = 0; i < formats.exact.count + formats.open.count; i++) {
        const bool is_exact = i < formats.exact.count;
        const available_format_t *format =
            is_exact ? &formats.exact.items[i] : &formats.open.items[i - formats.exact.count];
        if (!holds(&format->format, codes, needs) ||
            !is_allowed(&format->activations, rounding, codes->block) ||
            cost_of(format, codes, is_exact) >= lowest_cost ||
            !is_worth_running(libraries, format, codes, is_exact))
            continue;
        lowest_cost = cost_of(format, codes, is_exact);
        out->storage = format->format;
        out->activations = format->activations;
    }
    if (isfinite(lowest_cost))
        return OK;
    return FAIL(UNAVAILABLE, "no kernel here takes %u-bit codes in blocks of %zu%s, with X %s",
                codes->bits, codes->block,
                needs.offsets == OFFSETS_FLOAT ? " with fractional zero points" : "",
                rounding == ROUND_TO_INT8 ? "in any type" : "finer than int8");
}

typedef struct {
    const block_codes_t *source;
    const encoding_t *encoding;
    size_t group, groups; /* the storage's */
    uint8_t *codes, *zero_points;
    float *scales, *offsets;
} restated_t;

static void restated_free(restated_t *restated) {
    free(restated->codes);
    free(restated->zero_points);
    free(restated->scales);
    free(restated->offsets);
}

static status_t restate_rows(void *context, size_t first, size_t last) {
    const restated_t *restated = context;
    const block_codes_t source = *restated->source;
    const size_t blocks = blocks_per_row(&source);
    const int shift =
        restated->encoding->offsets ? 0 : zero_code(restated->encoding) - (1 << (source.bits - 1));
    for (size_t row = first; row < last; row++) {
        const uint8_t *packed = source.codes + row * blocks * (source.block * source.bits / 8);
        uint8_t *codes = restated->codes + row * source.cols;
        for (size_t col = 0; col < source.cols; col++)
            codes[col] = (uint8_t)(packed_code(packed, col, source.bits) + shift);
        for (size_t group = 0; group < restated->groups; group++) {
            const size_t from = row * blocks + group * restated->group / source.block;
            const size_t to = row * restated->groups + group;
            restated->scales[to] = source.scales[from];
            if (restated->zero_points)
                restated->zero_points[to] = (uint8_t)zero_point_at(&source, from);
            if (restated->offsets)
                restated->offsets[to] = -zero_point_at(&source, from) * source.scales[from];
        }
    }
    return OK;
}

static status_t encode_as(const block_codes_t *codes, const format_t *storage, encoded_t *out) {
    const encoding_t *encoding = &storage->base;
    SCOPED(restated_free) restated_t restated = {
        codes, encoding,
        .group = encoding->scaling == SCALE_PER_GROUP ? encoding->group : codes->cols};
    restated.groups = divide_up(codes->cols, restated.group);
    const size_t scale_count = codes->rows * restated.groups;
    TRY(ALLOCATE(restated.codes, codes->rows * codes->cols));
    TRY(ALLOCATE(restated.scales, scale_count));
    if (encoding->offsets == OFFSETS_ZERO_POINT)
        TRY(ALLOCATE(restated.zero_points, scale_count));
    if (encoding->offsets == OFFSETS_FLOAT)
        TRY(ALLOCATE(restated.offsets, scale_count));
    TRY(parallel_ranges(codes->rows, grain_for(codes->cols), restate_rows, &restated));
    const opscope_codes arrays = {.size = sizeof arrays,
                                  .codes = restated.codes,
                                  .scales = restated.scales,
                                  .zero_points = restated.zero_points,
                                  .offsets = restated.offsets};
    return import_codes_as(&arrays, storage, codes->rows, codes->cols, out);
}

status_t pack_block_codes_for(const library_list_t *libraries, const block_codes_t *codes,
                              rounding_t rounding, packed_matrix_t *out) {
    TRY(require_shape_within_limits(codes->rows, codes->cols));
    TRY(choose_storage(libraries, codes, rounding, out));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(encode_as(codes, &out->storage, &tensor));
    return pack_tensor(&panel_packer, &tensor, &out->bytes);
}
